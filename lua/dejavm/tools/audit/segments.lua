-- A segment is the part of a run from one keyframe, or the origin, to the next, or the end. It can be
-- executed by itself, and what comes of it is a function of its key.
local core = require "dejavm.core"
local recording = require "dejavm.recording"

local segments = {}

---@class dejavm.audit.Segment
---@field run dejavm.audit.Run
---@field first integer the interval of the run whose state it starts from
---@field last integer the interval that it ends with
---@field expects_deadlock? boolean

---@param run dejavm.audit.Run
---@param expects_deadlock boolean
---@return dejavm.audit.Segment[]
function segments.cut(run, expects_deadlock)
  local list, first = {}, 1
  for index = math.min(2, #run.intervals), #run.intervals do
    if run.intervals[index].state or index == #run.intervals then
      list[#list + 1], first = { run = run, first = first, last = index }, index
    end
  end
  list[#list].expects_deadlock = expects_deadlock
  return list
end

---Whether running to the interval surely stops by the end of `last`. With no count to bound it, a guest may spin for
---ever.
---@param interval dejavm.Interval
---@param last dejavm.Interval
---@return boolean
local function is_within(interval, last)
  if last.instructions then
    return interval.instructions ~= nil and interval.instructions <= last.instructions
      and interval.time_ns <= last.time_ns
  end
  return interval.time_ns < last.time_ns or interval.time_ns == last.time_ns and not interval.instructions
end

---An entry without a count is due at the first instruction of its time, so an interval with a count may end too late
---for it.
---@param run dejavm.audit.Run
---@param interval dejavm.Interval
---@return boolean
local function may_pass_entry(run, interval)
  local entry = run.entries[interval.entry_count - run.intervals[1].entry_count + 1]
  return entry ~= nil and entry.time_ns == interval.time_ns and not entry.instructions and interval.instructions ~= nil
end

---Where a script has moved to the kvm engine, the last intervals with a count may be no place to stop.
---@param segment dejavm.audit.Segment
---@param interval dejavm.Interval
---@return boolean
function segments.can_stop_at(segment, interval)
  return is_within(interval, segment.run.intervals[segment.last]) and not may_pass_entry(segment.run, interval)
end

---What is wrong with the keyframes that can be seen without running. The run's length must be the trace's.
---@param run dejavm.audit.Run
---@return string? reason
function segments.refuse_keyframes(run)
  local origin, counted_entries = run.intervals[1], run.intervals[#run.intervals].instructions and math.maxinteger or 0
  for i, entry in ipairs(run.entries) do
    counted_entries = math.max(counted_entries, entry.instructions and origin.entry_count + i or 0)
  end
  for index = 2, #run.intervals do
    local interval = run.intervals[index]
    local flaw = interval.state and (
      not interval.state:has_image_of(origin.state) and "has other files or input than the origin"
      or not is_within(interval, run.intervals[#run.intervals]) and "does not lie within the trace's length"
      or not select(2, interval.state:progress()) and interval.entry_count < counted_entries
        and "has no instruction count")
    if flaw then
      return ("the keyframe at %s %s"):format(recording.show_position(interval), flaw)
    end
  end
end

---The entries of the intervals after `first`, and one more if the machine must be seen not to pass it.
---@param segment dejavm.audit.Segment
---@param first integer
---@return string packed
function segments.entries(segment, first)
  local intervals, packed = segment.run.intervals, segment.run.history:entries(first + 1, segment.last)
  if may_pass_entry(segment.run, intervals[segment.last]) then
    for index = segment.last + 1, #intervals do
      if intervals[index].entries ~= "" then
        return packed .. string.pack("<s8", (string.unpack("<s8", intervals[index].entries)))
      end
    end
  end
  return packed
end

---@param state dejavm.core.Snapshot
---@return integer
local function input_taken(state)
  return (string.unpack("<i8", state:fields()["stdin.bytes"]))
end

---Equal keys give equal outcomes, as long as no more input is taken than the ending keyframe says; and if more is,
---the outcome is not that keyframe. A read also sees whether the input ends, so that is in the key too.
---@param segment dejavm.audit.Segment
---@return string
function segments.key(segment)
  local run = segment.run
  local start, finish = assert(run.intervals[segment.first].state), run.intervals[segment.last].state
  local from, to = input_taken(start), finish and input_taken(finish) or #run.stdin
  local entry_count, instructions = start:progress()
  local parts = {
    ("%s %s %s"):format(start:digest(), entry_count, instructions),
    ("%s %s %s %s %s"):format(from, to, core.digest(run.stdin:sub(from + 1, to)), #run.stdin > to, run.is_by_lines),
    core.digest(segments.entries(segment, segment.first)), tostring(segment.expects_deadlock or false),
  }
  for index = segment.first, segment.last do
    local interval = run.intervals[index]
    table.insert(parts,
      ("%s %s %s %s %s %s"):format(interval.time_ns, interval.instructions, interval.exits, interval.entry_count,
        interval.rip, interval.hash))
  end
  return table.concat(parts, "\n")
end

---@param segment dejavm.audit.Segment
---@param outcome dejavm.audit.Outcome
---@return string? reason why it is not where the recording says that the segment ends
function segments.refuse_end(segment, outcome)
  local interval = segment.run.intervals[segment.last]
  if interval.state and outcome.digest then
    local _, instructions = interval.state:progress()
    if outcome.digest ~= interval.state:digest() or instructions and instructions ~= outcome.instructions then
      return ("the keyframe at %s is not the state that re-execution reaches"):format(recording.show_position(interval))
    end
  end
  return outcome.mismatch and "re-execution departs from the recording: " .. outcome.mismatch
    or interval.instructions and not outcome.instructions and "the run has a count at its end, and none at its start"
      or nil
end

return segments
