-- Takes a machine or a world from any position of a recording. It is a branch: it goes on by itself from there, and the
-- recording stays as it is.
local actions = require "dejavm.sim.actions"
local create = require "dejavm.sim.create"
local Cursor = require "dejavm.recording.cursor"
local loop = require "dejavm.sim.loop"
local nodes = require "dejavm.sim.nodes"
local observers = require "dejavm.sim.observers"
local recording = require "dejavm.recording"
local simulation = require "dejavm.sim"
local state = require "dejavm.sim.state"
local stops = require "dejavm.sim.stops"
local storage = require "dejavm.sim.storage"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

local moments = {}

---As recording.choose_history. But if a time or the end is wanted and no life is named, it takes the life of that
---moment.
---@param rec dejavm.Recording
---@param wanted? string NAME or NAME:LIFE
---@param target dejavm.Target
---@param option? string
---@return dejavm.History
function moments.choose_history(rec, wanted, target, option)
  local history = recording.choose_history(rec, wanted, option)
  local name, time_ns = history.intervals[1].node, target == "end" and math.maxinteger or target.time_ns
  if not name or not time_ns or (wanted or ""):find ":" then
    return history
  end
  for index = #rec.intervals, 1, -1 do
    local origin = rec.intervals[index]
    if origin.node == name and not origin.parent and origin.time_ns + origin.offset_ns <= time_ns then
      return recording.choose_history(rec, ("%s:%d"):format(name, origin.life), option)
    end
  end
  return history
end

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
  attachment.cold = true -- so that nothing from a file gets into the cache of boots
  local sim, stop = create.around(handle, attachment), handle:run { deadline_ns = 0 }
  if stop.status and sim.config.is_linux and stops.what_survives(stop) == "nothing" then
    state.prepare_for_change(sim)
    nodes.retire(sim, 1)
  end
  return sim
end

---A later life of a node has a clock of its own. This makes the machine's time that of the whole recorded run.
---@param sim dejavm.Simulation as moments.machine gives it
---@param history dejavm.History
function moments.use_recorded_time(sim, history)
  local offset_ns = history.intervals[1].offset_ns or 0
  if offset_ns ~= 0 then
    state.prepare_for_change(sim)
    local node = sim.state.nodes[1]
    node.offset_ns, sim.now_ns = offset_ns, sim.now_ns + offset_ns
    if node.ending then
      node.ending.time_ns = sim.now_ns
    end
  end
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
    if time_ns == ending.time_ns and simulation.hash(sim).state ~= ending.state then
      Cursor.fail_on "the world does not end in its recorded state"
    end
  end)
end

return moments
