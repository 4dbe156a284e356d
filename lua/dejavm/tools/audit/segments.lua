-- A segment is the part of a run between two stored states: from the origin or a keyframe to the next keyframe or the
-- end. It can be executed by itself. Its key is a text that holds everything on which the outcome depends.
local core = require "dejavm.core"
local files = require "dejavm.tools.audit.files"
local recording = require "dejavm.recording"

local segments = {}

---@class dejavm.audit.Segment
---@field run dejavm.audit.Run
---@field first integer The index in the run of the interval whose state the segment starts from.
---@field last integer The index of the interval that it ends with.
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

---Whether a run to this interval's checkpoint is sure to stop by the end of `last`. Without a count of instructions to
---bound it, a guest could spin for ever.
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

---Whether the entry that follows an interval could be due before that interval ends. An entry without a count of
---instructions is due at the first instruction of its time, and an interval with a count may end at a later one.
---@param run dejavm.audit.Run
---@param interval dejavm.Interval
---@return boolean
local function may_pass_entry(run, interval)
  local entry = run.entries[interval.entry_count - run.intervals[1].entry_count + 1]
  return entry ~= nil and entry.time_ns == interval.time_ns and not entry.instructions and interval.instructions ~= nil
end

---Whether the machine can be stopped at a checkpoint. If a script has moved a machine to the kvm engine, that may be
---impossible for the last checkpoints that have a count.
---@param segment dejavm.audit.Segment
---@param interval dejavm.Interval
---@return boolean
function segments.can_stop_at(segment, interval)
  return is_within(interval, segment.run.intervals[segment.last]) and not may_pass_entry(segment.run, interval)
end

---Finds what is wrong with the keyframes, as far as that shows without running. The caller has already checked that the
---run's length is the trace's.
---@param run dejavm.audit.Run
---@return string? reason
function segments.refuse_keyframes(run)
  local origin, last = run.intervals[1], run.intervals[#run.intervals]
  local counted_entries = last.instructions and math.maxinteger or 0 -- A keyframe with fewer entries needs a count.
  for i, entry in ipairs(run.entries) do
    if entry.instructions then
      counted_entries = math.max(counted_entries, origin.entry_count + i)
    end
  end
  for index = 2, #run.intervals do
    local interval, flaw = run.intervals[index], nil
    if interval.state then
      local _, instructions = interval.state:progress()
      if not interval.state:has_image_of(origin.state) then
        flaw = "has other files or input than the origin"
      elseif not is_within(interval, last) then
        flaw = "does not lie within the trace's length"
      elseif not instructions and interval.entry_count < counted_entries then
        flaw = "has no instruction count"
      end
    end
    if flaw then
      return ("the keyframe at %s %s"):format(recording.show_position(interval), flaw)
    end
  end
end

---Gives the segment's entries after the interval `first`. If the next entry could be due before the segment ends, that
---one is included, so that the machine cannot pass it unnoticed.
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

---Segments with equal keys have equal outcomes, provided that the guest takes no more input than the keyframe at the
---end says. If it takes more, it cannot reach that keyframe, and the segment is rejected either way. A read also learns
---whether the input has ended, so that is in the key too.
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
  local own, last = files.of(start), run.intervals[segment.last]
  if own then -- The files that are read late may differ between runs that share their start.
    local is_early = last.is_before_input and last.entry_count == 0 and last.time_ns < files.EARLY_NS
    parts[#parts + 1] = own.early .. (is_early and "" or own.late)
  end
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
---@return string? reason Why the outcome is not the end that the recording states for the segment.
function segments.refuse_end(segment, outcome)
  local interval = segment.run.intervals[segment.last]
  if interval.state and outcome.digest then
    local _, instructions = interval.state:progress()
    if outcome.digest ~= interval.state:digest() or instructions and instructions ~= outcome.instructions then
      return ("the keyframe at %s is not the state that re-execution reaches"):format(recording.show_position(interval))
    end
  end
  if outcome.mismatch then
    return "re-execution departs from the recording: " .. outcome.mismatch
  elseif interval.instructions and not outcome.instructions then
    return "the run has a count at its end, and none at its start"
  end
end

return segments
