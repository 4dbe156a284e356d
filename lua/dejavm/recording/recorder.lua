-- The recorder is an observer of every machine of the process. At each checkpoint it adds an interval to the recording:
-- the journal entries since the last checkpoint, and the position and the hash that they lead to.
local core = require "dejavm.core"
local LastWorld = require "dejavm.sim.last_world"
local observers = require "dejavm.sim.observers"
local recording = require "dejavm.recording"
local settings = require "dejavm.util.settings"
local storage = require "dejavm.sim.storage"
local tables = require "dejavm.util.tables"

-- Intervals grow with the run, up to a length that is quickly run again.
local FEWEST_INSTRUCTIONS, MOST_INSTRUCTIONS, INSTRUCTIONS_PER_PAGE = 1 << 22, 1 << 30, 200000
local FEWEST_EXITS = 256
-- The state before the first input holds the output so far, unless there is more than this.
local MOST_EARLY_OUTPUT = 16 << 20

---@class dejavm.RecorderOptions
---@field keyframes? integer instructions between them
---@field is_program? boolean there is one machine, and it is never restored
---@field keeps_output? boolean
---@field take_printed? fun(): string
---@field is_passive? boolean it takes the checkpoints that another observer asks for, and asks for none

---@class dejavm.Recorder
---@field intervals dejavm.Interval[]
---@field options dejavm.RecorderOptions
---@field entries dejavm.core.History of the intervals
---@field defer_entries fun(interval: dejavm.Interval, index: integer)
---@field guards table[] that remove its observers
---@field awaits_input? boolean
---@field last? dejavm.core.Machine the one that ran last
---@field last_interval? integer where it stood then
---@field world? dejavm.Simulation the same
---@field last_world dejavm.LastWorld
---@field origins table<dejavm.core.Snapshot, integer> for the state of a node's template, the interval that has it
---@field has_world_stopped? boolean since the last interval
local Recorder = {}
Recorder.__index = Recorder

---@param handle dejavm.core.Machine
---@param parent dejavm.Interval
---@return boolean
local function has_moved(handle, parent)
  return recording.compare_positions(recording.position(handle), parent) ~= 0 or handle:entries() ~= parent.entry_count
end

---@param handle dejavm.core.Machine
---@param echo boolean
---@return dejavm.Interval
function Recorder:add_interval(handle, echo)
  local interval, parent, every = recording.describe(handle), self.intervals[handle:interval()], self.options.keyframes
  if parent then
    interval.parent, interval.echo = handle:interval(), echo
    self.defer_entries(interval, self.entries:append(handle:entries_since(parent.entry_count)))
  end
  if not parent or every and (interval.instructions or 0) // every > (parent.instructions or 0) // every then
    interval.state = handle:snapshot()
  end
  recording.label(interval, parent)
  interval.begins_round, self.has_world_stopped = self.has_world_stopped, nil
  interval.printed = self.options.take_printed and self.options.take_printed()
  self.intervals[#self.intervals + 1] = interval
  handle:interval(#self.intervals)
  return interval
end

---Ends an interval at a position that the machine has passed since its last checkpoint, by running a copy there. The
---copy starts at that checkpoint, unless its state has become too large to keep.
---@param handle dejavm.core.Machine
---@param position dejavm.Position
---@return dejavm.core.Machine copy
function Recorder:retrace(handle, position)
  local attachment, start = { engine = handle:identity().engine }, self.intervals[handle:interval()]
  while not start.state do
    start = self.intervals[start.parent]
  end
  local copy = handle:branch_recent(attachment) or start.state:branch(attachment)
  copy:follow(handle:entries_since((copy:entries())))
  recording.move(copy, position)
  copy:interval(handle:interval())
  self:add_interval(copy, handle:echo())
  handle:interval(copy:interval())
  return copy
end

---@param handle dejavm.core.Machine
function Recorder:keep_state_before_input(handle)
  local time_ns, instructions = handle:first_read()
  if time_ns and self.awaits_input then
    self.awaits_input = false
    local copy = self:retrace(handle, { time_ns = time_ns, instructions = instructions })
    local interval = self.intervals[#self.intervals]
    interval.state, interval.is_before_input = interval.state or copy:snapshot(), true
    copy:close()
  end
end

---@param handle dejavm.core.Machine
---@param sim? dejavm.Simulation whose node it is
function Recorder:checkpoint(handle, sim)
  self:keep_state_before_input(handle)
  local parent = self.intervals[handle:interval()]
  if not parent or has_moved(handle, parent) then
    self:add_interval(handle, handle:echo())
  end
  self.last, self.last_interval, self.world = handle, handle:interval(), sim or self.world
end

---A single machine's first life turns out to be one only when a second begins.
---@param intervals dejavm.Interval[]
---@param index integer of some interval of that life
---@param node string
local function label_first_life(intervals, index, node)
  if not intervals[index] or intervals[index].node then
    return
  end
  while intervals[index].parent do
    index = intervals[index].parent --[[@as integer]]
  end
  recording.label(intervals[index], { node = node, life = 1, offset_ns = 0 })
  for later = index + 1, #intervals do
    recording.label(intervals[later], intervals[intervals[later].parent])
  end
end

---@param handle dejavm.core.Machine
---@param life? dejavm.Life
function Recorder:begin(handle, life)
  self:checkpoint(handle)
  recording.label(self.intervals[handle:interval()], life)
  if life and life.earlier_interval then
    label_first_life(self.intervals, life.earlier_interval, life.node)
  end
  if life and life.template and handle:identity().leaks == 0 then
    self.origins[life.template.state] = handle:interval()
  end
end

---A node that was given something and has run no instruction has had no checkpoint, and would get its interval in a
---later round.
---@param sim dejavm.Simulation
function Recorder:end_round(sim)
  for _, handle in pairs(sim.machines) do
    if handle:entries() ~= self.intervals[handle:interval()].entry_count then
      self:checkpoint(handle)
    end
  end
  self.world, self.has_world_stopped = sim, true
end

---@param handle dejavm.core.Machine
---@return integer exits
---@return integer? instructions
function Recorder:next_checkpoint(handle)
  local _, stdout_bytes, stderr_bytes = handle:streams()
  self.awaits_input = self.awaits_input and stdout_bytes + stderr_bytes <= MOST_EARLY_OUTPUT
  if self.options.is_program and not self.awaits_input and not self.options.keeps_output then
    handle:forget_output()
  end
  handle:keep_recent()
  local pages, _, exits, instructions = handle:take_changed_count(), handle:clock()
  if not instructions then
    return exits + math.max(FEWEST_EXITS, exits // 2)
  end
  local length = math.max(FEWEST_INSTRUCTIONS, math.min(instructions, MOST_INSTRUCTIONS), pages * INSTRUCTIONS_PER_PAGE)
  local every = self.options.keyframes
  return math.maxinteger, instructions + math.min(length, every and every - instructions % every or length)
end

---@param handle dejavm.core.Machine which may have been closed
function Recorder:salvage_machine(handle)
  local is_open, time_ns, instructions = pcall(handle.abandoned_at, handle)
  if is_open and not time_ns then
    self:checkpoint(handle)
  elseif is_open and time_ns and self.intervals[handle:interval()] then
    self:keep_state_before_input(handle)
    self.last = self:retrace(handle, { time_ns = time_ns, instructions = instructions })
    self.last_interval = #self.intervals
  end
end

---A replay reports on the last interval. A machine that was made or run without moving has added none.
function Recorder:end_with_last_machine()
  local parent = self.intervals[self.last_interval]
  if parent and not parent.node and self.last_interval < #self.intervals then
    self.intervals[#self.intervals + 1] = {
      parent = self.last_interval, entries = "", entry_count = parent.entry_count, time_ns = parent.time_ns,
      exits = parent.exits, instructions = parent.instructions, rip = parent.rip, hash = parent.hash,
    }
  end
end

---Takes in the last stretch of a run that was cut short.
function Recorder:salvage()
  local last = self.last
  for _, handle in pairs(self.world and not self.world.is_closed and self.world.machines or {}) do
    if handle ~= last then
      self:salvage_machine(handle)
    end
  end
  if last then
    self:salvage_machine(last)
  end
end

---All that is needed to make a world again; see moments.lua.
---@param sim dejavm.Simulation
---@return string? description unless the recording lacks the template of some node
function Recorder:describe_world(sim)
  for _, node in ipairs(sim.config.nodes) do
    if not self.origins[node.template.state] then
      return nil
    end
  end
  local history, actions = sim.state.past.actions, {}
  for i = 1, history:count() do
    actions[i] = history:get(i)
  end
  return storage.encode({ config = sim.config, actions = actions }, function(state) return self.origins[state] end)
end

---Starts to record all that the process runs, until the recorder is closed. Neither a time-out nor a signal interrupts
---its work: an interval that is half added would be saved wrongly, and a large guest's checkpoint takes seconds.
---@param options dejavm.RecorderOptions
---@return dejavm.Recorder
function Recorder.start(options)
  local entries = core.history()
  local self = setmetatable({
    intervals = {}, options = options, awaits_input = options.is_program, entries = entries, origins = {},
    defer_entries = recording.entries_in(entries),
  }, Recorder)
  local function handler(method)
    return function(...) return core.uninterrupted(method, self, ...) end
  end
  self.last_world = LastWorld.new(function(sim) return self:describe_world(sim) end)
  self.guards = {
    self.last_world:observe(),
    observers.add {
      begin = handler(self.begin), checkpoint = handler(self.checkpoint), world = handler(self.end_round),
      next_checkpoint = not options.is_passive and handler(self.next_checkpoint) or nil,
    },
  }
  return self
end

function Recorder:close()
  for _, guard in ipairs(self.guards) do
    local _ <close> = guard
  end
end
Recorder.__close = Recorder.close

---Makes the recording of all that has run.
---@param ending table<string, any> its `status`, `reason`, `command` and so on
---@param is_cut_short? boolean a time-out or a signal has come in the middle of a run
---@return dejavm.Recording
function Recorder:finish(ending, is_cut_short)
  self:close()
  if is_cut_short or ending.reason == "error" then
    self:salvage()
  end
  self:end_with_last_machine()
  local world = not is_cut_short and self.last_world:get() or nil
  local rec = tables.merged(ending, {
    intervals = self.intervals, engine = settings.engine, seed = settings.seed, world = world,
    printed = self.options.take_printed and self.options.take_printed(), world_description = world
      and world.description,
  })
  if world then
    world.description = nil
  end
  return rec
end

return Recorder
