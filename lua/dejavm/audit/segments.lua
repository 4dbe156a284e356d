-- A segment is the part of a run from one keyframe, or the origin, to the next, or the end. It can be
-- executed by itself, and what comes of it is a function of its key.
local core = require "dejavm.core"
local recording = require "dejavm.recording"

local segments = {}

---@class dejavm.audit.Segment
---@field run dejavm.audit.Run
---@field first integer the leg of the run whose state it starts from
---@field last integer the leg that it ends with
---@field expects_deadlock? boolean

---@param run dejavm.audit.Run
---@param expects_deadlock boolean
---@return dejavm.audit.Segment[]
function segments.cut(run, expects_deadlock)
  local list, first = {}, 1
  for index = math.min(2, #run.legs), #run.legs do
    if run.legs[index].state or index == #run.legs then
      list[#list + 1], first = { run = run, first = first, last = index }, index
    end
  end
  list[#list].expects_deadlock = expects_deadlock
  return list
end

---Whether running to the leg surely stops by the end of `last`. With no count to bound it, a guest may spin for ever.
---@param leg dejavm.Leg
---@param last dejavm.Leg
---@return boolean
local function is_within(leg, last)
  if last.instructions then
    return leg.instructions ~= nil and leg.instructions <= last.instructions and leg.time_ns <= last.time_ns
  end
  return leg.time_ns < last.time_ns or leg.time_ns == last.time_ns and not leg.instructions
end

---An entry without a count is due at the first instruction of its time, so a leg with a count may end too late for it.
---@param run dejavm.audit.Run
---@param leg dejavm.Leg
---@return boolean
local function may_pass_entry(run, leg)
  local entry = run.entries[leg.entry_count - run.legs[1].entry_count + 1]
  return entry ~= nil and entry.time_ns == leg.time_ns and not entry.instructions and leg.instructions ~= nil
end

---Where a script has moved to the kvm engine, the last legs with a count may be no place to stop.
---@param segment dejavm.audit.Segment
---@param leg dejavm.Leg
---@return boolean
function segments.can_stop_at(segment, leg)
  return is_within(leg, segment.run.legs[segment.last]) and not may_pass_entry(segment.run, leg)
end

---What is wrong with the keyframes that can be seen without running. The run's length must be the trace's.
---@param run dejavm.audit.Run
---@return string? reason
function segments.refuse_keyframes(run)
  local origin, counted_entries = run.legs[1], run.legs[#run.legs].instructions and math.maxinteger or 0
  for i, entry in ipairs(run.entries) do
    counted_entries = math.max(counted_entries, entry.instructions and origin.entry_count + i or 0)
  end
  for index = 2, #run.legs do
    local leg = run.legs[index]
    local flaw = leg.state and (
      not leg.state:has_image_of(origin.state) and "has other files or input than the origin"
      or not is_within(leg, run.legs[#run.legs]) and "does not lie within the trace's length"
      or not select(2, leg.state:progress()) and leg.entry_count < counted_entries and "has no instruction count")
    if flaw then
      return ("the keyframe at %s %s"):format(recording.show_position(leg), flaw)
    end
  end
end

---The entries of the legs after `first`, and one more if the machine must be seen not to pass it.
---@param segment dejavm.audit.Segment
---@param first integer
---@return string packed
function segments.entries(segment, first)
  local legs, pieces = segment.run.legs, {}
  for index = first + 1, segment.last do
    pieces[#pieces + 1] = legs[index].entries
  end
  for index = segment.last + 1, may_pass_entry(segment.run, legs[segment.last]) and #legs or 0 do
    if legs[index].entries ~= "" then
      pieces[#pieces + 1] = string.pack("<s8", (string.unpack("<s8", legs[index].entries)))
      break
    end
  end
  return table.concat(pieces)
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
  local start, finish = assert(run.legs[segment.first].state), run.legs[segment.last].state
  local from, to = input_taken(start), finish and input_taken(finish) or #run.stdin
  local entry_count, instructions = start:progress()
  local parts = {
    ("%s %s %s"):format(start:digest(), entry_count, instructions),
    ("%s %s %s %s %s"):format(from, to, core.digest(run.stdin:sub(from + 1, to)), #run.stdin > to, run.is_by_lines),
    core.digest(segments.entries(segment, segment.first)), tostring(segment.expects_deadlock or false),
  }
  for index = segment.first, segment.last do
    local leg = run.legs[index]
    table.insert(parts,
      ("%s %s %s %s %s %s"):format(leg.time_ns, leg.instructions, leg.exits, leg.entry_count, leg.rip, leg.hash))
  end
  return table.concat(parts, "\n")
end

---@param segment dejavm.audit.Segment
---@param outcome dejavm.audit.Outcome
---@return string? reason why it is not where the recording says that the segment ends
function segments.refuse_end(segment, outcome)
  local leg = segment.run.legs[segment.last]
  if leg.state and outcome.digest then
    local _, instructions = leg.state:progress()
    if outcome.digest ~= leg.state:digest() or instructions and instructions ~= outcome.instructions then
      return ("the keyframe at %s is not the state that re-execution reaches"):format(recording.show_position(leg))
    end
  end
  return outcome.mismatch and "re-execution departs from the recording: " .. outcome.mismatch
    or leg.instructions and not outcome.instructions and "the run has a count at its end, and none at its start" or nil
end

return segments
