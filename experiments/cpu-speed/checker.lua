-- What does `dejavm check` cost on the soft engine, in hashing and in locating a leak?
local experiment = require "dejavm.experiment"
local timer = require "experiments.timer"
local workloads = require "workloads"

local RUNS, DIVERGENT = 2, 1
local HASHED = { sqlite = true, python = true }

---Measures CPU time, because the checker may sleep between its runs. The time to start, which is measured by running
---`true`, is subtracted from both the plain run and the check.
---@param workload cpu_speed.Workload
---@param rounds integer
---@return table<string, any>
local function measure_hashing(workload, rounds)
  local function cpu_s(verb)
    local function once(script)
      return timer.run(timer.dejavm(verb, { "--engine", "soft" }, workloads.arguments(workload, script))).cpu_s
    end
    return once() - once "true"
  end
  local samples = {}
  for i = 1, rounds do
    local run_s, check_s = cpu_s { "run" }, cpu_s { "check", "--runs", RUNS } / RUNS
    samples[i] = { run_s = run_s, check_s = check_s, ratio = check_s / run_s }
  end
  return experiment.summarise_each(samples)
end

---@param verb string
---@param work integer
---@return (string|number)[]
local function leak_command(verb, work)
  return timer.dejavm { verb, "--engine", "soft", "--clock", "instructions", "--leak", "rdrand", "--",
    "build/experiments/cpu-speed/guest", "leak", work }
end

---@param instructions number before the leak
---@return table<string, any>
local function measure_locating(instructions)
  local function count(work) return timer.report(leak_command("run", work)).instructions end
  local work = math.ceil(instructions / (count(2) - count(1)))
  local run_s = timer.run(leak_command("run", work)).seconds
  local report, check = timer.report(leak_command("check", work), DIVERGENT)
  assert(report.divergence.text:match "^rdrand", "the checker did not name the leak")
  local row = experiment.summarise_each { { run_s = run_s, check_s = check.seconds, ratio = check.seconds / run_s } }
  row.instructions = report.divergence.instruction
  return row
end

---@param lab dejavm.Lab
return function(lab)
  local rows = {}
  local function add(task, row, name, bound)
    rows[#rows + 1], row.task = row, task
    experiment.target(("%s, %.2f s against %.2f s"):format(name, row.check_s.median, row.run_s.median),
      row.ratio.median, { at_most = bound })
  end
  for _, workload in ipairs(workloads.list(lab.quick)) do
    if HASHED[workload.name] then
      add("hash " .. workload.name, measure_hashing(workload, lab.quick and 1 or 3),
        workload.name .. " with checkpoints", 1.1)
    end
  end
  local row = measure_locating(lab.quick and 1e8 or 1e10)
  add("locate", row, ("locating a leak after %.3g instructions"):format(row.instructions), 5)
  lab:save("checker-cost", rows, { "task", "instructions", "rounds", "run_s", "check_s", "ratio" })
end
