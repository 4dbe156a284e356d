-- All of a world but its machines, as plain data. Records that are in a list never change, so a copy needs
-- new lists and nothing deeper; copies share what their logs have in common.
local core = require "dejavm.core"
local log = require "dejavm.sim.log"

local state = {}

---@class dejavm.world.Frame
---@field arrival_ns integer
---@field from integer
---@field bytes string

---@class dejavm.world.Process
---@field node integer
---@field name string
---@field birth table an empty table that stands for this start; ids are used again after a restore, but this is not
---@field is_quiet? boolean it copies a file, and is not in the log
---@field stdout? integer where the log has the last that it wrote to this stream
---@field stderr? integer the same
---@field status? integer
---@field is_lost? boolean its node went down under it
---@field starts_again? boolean when it ends: a kill fault healed before it had died

---@class dejavm.world.NodeState
---@field boots integer
---@field offset_ns integer the world's time minus the machine's
---@field wall_offset_ns integer what jumps and skew had done to its clock by `skewed_since_ns`
---@field skewed_since_ns integer
---@field skew_ppm integer
---@field corrected_ns? integer when it was last told of time that a pause took before its first instruction
---@field medium? dejavm.core.Snapshot holds the disk while the node is off
---@field controls integer[] as last given to the machine
---@field inbox dejavm.world.Frame[] in order of arrival
---@field mail { type: integer, bytes: string }[] that the mailbox has had no room for
---@field running integer[] processes
---@field services integer[] the last process of each of its own commands
---@field rot dejavm.Fault[] that struck while it was off

---@class dejavm.world.Task
---@field at integer
---@field fault? dejavm.Fault
---@field heals? boolean
---@field revives? integer a node's own command, by its process

---@class dejavm.world.State
---@field now_ns integer
---@field seed integer
---@field agenda dejavm.world.Task[] in order of time
---@field active dejavm.Fault[]
---@field nodes dejavm.world.NodeState[]
---@field processes dejavm.world.Process[]
---@field link_random integer[] these three by link: (from - 1) * nodes + to
---@field link_free_ns integer[] when it has sent all that it has
---@field link_last_ns integer[] the last arrival, which the next does not overtake
---@field log dejavm.world.Log
---@field events? dejavm.Sighting|{ earlier: any } the newest from the SDK
---@field assertions dejavm.Sighting[] the first of each node, property and outcome

---A running world.
---@class dejavm.world.Sim
---@field plan dejavm.world.Plan
---@field state dejavm.world.State
---@field machines table<integer, dejavm.core.Machine> of the nodes that are on
---@field due integer[] when each node next has something to do
---@field checkpoints table<dejavm.core.Machine, { instructions: integer, entries: integer }> when the next is due
---@field link_faults table<integer, dejavm.Fault[]> those that are active, as far as they have been looked up
---@field watch? fun(entry: dejavm.world.LogEntry) is shown each new entry of the log
---@field echo? boolean
---@field world dejavm.World
---@field before_closing? fun()

local NODE_VALUES = { "boots", "offset_ns", "wall_offset_ns", "skewed_since_ns", "skew_ppm", "corrected_ns", "medium" }
local NODE_LISTS = { "controls", "inbox", "mail", "running", "services", "rot" }
local VALUES = { "now_ns", "seed", "events" }
local LISTS = { "agenda", "active", "processes", "link_random", "link_free_ns", "link_last_ns", "assertions" }

---@param from table
---@param values string[]
---@param lists string[]
---@return any
local function copy_keys(from, values, lists)
  local copy = {}
  for _, key in ipairs(values) do
    copy[key] = from[key]
  end
  for _, key in ipairs(lists) do
    local list = from[key] or {}
    copy[key] = table.move(list, 1, #list, 1, {})
  end
  return copy
end

---@param old dejavm.world.State
---@return dejavm.world.State
local function copy_without_log(old)
  local new = copy_keys(old, VALUES, LISTS)
  new.nodes = {}
  for i, node in ipairs(old.nodes) do
    new.nodes[i] = copy_keys(node, NODE_VALUES, NODE_LISTS)
  end
  return new
end

---@param old dejavm.world.State
---@return dejavm.world.State
function state.copy(old)
  local new = copy_without_log(old)
  new.log = log.copy(old.log)
  return new
end

---@param plan dejavm.world.Plan
---@return dejavm.world.State
function state.new(plan)
  local new = copy_keys({ now_ns = 0, seed = plan.seed }, VALUES, LISTS)
  new.nodes, new.log = {}, log.new()
  for i = 1, #plan.nodes do
    new.nodes[i] = copy_keys({ boots = 0, offset_ns = 0, wall_offset_ns = 0, skewed_since_ns = 0, skew_ppm = 0 },
      NODE_VALUES, NODE_LISTS)
  end
  for link = 1, #plan.nodes * #plan.nodes do
    new.link_random[link], new.link_free_ns[link], new.link_last_ns[link] = 0, 0, 0
  end
  return new
end

---@param of dejavm.world.State
---@param task dejavm.world.Task
function state.add_to_agenda(of, task)
  local at = #of.agenda
  while at > 0 and of.agenda[at].at > task.at do
    at = at - 1
  end
  table.insert(of.agenda, at + 1, task)
end

---@param value any
---@param pieces string[]
local function spell(value, pieces)
  if type(value) == "table" then
    pieces[#pieces + 1] = "{"
    for key, item in pairs(value) do
      spell(key, pieces)
      spell(item, pieces)
    end
    pieces[#pieces + 1] = "}"
  else
    pieces[#pieces + 1] = type(value) == "userdata" and value:hash() or ("%q"):format(value)
  end
end

---The log, the SDK's reports and the commands' records are left out: they tell of the past, which the machines'
---own hashes cover, and have no effect on the future.
---@param of dejavm.world.State
---@return string
function state.hash(of)
  local copy, pieces = copy_without_log(of), {}
  copy.events, copy.assertions, copy.processes = nil, nil, {}
  spell({ copy, #of.processes }, pieces)
  return core.hash(table.concat(pieces, ","))
end

return state
