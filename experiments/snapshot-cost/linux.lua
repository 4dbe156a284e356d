-- What does it cost to go back to a booted Linux after a short command, here and in QEMU?
local dejavm = require "dejavm"
local experiment = require "dejavm.experiment"
local qemu = require "experiments.qemu"

local MEMORY_MIB, COMMAND = 512, "/bin/busybox ls -l /"

---@return table<string, any>
local function measure_dejavm()
  local vm <close> = dejavm.machine {
    program = "busybox", args = { "sh", "-c", ("echo ready; %s >/tmp/output; echo done; sleep 1"):format(COMMAND) },
    linux = true, engine = "soft", memory = MEMORY_MIB << 20,
  }
  assert(vm:run { output = "ready\n" }.reason == "output", "Linux did not boot")
  local base <close> = vm:snapshot()
  local function timed(method, argument)
    local began = dejavm.host_time()
    local result = vm[method](vm, argument)
    return dejavm.host_time() - began, result
  end
  return experiment.sample(function()
    local command_s, stop = timed("run", { output = "done\n" })
    assert(stop.reason == "output", "the command did not finish")
    local restore_s = timed("restore", base)
    vm:run { output = "done\n" }
    local snapshot_s, snapshot = timed "snapshot"
    vm:restore(base)
    snapshot:close()
    return { command_s = command_s, snapshot_s = snapshot_s, restore_s = restore_s }
  end, { seconds = 1 })
end

---@return table<string, any>
local function measure_qemu()
  local peer <close> = qemu.boot { memory_mib = MEMORY_MIB }
  peer:monitor "savevm base"
  return experiment.sample(function()
    local command_s = peer:run(COMMAND)
    local snapshot_s, restore_s = peer:monitor "savevm after", peer:monitor "loadvm base"
    peer:monitor "delvm after"
    return { command_s = command_s, snapshot_s = snapshot_s, restore_s = restore_s }
  end)
end

---@param lab dejavm.Lab
return function(lab)
  local rows = { measure_dejavm() }
  rows[1].system = "soft"
  if qemu.is_installed() then
    rows[2] = measure_qemu()
    rows[2].system = "qemu"
    local function compare(name, column, bound)
      local ours, theirs = rows[1][column].median, rows[2][column].median
      experiment.target(("QEMU's %s of Linux (%.0f ms) against ours (%.0f µs)"):format(name, theirs * 1e3, ours * 1e6),
        theirs / ours, bound)
    end
    compare("savevm", "snapshot_s")
    compare("loadvm", "restore_s", { at_least = 200 })
  else
    print "skipped QEMU's savevm and loadvm: `./run.sh snapshot-cost` installs it"
  end
  lab:save("linux-snapshots", rows, { "system", "rounds", "command_s", "snapshot_s", "restore_s" })
end
