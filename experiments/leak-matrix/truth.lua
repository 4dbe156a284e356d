-- Finds the true place of a leak, which is the first at which it changes the run. The checker's answer is judged
-- against that. This uses information that the checker does not have: the journal, and the name of the open leak.
local core = require "dejavm.core"
local dejavm = require "dejavm"
local experiment = require "dejavm.experiment"
local host = require "dejavm.util.host"

local FIELDS = {
  mxcsr = "mxcsr$", shadow = "^interrupt_shadow$", deadline = "[tc]%.deadline_ns$",
  ["in-flight"] = "^fs%.deadline_ns$",
}
local FUNCTIONS = { pairs = " pairs", ["math-random"] = " math.random", address = " tostring" }

-- Where only a bit or two leak at a time, which site comes first depends on the two runs. So several runs are compared
-- with one another. In Linux, two on different cores and in different seconds are enough.
local PROGRAM_RUNS, LINUX_RUNS = 8, 2

---@param workload leak_matrix.Workload
---@return string[] words The guest and its arguments. A lesson's script is left out.
local function guest_of(workload)
  return table.move(workload.words, workload.words[1]:match "%.lua$" and 2 or 1, #workload.words, 1, {})
end

---Makes a run in a process of its own, since a simulated leak acts as one host for each process.
---@param workload leak_matrix.Workload
---@param name string
---@param run integer
---@return string[] lines What sites.lua printed.
local function sites_of_run(workload, name, run)
  local cores, lines = core.cores(), {}
  local command = { "taskset", "-c", tostring(cores[(run - 1) % #cores + 1]), "build/dejavm", "run", "--engine=soft" }
  command[#command + 1] = workload.linux and "--linux" or workload.clock and "--clock=" .. workload.clock or nil
  local pipe = assert(io.popen(("%s --leak=%s experiments/leak-matrix/sites.lua %s </dev/null"):format(
    experiment.quote(command), name, experiment.quote(guest_of(workload)))))
  for line in pipe:lines() do
    lines[#lines + 1] = line
  end
  assert(pipe:close())
  return lines
end

---@param ours string[]
---@param theirs string[]
---@return string? address The first instruction after which the two runs had different states.
local function first_change(ours, theirs)
  for i = 1, math.min(#ours, #theirs) do
    if ours[i] ~= theirs[i] then
      return ours[i]:match "%S+"
    end
  end
end

---A value that leaks in need not change the run: it may be the same each time, or the guest may get only a part of it.
---@param workload leak_matrix.Workload
---@param name string
---@return table<string, boolean> addresses Each is the first instruction at which the leak made some two runs differ.
local function first_sites(workload, name)
  local count, runs, sites = workload.linux and LINUX_RUNS or PROGRAM_RUNS, {}, {}
  for run = 1, count do
    core.sleep(name == "clock" and run == count and 1 or 0) -- Some clocks count whole seconds.
    runs[run] = sites_of_run(workload, name, run)
    for earlier = 1, run - 1 do
      local address = first_change(runs[earlier], runs[run])
      if address then
        sites[address] = true
      end
    end
  end
  return sites
end

---Takes a snapshot at each exit, with and without the leak. The engine matters, since for `kvm` the VMM also writes
---traps into the guest's code.
---@param workload leak_matrix.Workload
---@param engine string
---@return table<integer, boolean> pages The pages that differ in the first two snapshots that differ.
local function first_untracked_pages(workload, engine)
  local words, pages = guest_of(workload), {}
  local options = { program = table.remove(words, 1), args = words, engine = engine }
  local sound <close> = dejavm.machine(options)
  options.leaks = { "dirty" }
  local leaky <close> = dejavm.machine(options)
  repeat
    leaky:run { exits = 1 }
    local stop = sound:run { exits = 1 }
    local whole <close> = sound:snapshot()
    local spoilt <close> = leaky:snapshot()
    for _, page in ipairs(whole:diff(spoilt).pages) do
      pages[page] = true
    end
  until next(pages) or stop.reason ~= "exits"
  return pages
end

---@param found table
---@param pattern string
---@return boolean
local function names_field(found, pattern)
  for _, field in ipairs(found.fields) do
    if field.name:find(pattern) then
      return true
    end
  end
  return false
end

---@param workload leak_matrix.Workload
---@param name string of the leak
---@return fun(found: table, engine: string): boolean judge of a divergence in the checker's report
return function(workload, name)
  if FUNCTIONS[name] then
    local text = assert(host.read(workload.words[1]))
    local _, breaks = text:sub(1, (text:find(FUNCTIONS[name], 1, true))):gsub("\n", "")
    return function(found) return found.source ~= nil and found.source.line == breaks + 1 end
  elseif FIELDS[name] then
    return function(found) return found.kind == "restore" and names_field(found, FIELDS[name]) end
  elseif name == "dirty" then
    return function(found, engine)
      local pages = first_untracked_pages(workload, engine)
      return found.memory[1] ~= nil and pages[tonumber(found.memory[1].address) & ~0xfff] == true
    end
  elseif name == "preempt" and not workload.linux then
    return function(found) return names_field(found, "^current$") or names_field(found, "^slice_end_ns$") end
  end
  local sites = first_sites(workload, name)
  return function(found) return sites[found.rip] == true end
end
