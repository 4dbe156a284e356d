-- Measures the time to make a branch, the gain from a second job, and the memory of a search over many runs.
local dejavm = require "dejavm"
local experiment = require "dejavm.experiment"
local explore = require "experiments.explorer"
local qemu = require "experiments.qemu"

local CLEAN, MEMORY_MIB = { "--", "build/guest/bugs", "torn_pair", "fixed" }, 256

---@return dejavm.Summary seconds to make a new machine with a new seed from a booted Linux, and to free it
local function time_branch()
  local vm <close> = dejavm.machine { program = "true", linux = true, engine = "soft", memory = MEMORY_MIB << 20 }
  vm:run { boot = true }
  local booted <close>, seed = vm:snapshot(), 0
  return experiment.time(function()
    seed = seed + 1
    booted:branch { seed = seed }:close()
  end, { seconds = 1 })
end

---@return dejavm.Summary seconds
local function time_loadvm()
  local peer <close> = qemu.boot { memory_mib = MEMORY_MIB }
  peer:monitor "savevm base"
  return experiment.time(function() peer:monitor "loadvm base" end)
end

---@param rows table[]
local function compare_branching(rows)
  local ours, theirs = time_branch(), qemu.is_installed() and time_loadvm()
  rows[#rows + 1] = { case = "branch", seconds = ours }
  if theirs then
    rows[#rows + 1] = { case = "QEMU loadvm", seconds = theirs }
    experiment.target(("QEMU's loadvm (%.0f ms) against a branch of Linux (%.0f µs)"):format(theirs.median * 1e3,
      ours.median * 1e6), theirs.median / ours.median, { at_least = 100 })
  else
    print "skipped QEMU's loadvm: `./run.sh bug-finding` installs it"
  end
end

---@param lab dejavm.Lab
return function(lab)
  local rows, scale = {}, lab.quick and 0.01 or 1
  local function campaign(case, runs, jobs, ...)
    runs = math.ceil(runs * scale)
    local report = explore({ "--runs", runs, "--jobs", jobs, ... }, CLEAN)
    assert(not report.failures[1], "the corrected version of the bug failed")
    rows[#rows + 1] = {
      case = case, runs = runs, jobs = jobs, seconds = experiment.summarise { report.seconds },
      peak_mib = report.peak_mib,
    }
    return report
  end
  compare_branching(rows)
  for _, case in ipairs { { "program", 20000 }, { "Linux", 2000, "--linux" } } do
    local ratios = {}
    for round = 1, lab.quick and 1 or 3 do
      local function seconds(jobs) return campaign(case[1], case[2], jobs, table.unpack(case, 3)).seconds end
      ratios[round] = seconds(1) / seconds(2)
    end
    experiment.target(("one job against two, %s"):format(case[1]), experiment.summarise(ratios).median,
      { at_least = 1.7 })
  end
  for _, strategy in ipairs { "mixed", "guided" } do
    local few = campaign(strategy, 1e4, 2, "--strategy", strategy)
    local many = campaign(strategy, 1e5, 2, "--strategy", strategy)
    experiment.target(("%s, memory after %d runs (%.1f MiB) against %d (%.1f MiB)"):format(strategy, many.runs,
      many.peak_mib, few.runs, few.peak_mib), many.peak_mib / few.peak_mib, { at_most = 1.1 })
  end
  lab:save("search-scaling", rows, { "case", "runs", "jobs", "seconds", "peak_mib" })
end
