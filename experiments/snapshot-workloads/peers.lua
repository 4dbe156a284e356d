-- Sets QEMU's savevm and a native fork() beside DejaVM's snapshots of the same workloads.
local experiment = require "dejavm.experiment"
local files = require "dejavm.util.files"
local qemu = require "experiments.qemu"
local subjects = require "subjects"

local ROUNDS, ENDLESS = 5, 100000000

---@param output string with a number on each line that counts
---@param unit number in seconds
---@return dejavm.Summary
local function summarise_lines(output, unit)
  local values = {}
  for line in output:gmatch "[^\r\n]+" do
    values[#values + 1] = tonumber(line) and tonumber(line) * unit
  end
  return experiment.summarise(values)
end

-- fork() saves one process and none of its files, so it applies to these two alone. Redis reports the time itself.
local FORKS = {
  Redis = function()
    local folder <close> = files.temporary_directory "for Redis"
    return summarise_lines(experiment.command { "env", "D=" .. folder.path, "sh", "-c", subjects.REDIS_SERVER
      .. subjects.REDIS_FILL:format(100000) .. ("for i in $(seq %d); do redis-cli -s $D/socket bgsave; sleep 0.5; ")
        :format(ROUNDS) .. "redis-cli -s $D/socket info stats | sed -n 's/^latest_fork_usec://p'; done; "
      .. "redis-cli -s $D/socket shutdown; wait" }, 1e-6)
  end,
  Python = function()
    return summarise_lines(experiment.command { "/usr/bin/python3", "-S", subjects.GRAPH, ROUNDS, "fork" }, 1)
  end,
}

---@param workload snapshot_workloads.Workload
---@return dejavm.Summary
local function time_savevm(workload)
  local peer <close> = qemu.boot { memory_mib = subjects.MEMORY_MIB, scripts = { workload.script(1) } }
  peer:run(("(%s) >/tmp/log 2>&1 & until busybox grep -q ready /tmp/log; do busybox sleep 0.2; done")
    :format(workload.script(ENDLESS)))
  return experiment.sample(function()
    local seconds = peer:monitor "savevm now"
    peer:monitor "delvm now"
    return { seconds = seconds }
  end, { rounds = 3 }).seconds
end

---@param lab dejavm.Lab
---@param intervals table[] DejaVM's measurements
return function(lab, intervals)
  local rows = {}
  for _, workload in ipairs(subjects.all) do
    local name = workload.name
    local ours = experiment.select(intervals, { workload = name, interval_ms = 10 })[1].seconds
    local row = { workload = name, dejavm_s = ours }
    row.fork_s = FORKS[name] and FORKS[name]()
    row.savevm_s = workload.script and not lab.quick and qemu.is_installed() and time_savevm(workload) or nil
    rows[#rows + 1] = row
    for _, peer in ipairs { "fork", "savevm" } do
      local theirs = row[peer .. "_s"] --[[@as dejavm.Summary?]]
      if theirs then
        experiment.target(("%s, %s against a snapshot"):format(name, peer), theirs.median / ours.median)
      end
    end
  end
  lab:save("workload-peers", rows, { "workload", "dejavm_s", "fork_s", "savevm_s" })
end
