-- Shows machines to the observers: at the end of each run, and within a run as often as they ask.
local observers = require "dejavm.sim.observers"

local checkpoints = {}

---@alias dejavm.sim.Due { exits: integer, instructions?: integer, entries: integer } when the next checkpoint is

-- Recording and replay hold in memory the frames that reach a node between two checkpoints.
local MOST_ENTRIES_BETWEEN = 2048

---@type dejavm.sim.Due
local AT_ONCE = { exits = 0, entries = 0 }

---@param sim dejavm.Simulation
---@param handle dejavm.core.Machine
function checkpoints.make(sim, handle)
  if observers.has "checkpoint" and not handle:is_ahead() then
    sim.checkpoints[handle] = nil
    observers.notify("checkpoint", handle, not sim.config.is_single and sim or nil, sim.state.nodes[1].offset_ns)
  end
end

---Makes the machine's next run begin with a checkpoint, because the script may have changed it since the last.
---@param sim dejavm.Simulation
---@param handle dejavm.core.Machine
function checkpoints.make_next_due(sim, handle)
  sim.checkpoints[handle] = AT_ONCE
end

---@param handle dejavm.core.Machine
---@param due dejavm.sim.Due
---@return boolean
local function has_reached(handle, due)
  local _, exits, instructions = handle:clock()
  return exits >= due.exits or handle:entries() >= due.entries
    or due.instructions ~= nil and instructions >= due.instructions
end

---Returns the callback that the VMM calls when a machine starts to run. The callback makes a checkpoint if one is due,
---and returns the counts of exits and instructions at which it is to be called again.
---@param sim dejavm.Simulation
---@param handle dejavm.core.Machine
---@return (fun(): integer, integer?)? # nil if no observer wants checkpoints within a run
function checkpoints.within_run(sim, handle)
  if not observers.has "next_checkpoint" then
    return nil
  end
  return function()
    local due = sim.checkpoints[handle]
    local is_reached = due and has_reached(handle, due)
    if is_reached then
      checkpoints.make(sim, handle)
    end
    if is_reached or not due then
      local exits, instructions = observers.ask("next_checkpoint", handle)
      due = { exits = assert(exits), instructions = instructions, entries = handle:entries() + MOST_ENTRIES_BETWEEN }
      sim.checkpoints[handle] = due
    end
    return due.exits, due.instructions
  end
end

return checkpoints
