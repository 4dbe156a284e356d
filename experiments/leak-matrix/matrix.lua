-- For each leak, workload and engine, measures which detectors notice the leak, how soon they do, and whether the
-- checker names the right place.
local core = require "dejavm.core"
local experiment = require "dejavm.experiment"
local host = require "dejavm.util.host"
local json = require "dkjson"
local leaks = require "dejavm.image.leaks"
local runs = require "runs"
local truth = require "truth"

local DETECTORS = { "output", "registers", "memory", "check", "exact" }
local QUICK = { tsc = true, flags = true, dirty = true, pairs = true }

---@param leak dejavm.Leak
---@param quick boolean
---@return leak_matrix.Workload[] those that the leak can reach, with its lesson first
local function workloads_for(leak, quick)
  local script, guest = ("lab/%s/run.lua"):format(leak.name), "build/lab/" .. leak.name
  local list = { { name = "lesson", words = host.kind(script) and { script, guest } or { guest } } }
  list[1].linux = leak.only == "linux"
  if leak.area ~= "script" and leak.only ~= "linux" and not quick then
    list[2] = { name = "bank", words = { "build/guest/bank" } }
    list[3] = { name = "ls", words = { "busybox", "ls", "-l", "/dev/null", "/dev/zero" } }
  end
  if leak.area ~= "script" and leak.only ~= "program" and not quick then
    list[#list + 1] = { name = "shell", linux = true, words = { "sh", "-c", "date; mktemp; sleep 0.1" } }
  end
  for _, workload in ipairs(list) do
    workload.clock = leak.clock
  end
  return list
end

---@param workload leak_matrix.Workload
---@param engine string
---@param name string
---@param ... string
---@return table? divergence
---@return number seconds
local function check(workload, engine, name, ...)
  local path, began = runs.DIRECTORY .. "/check.json", core.host_time()
  experiment.command { "sh", "-c", ("%s %s%s </dev/null; [ $? -le 1 ]"):format(
    runs.command("check", workload, engine, { name }, "--report", path, ...), runs.is_script(workload) and "" or "-- ",
    experiment.quote(workload.words)) }
  return json.decode(assert(host.read(path))).divergence, core.host_time() - began
end

---@param row table
---@param differences table<string, integer>
---@param leaked_at? integer
local function add_hashes(row, differences, leaked_at)
  for _, part in ipairs(runs.PARTS) do
    row[part] = differences[part] ~= nil
    row[part .. "_after"] = row[part] and (leaked_at or -1) >= 0 and math.max(differences[part] - leaked_at, 0) or nil
  end
end

---`--exact` uses the interpreter whichever software engine is chosen, so it runs once and its verdict serves for both.
---@param leak dejavm.Leak
---@param workload leak_matrix.Workload
---@param rows table[]
local function measure(leak, workload, rows)
  local judge, exact
  local has_kvm = core.kvm_tracking() and not workload.linux and not workload.clock
  for _, engine in ipairs { "soft", "interp", has_kvm and "kvm" or nil } do
    local differences, leaked_at = runs.compare(workload, engine, { leak.name })
    local row = { leak = leak.name, area = leak.area, simulated = leak.is_simulated == true, workload = workload.name }
    rows[#rows + 1], row.on = row, engine
    add_hashes(row, differences, leaked_at)
    if leaked_at or row.state or row.output or leak.area == "snapshots" then
      local found, seconds = check(workload, engine, leak.name)
      judge = judge or truth(workload, leak.name)
      row.check, row.seconds = found ~= nil, seconds
      if found then
        row.kind, row.planted = found.kind, judge(found, engine)
      end
      if engine ~= "kvm" then
        exact = exact or { check(workload, engine, leak.name, "--exact") }
        row.exact, row.exact_seconds = exact[1] ~= nil, exact[2]
        row.exact_planted = exact[1] and judge(exact[1], engine)
      end
    end
    row.shows = row.state or row.output or row.check or row.exact or false
  end
end

---@param rows table[]
---@return table[] # For each leak and detector, in how many cases the leak shows and in how many it is noticed.
local function tally(rows)
  local tallies = {}
  for number, leak in ipairs(leaks.all) do
    for place, detector in ipairs(DETECTORS) do
      local function count(value)
        return #experiment.select(rows, { leak = leak.name, shows = true, [detector] = value })
      end
      local row = { number = number, leak = leak.name, place = place, detector = detector, noticed = count(true) }
      row.cases = row.noticed + count(false)
      tallies[#tallies + 1] = row.cases > 0 and row or nil
    end
  end
  return tallies
end

---@param lab dejavm.Lab
return function(lab)
  local rows = {}
  experiment.command { "mkdir", "-p", runs.DIRECTORY }
  for _, leak in ipairs(leaks.all) do
    if not lab.quick or QUICK[leak.name] then
      for _, workload in ipairs(workloads_for(leak, lab.quick)) do
        measure(leak, workload, rows)
      end
      local function count(key) return #experiment.select(rows, { leak = leak.name, [key] = true }) end
      local lessons_missed = #experiment.select(rows, { leak = leak.name, workload = "lesson" })
        - #experiment.select(rows, { leak = leak.name, workload = "lesson", planted = true })
      print(("%-7s%s shows in %d cases; the checker finds %d, and %d where it was planted"):format(
        lessons_missed == 0 and "met" or "MISSED", leak.name, count "shows", count "check", count "planted"))
    end
  end
  lab:save("leak-matrix", rows, {
    "leak", "area", "simulated", "workload", "on", "shows", "output", "registers", "memory", "state", "check", "exact",
    "state_after", "output_after", "seconds", "kind", "planted", "exact_seconds", "exact_planted",
  })
  lab:save("leak-detectors", tally(rows), { "number", "leak", "place", "detector", "cases", "noticed" })
  lab:plot "leak-detectors"
end
