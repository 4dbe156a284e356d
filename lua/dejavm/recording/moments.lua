-- Takes a machine or a world from any position of a recording. It is a branch: it goes on by itself from there, and the
-- recording stays as it is.
local actions = require "dejavm.sim.actions"
local create = require "dejavm.sim.create"
local Cursor = require "dejavm.recording.cursor"
local loop = require "dejavm.sim.loop"
local observers = require "dejavm.sim.observers"
local recording = require "dejavm.recording"
local simulation = require "dejavm.sim"
local storage = require "dejavm.sim.storage"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

local moments = {}

---@param history dejavm.History
---@param target dejavm.Target
---@param attachment dejavm.sim.Attachment
---@param keeps_output? boolean which is slower, since no keyframe can be used
---@return dejavm.Simulation # a single machine, even if the history is that of a node
function moments.machine(history, target, attachment, keeps_output)
  local handle
  local last, world = history.intervals[#history.intervals], history.rec.world
  local time_ns = last.node and world and target ~= "end" and target.time_ns
  if time_ns and time_ns > last.time_ns + last.offset_ns and time_ns <= assert(world).time_ns then
    target = "end" -- a node that has been idle since has had no further checkpoint
  end
  do
    local _ <close> = observers.hidden()
    local cursor <close> = Cursor.new(history,
      { engine = attachment.engine, keeps_output = keeps_output, forgets_output = not keeps_output })
    cursor:seek(target)
    handle = cursor:fork(attachment)
  end
  return create.around(handle, attachment)
end

---A recording holds each node's machine, but not the switch, the agenda or the log. So a world is made again from its
---configuration and from the list of what its script did, which the recording's description has.
---@param rec dejavm.Recording
---@return { config: dejavm.sim.Config, actions: string[] }
local function read_description(rec)
  if not rec.world then
    validate.fail("%s has no whole world: its script must run one last, and must not be cut short", rec.path)
  elseif not rec.world_description then
    validate.fail("%s has only the nodes of its world, because an earlier release made it, a leak was open, or the "
      .. "world came from a file; take a machine from it instead", rec.path)
  end
  local origins = {}
  for index, interval in ipairs(rec.intervals) do
    origins[index] = not interval.parent and interval.state or nil
  end
  return storage.decode(rec.path, rec.world_description, origins, {})
end

---Compares each node with the recording's checkpoints at its present position, if there are any.
---@param rec dejavm.Recording
---@param sim dejavm.Simulation
local function verify_nodes(rec, sim)
  for index, handle in pairs(sim.machines) do
    local here, is_known, is_equal = recording.describe(handle), false, false
    for _, interval in ipairs(rec.intervals) do
      if interval.node == sim.config.names[index] and interval.life == sim.state.nodes[index].boots
        and interval.time_ns == here.time_ns and interval.entry_count == here.entry_count then
        is_known, is_equal = true, is_equal or interval.hash == here.hash
      end
    end
    if is_known and not is_equal then
      Cursor.fail_on(("the node '%s' is not in its recorded state at %s"):format(sim.config.names[index],
        units.show_duration(sim.now_ns)))
    end
  end
end

---@param rec dejavm.Recording
---@param time_ns? integer by default the end
---@param attachment dejavm.sim.Attachment
---@return dejavm.Simulation # the world that ran last, after all that its script did at that time
function moments.world(rec, time_ns, attachment)
  local described, ending = read_description(rec), assert(rec.world)
  time_ns = time_ns or ending.time_ns
  if time_ns > ending.time_ns then
    validate.fail("the time %s is outside the recorded world, which ends at %s", units.show_duration(time_ns),
      units.show_duration(ending.time_ns))
  end
  local sim = create.start_world(described.config, attachment)
  return create.complete(sim, function()
    for _, encoded in ipairs(described.actions) do
      local action_ns, action = actions.decode(encoded)
      if action_ns > time_ns then
        break
      end
      loop.run(sim, { deadline_ns = action_ns })
      actions.perform(sim, action)
    end
    loop.run(sim, { deadline_ns = time_ns })
    verify_nodes(rec, sim)
    if time_ns == ending.time_ns and simulation.hash(sim).state ~= ending.state then
      Cursor.fail_on "the world does not end in its recorded state"
    end
  end)
end

return moments
