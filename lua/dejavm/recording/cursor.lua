-- A cursor is a machine that replays one history of a recording. Every tool that walks a recording uses one.
--
-- The cursor gives the machine the recorded journal entries, and remembers the last checkpoint that the machine has
-- passed. Most callers need only `seek` and `fork`. The other methods serve tools that choose their own stops.
local recording = require "dejavm.recording"
local stops = require "dejavm.sim.stops"
local tables = require "dejavm.util.tables"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

local ENDINGS = { exit = true, crash = true, deadlock = true }

---@class dejavm.CursorOptions: dejavm.core.Attachment
---@field keeps_output? boolean Seek from the origin only. A keyframe lacks the earlier output, journal and reports.
---@field forgets_output? boolean Keep no output, which saves memory.
---@field ignores_keyframes? boolean Do not compare the keyframes with the states that the machine reaches.

---@alias dejavm.Target { instructions: integer }|{ time_ns: integer }|"end"

---@class dejavm.Cursor
---@field history dejavm.History
---@field options dejavm.CursorOptions
---@field handle dejavm.core.Machine
---@field passed? dejavm.Interval The last interval behind the machine, or nil if the machine has left the recording.
---@field loaded? dejavm.Interval The interval whose entries the machine has been given.
---@field has_all_entries? boolean The caller has supplied the entries, with `follow`.
local Cursor = {}
Cursor.__index = Cursor

---@param history dejavm.History
---@param options? dejavm.CursorOptions
---@param state? dejavm.core.Snapshot The state to start in, by default that of the origin.
---@param passed? dejavm.Interval The interval that ends in that state.
---@return dejavm.Cursor
function Cursor.new(history, options, state, passed)
  local self, origin = setmetatable({ history = history, options = options or {} }, Cursor), history.intervals[1]
  self:restore(assert(state or origin.state), passed or origin)
  return self
end

function Cursor:close()
  if self.handle then
    self.handle:close()
  end
end
Cursor.__close = Cursor.close

---Puts the machine in a state. If the state is of another program, the machine is replaced.
---@param state dejavm.core.Snapshot
---@param passed? dejavm.Interval The last interval that ends at or before that state.
function Cursor:restore(state, passed)
  if not (self.handle and pcall(self.handle.restore, self.handle, state)) then
    self:close()
    self.handle = state:branch(self.options)
    if self.options.forgets_output then
      self.handle:forget_output()
    end
  end
  self.passed, self.loaded = passed, nil
end

---A world's entries can be larger than memory, so the machine normally gets them one interval at a time. A caller that
---skips checkpoints, or runs the machine by itself, supplies them all at once instead.
---@param packed? string By default, all entries of the history.
---@param after? dejavm.Interval The interval that they come after, by default the origin.
function Cursor:follow(packed, after)
  self.handle:follow(packed or self.history:entries(), (after or self.history.intervals[1]).entry_count)
  self.has_all_entries = true
end

---@param self dejavm.Cursor
---@param interval dejavm.Interval The one that the machine is in.
local function load_entries(self, interval)
  if not self.has_all_entries and self.loaded ~= interval then
    self.handle:follow(interval.entries, self.passed.entry_count)
    self.loaded = interval
  end
end

---@return dejavm.Interval? interval The one that the machine is in, or nil at the end and off the recording.
function Cursor:next_interval()
  return self.passed and self.history.intervals[self.history.index_of[self.passed] + 1]
end

---Runs to the end of an interval, and compares the machine with the checkpoint there.
---@param interval dejavm.Interval
---@return string? mismatch
function Cursor:verify(interval)
  if interval ~= self.passed then
    load_entries(self, interval)
    recording.move(self.handle, interval)
    self.handle:catch_up(interval.entry_count)
  end
  local mismatch = recording.mismatch(self.handle, interval)
  if mismatch then
    return mismatch
  elseif interval.state and not self.options.ignores_keyframes and interval.state:hash() ~= interval.hash then
    return ("at %s the keyframe is not the state of the run"):format(recording.show_position(interval))
  end
  self.passed = interval
end

---After the last checkpoint of a program's recording, checks that the program has ended as the recording says.
---@return string? mismatch
---@return dejavm.Stop? stop
function Cursor:verify_ending()
  local rec = self.history.rec
  if rec.is_script or not ENDINGS[rec.reason] or self.passed ~= rec.intervals[#rec.intervals] then
    return nil
  end
  local stop = recording.ending(self.handle, rec.reason == "deadlock")
  if stop.reason ~= rec.reason or stops.status(stop) ~= rec.status then
    return ("the run does not end as recorded, with %s and status %d"):format(rec.reason, rec.status)
  end
  return nil, stops.complete(self.handle, stop)
end

---Raises an error if `verify` or `verify_ending` has found a mismatch.
---@param mismatch? string
function Cursor.fail_on(mismatch)
  if mismatch then
    validate.fail("the replay does not match the recording: %s", mismatch)
  end
end

---Runs to a count of instructions, but not past the next checkpoint.
---@param count integer
---@return dejavm.Stop
function Cursor:run(count)
  local interval, limits = self:next_interval(), { instruction_limit = count }
  if interval then
    load_entries(self, interval)
    limits.deadline_ns = interval.time_ns + 1
    if interval.instructions then
      limits.instruction_limit = math.min(count, interval.instructions)
    else
      limits.exit_limit = interval.exits
    end
  end
  return self.handle:run(limits)
end

---Whether the next checkpoint is due, because no instruction is left to run before it.
---@param stop dejavm.Stop What `run` last returned.
---@return boolean
function Cursor:is_due(stop)
  local interval = self:next_interval()
  local time_ns, exits, instructions = self.handle:clock()
  if not interval then
    return false
  elseif stops.status(stop) or time_ns > interval.time_ns then
    return true
  elseif interval.instructions then
    return instructions >= interval.instructions
  end
  return exits >= interval.exits
end

---Verifies the checkpoints that are due, and raises an error at a mismatch.
---@param stop dejavm.Stop
function Cursor:verify_due(stop)
  while self:is_due(stop) do
    Cursor.fail_on(self:verify(assert(self:next_interval())))
  end
end

---@param history dejavm.History
---@param key "instructions"|"time_ns"
---@param goal integer
---@param last dejavm.Position Where the history ends.
local function refuse_goal(history, key, goal, last)
  local origin = history.intervals[1]
  local wanted = "instruction " .. goal
  if key == "time_ns" then
    wanted = "the time " .. units.show_duration(goal + (origin.offset_ns or 0))
  end
  validate.fail("%s is outside the recorded history, which runs from %s to %s", wanted,
    recording.show_position(origin), recording.show_position(recording.label(last, origin)))
end

local TARGET_KEYS = { instructions = validate.integer(0), time_ns = validate.integer(0, 1 << 62) }

---@param history dejavm.History
---@param target dejavm.Target
---@return "instructions"|"time_ns" key The field of a position that the target gives.
---@return integer goal Its value on the machine's own clock.
local function read_target(history, target)
  if target == "end" then
    return "time_ns", math.maxinteger
  end
  local origin, last = history.intervals[1], history.intervals[#history.intervals]
  local given = validate.options(target, TARGET_KEYS, "seek")
  local key, goal = given.instructions and "instructions" or "time_ns", given.instructions or given.time_ns
  if not goal or given.instructions and given.time_ns then
    validate.fail 'seek takes either { instructions = N }, { time_ns = T } or "end"'
  elseif key == "time_ns" then
    goal = goal - (origin.offset_ns or 0)
  end
  if goal < (origin[key] or 0) or goal > (last[key] or goal) then
    refuse_goal(history, key, goal, last)
  end
  return key, goal
end

---Goes to the last keyframe before the goal, unless the machine already lies between that keyframe and the goal.
---@param self dejavm.Cursor
---@param key "instructions"|"time_ns"
---@param goal integer
local function start_before(self, key, goal)
  local start, here = self.history.intervals[1], recording.position(self.handle)
  for _, interval in ipairs(self.history.intervals) do
    if interval.state and not self.options.keeps_output and (interval[key] or goal) < goal then
      start = interval
    end
  end
  if (here[key] or goal) >= goal or recording.compare_positions(here, start) <= 0 then
    self:restore(start.state, start)
    Cursor.fail_on(self:verify(start))
  end
  if not recording.position(self.handle)[key] then
    validate.fail "the instructions of this history cannot be counted, because of the kvm engine; give a time instead"
  end
end

---Carries out the entries of the present position, and verifies the checkpoints that lie between them.
---@param self dejavm.Cursor
local function finish_position(self)
  local here = recording.position(self.handle)
  for interval in self.next_interval, self do
    load_entries(self, interval)
    self.handle:catch_up(interval.entry_count)
    local _, diverged_at_ns = self.handle:entries()
    if not diverged_at_ns and recording.compare_positions(here, interval) < 0 then
      return
    end
    Cursor.fail_on(self:verify(interval))
  end
  Cursor.fail_on(self:verify_ending())
end

---Goes forwards or backwards to the first moment at which the machine has reached the target, and carries out the
---journal entries of that moment. A node's time is the world's. Raises an error at a mismatch, and for a target that
---lies outside the history.
---@param target dejavm.Target
function Cursor:seek(target)
  local key, goal = read_target(self.history, target)
  start_before(self, key, goal)
  for interval in self.next_interval, self do
    local here = recording.position(self.handle)
    if key == "instructions" then
      self:run(goal)
    else
      load_entries(self, interval)
      -- The limit of instructions only stops a replay that has gone wrong.
      local limit = here.instructions and interval.instructions and interval.instructions + 1
      self.handle:run { deadline_ns = math.min(goal, interval.time_ns), instruction_limit = limit }
    end
    if recording.position(self.handle)[key] >= goal then
      break
    end
    Cursor.fail_on(self:verify(interval))
  end
  local here = recording.position(self.handle)
  if target ~= "end" and here[key] < goal then -- a recording from kvm does not state its length in instructions
    refuse_goal(self.history, key, goal, here)
  end
  finish_position(self)
end

---Makes an independent machine in the present state, with the output that this one has kept. It follows no entries.
---@param attachment? dejavm.core.Attachment Its engine is by default the cursor's.
---@return dejavm.core.Machine
function Cursor:fork(attachment)
  local state = self.handle:snapshot()
  local handle = state:branch(tables.merged({ engine = self.options.engine }, attachment))
  state:close()
  handle:follow ""
  return handle
end

return Cursor
