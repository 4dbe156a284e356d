-- Times real programs natively, and inside Linux on DejaVM's two software engines and on QEMU.
local estimate_interp = require "interp"
local experiment = require "dejavm.experiment"
local qemu = require "experiments.qemu"
local timer = require "experiments.timer"
local workloads = require "workloads"

local SYSTEMS = { "native", "soft", "qemu", "qemu-icount", "interp" }

---The times of one workload on each system.
---@class cpu_speed.Trial
---@field workload cpu_speed.Workload
---@field digest string of the native output
---@field seconds table<string, number[]>
---@field instructions? integer

---@param trial cpu_speed.Trial
---@param system string
---@param seconds number
---@param digest string
local function record(trial, system, seconds, digest)
  assert(digest == trial.digest, ("the output of %s on %s is not the native one"):format(trial.workload.name, system))
  trial.seconds[system] = trial.seconds[system] or {}
  table.insert(trial.seconds[system], seconds)
end

---@param workload cpu_speed.Workload
---@return experiments.Timing
local function run_natively(workload)
  return timer.run { "env", "-i", "PATH=/usr/bin:/bin", "busybox", "sh", "-c", workload.script }
end

---@param trial cpu_speed.Trial
---@param script? string
---@return (string|number)[]
local function command(trial, script)
  return timer.dejavm({ "run", "--engine", "soft" }, workloads.arguments(trial.workload, script))
end

---Making the image and loading the cached boot are timed with `true` on the same files, and subtracted.
---@param trial cpu_speed.Trial
local function time_soft(trial)
  local start, whole = timer.run(command(trial, "true")), timer.run(command(trial))
  record(trial, "soft", whole.seconds - start.seconds, whole.digest)
end

---@param trials cpu_speed.Trial[]
---@param system "qemu"|"qemu-icount"
local function time_qemu(trials, system)
  local scripts = {}
  for i, trial in ipairs(trials) do
    scripts[i] = trial.workload.script
  end
  local peer <close> = qemu.boot { memory_mib = 2048, icount = system == "qemu-icount", scripts = scripts }
  for _, trial in ipairs(trials) do
    record(trial, system, peer:run(trial.workload.script))
  end
end

---The native runs and `soft` are timed before, between and after the slow runs in QEMU, so that a change in the host's
---speed affects all of them alike.
---@param lab dejavm.Lab
---@return cpu_speed.Trial[]
local function measure(lab)
  local trials = {}
  for i, workload in ipairs(workloads.list(lab.quick)) do
    trials[i] = { workload = workload, digest = run_natively(workload).digest, seconds = {} }
    timer.run(command(trials[i], "true")) -- caches the boot
  end
  for round = 1, 3 do
    for _, trial in ipairs((round == 1 or not lab.quick) and trials or {}) do
      local native = run_natively(trial.workload)
      record(trial, "native", native.seconds, native.digest)
      time_soft(trial)
    end
    local peer = ({ "qemu-icount", "qemu" })[round]
    if peer and qemu.is_installed() then
      io.stderr:write("measuring ", peer, "\n")
      time_qemu(trials, peer)
    end
  end
  io.stderr:write "measuring interp\n"
  for _, trial in ipairs(trials) do
    local seconds, instructions = estimate_interp(trial.workload, lab.quick and 500000 or 10000000)
    trial.seconds.interp, trial.instructions = { seconds }, instructions
  end
  return trials
end

---@param trials cpu_speed.Trial[]
---@return table[] rows
local function tabulate(trials)
  local rows = {}
  print(("\n%-10s"):format "" .. ("%17s"):rep(#SYSTEMS):format(table.unpack(SYSTEMS)))
  for number, trial in ipairs(trials) do
    local line, native = ("%-10s"):format(trial.workload.name), experiment.summarise(trial.seconds.native).median
    for _, system in ipairs(SYSTEMS) do
      local times, text = trial.seconds[system], ""
      if times then
        local seconds = experiment.summarise(times)
        local ratio = { median = seconds.median / native, q1 = seconds.q1 / native, q3 = seconds.q3 / native }
        rows[#rows + 1] = {
          number = number, workload = trial.workload.name, user_mode = not trial.workload.forks, system = system,
          standard = trial.workload.standard, rounds = #times, seconds = seconds, ratio = ratio,
          instructions = system == "interp" and trial.instructions or nil,
        }
        text = ("%.2f s %5.1fx"):format(seconds.median, ratio.median)
      end
      line = line .. ("%17s"):format(text)
    end
    print(line)
  end
  return rows
end

---@param rows table[]
---@param system string
---@return number ratio to native, as the geometric mean over the user-mode workloads
local function mean(rows, system)
  local chosen, product = experiment.select(rows, { system = system, user_mode = true }), 1
  for _, row in ipairs(chosen) do
    product = product * row.ratio.median
  end
  return product ^ (1 / #chosen)
end

---@param rows table[]
local function report_soft(rows)
  experiment.target("soft against native, mean of user-mode workloads", mean(rows, "soft"), { at_most = 3 })
  if not qemu.is_installed() then
    return
  end
  experiment.target("QEMU icount against soft, that mean", mean(rows, "qemu-icount") / mean(rows, "soft"),
    { at_least = 4 })
  experiment.target("QEMU without icount against soft, that mean", mean(rows, "qemu") / mean(rows, "soft"))
  for _, peer in ipairs(experiment.select(rows, { system = "qemu-icount" })) do
    local ours = experiment.select(rows, { system = "soft", workload = peer.workload })[1]
    experiment.target("QEMU icount against soft, " .. peer.workload, peer.ratio.median / ours.ratio.median,
      { at_least = 1.5 })
  end
end

---The interpreter meets its target if it runs 100 million instructions a second, or takes at most 60 times native time.
---@param rows table[]
local function report_interp(rows)
  for _, row in ipairs(experiment.select(rows, { system = "interp" })) do
    local millions = row.instructions / row.seconds.median / 1e6
    local verdict = (millions >= 100 or row.ratio.median <= 60) and "met" or "MISSED"
    print(("%-7sinterp, %s: %.0f M instructions/s, so %.0fx native%s"):format(row.standard and verdict or "",
      row.workload, millions, row.ratio.median, row.standard and " (target: at least 100, or at most 60x)" or ""))
  end
end

---@param lab dejavm.Lab
return function(lab)
  local rows = tabulate(measure(lab))
  report_soft(rows)
  report_interp(rows)
  lab:save("linux-speed", rows,
    { "number", "workload", "user_mode", "system", "rounds", "seconds", "ratio", "instructions" })
  lab:plot "linux-speed"
end
