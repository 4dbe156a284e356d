-- Makes two runs of a workload on two cores, and says which of their hashes ever differ.
local core = require "dejavm.core"
local experiment = require "dejavm.experiment"
local host = require "dejavm.util.host"
local leaks = require "dejavm.image.leaks"

local runs = {}

runs.DIRECTORY = "build/experiments/leak-matrix"
runs.PARTS = { "output", "registers", "memory", "state" }

---@class leak_matrix.Workload
---@field name string
---@field words string[] a program or a script, and its arguments
---@field linux? boolean
---@field clock? string

---@param workload leak_matrix.Workload
---@return boolean
function runs.is_script(workload)
  return workload.words[1]:match "%.lua$" ~= nil
end

---@param verb string
---@param workload leak_matrix.Workload
---@param engine string
---@param open string[]
---@param ... string the rest of the options
---@return string line for a shell, up to where the script or the program goes
function runs.command(verb, workload, engine, open, ...)
  local words = { "build/dejavm", verb, "--engine", engine, ... }
  words[#words + 1] = workload.linux and "--linux" or workload.clock and "--clock=" .. workload.clock or nil
  for _, name in ipairs(open) do
    words[#words + 1] = "--leak=" .. name
  end
  return experiment.quote(words)
end

---@class leak_matrix.Trail: string[] a line for each checkpoint
---@field printed string
---@field leaked_at? integer

---@param workload leak_matrix.Workload
---@param engine string
---@param open string[]
---@param run integer
---@param is_hopping boolean Whether the run is restored into a new machine at each checkpoint.
---@return fun(): leak_matrix.Trail await
local function start(workload, engine, open, run, is_hopping)
  local cores, path = core.cores(), ("%s/trail-%d"):format(runs.DIRECTORY, run)
  local pipe = assert(io.popen(("taskset -c %d %s experiments/leak-matrix/trail.lua %s %s %s </dev/null"):format(
    cores[(run - 1) % #cores + 1], runs.command("run", workload, engine, open), path,
    is_hopping and "hopping" or "straight", experiment.quote(workload.words))))
  return function()
    local lines = { printed = pipe:read "a" }
    assert(pipe:close())
    for line in assert(host.read(path)):gmatch "[^\n]+" do
      local count = line:match "^leak (%S+)"
      lines.leaked_at = lines.leaked_at or count and math.tointeger(count)
      lines[#lines + 1] = not count and line or nil
    end
    return lines
  end
end

---A leak of snapshots lets nothing in from the host, so two runs with it open would agree. Such a leak is therefore
---opened only in the second run. The first has correct snapshots, and so behaves like a run that takes none.
---@param workload leak_matrix.Workload
---@param engine string
---@param open string[]
---@return table<string, integer> differences The instruction count at which each part first differs, or -1 on kvm.
---@return integer? leaked_at The instruction count at which the first value leaked in.
function runs.compare(workload, engine, open)
  local first_open, pause = {}, 0
  for _, name in ipairs(open) do
    first_open[#first_open + 1] = leaks.by_name[name].area ~= "snapshots" and name or nil
    pause = #open == 1 and name == "clock" and workload.linux and 1 or pause -- The RTC counts whole seconds.
  end
  local is_hopping = #first_open < #open
  local await_first = start(workload, engine, first_open, 1, is_hopping)
  core.sleep(pause)
  local theirs, ours = start(workload, engine, open, 2, is_hopping)(), await_first()
  local differences, count = {}, -1
  for i = 1, math.max(#ours, #theirs) do
    local our_words, their_words = ours[math.min(i, #ours)]:gmatch "%S+", theirs[math.min(i, #theirs)]:gmatch "%S+"
    count = math.min(tonumber(our_words()) or -1, tonumber(their_words()) or -1)
    for _, part in ipairs(runs.PARTS) do
      differences[part] = our_words() ~= their_words() and (differences[part] or count) or differences[part]
    end
  end
  differences.output = differences.output or ours.printed ~= theirs.printed and count or nil
  return differences, theirs.leaked_at
end

return runs
