-- Does `dejavm why` name the right sources for real programs, and what does it cost? docs/experiments.md has the
-- method.
local cases = require "cases"
local dejavm = require "dejavm"
local experiment = require "dejavm.experiment"
local files = require "dejavm.util.files"
local host = require "dejavm.util.host"
local json = require "dkjson"
local shell = require "dejavm.util.shell"

local SOURCES = { "random", "aslr", "clock", "pid", "schedule", "dirorder", "mtime" }
local MOST_PLAIN_RUNS, PLAIN_ROUNDS = 40, 3

local lab = experiment.start(arg)
local scratch <close> = files.temporary_directory "for a project"
local project, report_path = scratch.path .. "/project", scratch.path .. "/report.json"
local executable = host.absolute "build/dejavm"

experiment.command { "cp", "-r", lab.directory .. "/project", project }
experiment.command { "env", "-C", project, "CGO_ENABLED=0", "GOCACHE=" .. host.absolute "build/go-cache", "go", "build",
  "-o", "map", "map.go" }
if not lab.quick then
  experiment.command { "env", "-C", project, "javac", "Names.java" }
end

---Runs DejaVM in the project, with Debian's own programs first on PATH.
---@param options string[]
---@param command string[]
---@return number seconds
---@return integer status
local function launch(options, command)
  local line = ("%s %s -- %s </dev/null >/dev/null 2>&1"):format(
    shell.quote { "env", "-C", project, "PATH=/usr/bin:/bin", executable }, shell.quote(options), shell.quote(command))
  local began = dejavm.host_time()
  local _, status = shell.try(line)
  return dejavm.host_time() - began, status or 0
end

---@param command string[]
---@return table report
---@return number seconds
local function ask_why(command)
  local seconds, status = launch({ "why", "--report", report_path }, command)
  local report = status <= 1 and json.decode(files.read(report_path, "the report"))
  assert(report and report.status == 0, shell.quote(command) .. " failed")
  return report, seconds
end

---@param cause table
---@return string # the call, and the innermost named function outside the C library
local function place_of(cause)
  for _, frame in ipairs(cause.backtrace) do
    if frame.symbol and not (frame.object or ""):find "/libc%.so" then
      return ("%s in %s"):format(cause.call, frame.symbol)
    end
  end
  return cause.call and ("%s in %s"):format(cause.call, cause.process) or "no single read"
end

---@param case real_leaks.Case
---@return table row
local function judge(case)
  local plain = experiment.sample(function() return { seconds = launch({ "run" }, case.command) } end,
    { rounds = PLAIN_ROUNDS }).seconds.median
  local report, seconds = ask_why(case.command)
  local found, places = {}, {}
  table.sort(report.causes, function(a, b) return a.source < b.source end)
  for i, cause in ipairs(report.causes) do
    found[i], places[i] = cause.source, place_of(cause)
  end
  local row = {
    program = case.name, expected = case.expected, found = table.concat(found, " "), reason = case.reason,
    undecided = table.concat(report.undecided, " "), places = table.concat(places, "; "), runs = report.runs,
    plain_s = plain, why_s = seconds, ratio = seconds / plain, cured = case.cured and not ask_why(case.cured).varies,
  }
  row.holds = (row.found == case.expected or row.found == case.otherwise) and row.cured ~= false
  return row
end

---@param rows table[]
---@return table[] cells of the figure
local function cells_of(rows)
  local cells = {}
  for y, row in ipairs(rows) do
    for x, source in ipairs(SOURCES) do
      local outcome = row.found:find(source) and 2 or row.undecided:find(source) and 1 or 0
      cells[#cells + 1] = { x = x, y = y, source = source, program = row.program, outcome = outcome }
    end
  end
  return cells
end

local rows, held, worst = {}, 0, 0
for _, case in ipairs(cases) do
  if not (lab.quick and case.is_slow) then
    local row = judge(case)
    rows[#rows + 1], held, worst = row, held + (row.holds and 1 or 0), math.max(worst, row.ratio)
    print(("%-6s %-18s %-15s %3d runs %5.1fx  %s"):format(row.holds and "holds" or "WRONG", row.program,
      row.found == "" and "-" or row.found, row.runs, row.ratio, row.places))
    io.stdout:flush()
  end
end
print(("%-7s%d of %d verdicts hold"):format(held == #rows and "met" or "MISSED", held, #rows))
experiment.target("the slowest why, over a plain run", worst, { at_most = MOST_PLAIN_RUNS })
lab:save("real-leaks", rows, { "program", "expected", "found", "undecided", "reason", "cured", "holds", "places",
  "runs", "plain_s", "why_s", "ratio" })
lab:save("real-sources", cells_of(rows), { "x", "y", "source", "program", "outcome" })
lab:plot "real-sources"
assert(held == #rows, "a verdict is wrong")
