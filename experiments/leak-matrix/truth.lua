-- Finds the true place of a leak, against which the checker's answer is judged. It uses information that the checker
-- does not have: the journal, and the name of the leak that is open.
local dejavm = require "dejavm"
local host = require "dejavm.util.host"

local FIELDS = {
  mxcsr = "mxcsr$", shadow = "^interrupt_shadow$", deadline = "[tc]%.deadline_ns$",
  ["in-flight"] = "^fs%.deadline_ns$",
}
local FUNCTIONS = { pairs = " pairs", ["math-random"] = " math.random", address = " tostring" }

---@param workload leak_matrix.Workload
---@param open? string
---@param journal? dejavm.Entry[]
---@return dejavm.Machine
local function make(workload, open, journal)
  local first = workload.words[1]:match "%.lua$" and 2 or 1 -- a lesson's script is given its guest
  return dejavm.machine {
    program = workload.words[first], args = table.move(workload.words, first + 1, #workload.words, 1, {}),
    linux = workload.linux, clock = workload.clock, engine = "soft", leaks = { open }, journal = journal,
  }
end

---Replays a run up to each value that the leak let in.
---@param workload leak_matrix.Workload
---@param name string
---@return table<string, boolean> addresses The instructions that received those values.
local function entry_sites(workload, name)
  local vm <close> = make(workload, name)
  vm:run { time = "10s" }
  local again <close>, sites = make(workload, name, vm:journal()), {}
  for _, entry in ipairs(vm:journal()) do
    again:run { instructions = entry.instructions - select(3, again:time()) }
    sites[("0x%x"):format(again:registers().rip)] = true
  end
  return sites
end

---@param workload leak_matrix.Workload
---@return table<integer, boolean> pages The pages in which snapshots with and without the leak ever differ.
local function untracked_pages(workload)
  local sound <close>, pages = make(workload), {}
  local leaky <close> = make(workload, "dirty")
  repeat
    local whole <close> = sound:snapshot()
    local spoilt <close> = leaky:snapshot()
    for _, page in ipairs(whole:diff(spoilt).pages) do
      pages[page] = true
    end
    leaky:run { instructions = 1 }
  until sound:run { instructions = 1 }.reason ~= "instructions"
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
---@return fun(found: table): boolean judge of a divergence in the checker's report
return function(workload, name)
  if FUNCTIONS[name] then
    local text = assert(host.read(workload.words[1]))
    local _, breaks = text:sub(1, (text:find(FUNCTIONS[name], 1, true))):gsub("\n", "")
    return function(found) return found.source ~= nil and found.source.line == breaks + 1 end
  elseif FIELDS[name] then
    return function(found) return found.kind == "restore" and names_field(found, FIELDS[name]) end
  elseif name == "dirty" then
    local pages = untracked_pages(workload)
    return function(found)
      return found.memory[1] ~= nil and pages[tonumber(found.memory[1].address) & ~0xfff] == true
    end
  elseif name == "preempt" and not workload.linux then
    return function(found) return names_field(found, "^current$") or names_field(found, "^slice_end_ns$") end
  end
  local sites = entry_sites(workload, name)
  return function(found) return sites[found.rip] == true end
end
