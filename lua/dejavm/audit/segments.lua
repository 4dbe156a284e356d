-- A segment is the part of a run from one keyframe, or the origin, to the next, or the end. It can be
-- executed by itself, and what comes of it is a function of its key.
local core = require "dejavm.core"
local recording = require "dejavm.recording"
local stops = require "dejavm.stops"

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
local function entries_of(segment, first)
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
  local start, finish = run.legs[segment.first].state, run.legs[segment.last]
  ---@cast start -nil
  local from, to = input_taken(start), finish.state and input_taken(finish.state) or #run.stdin
  local entry_count, instructions = start:progress()
  return ("%s %s %s | %s %s %s %s %s | %s | %s %s %s %s"):format(start:digest(), entry_count, instructions,
    from, to, core.digest(run.stdin:sub(from + 1, to)), #run.stdin > to, run.is_by_lines,
    core.digest(entries_of(segment, segment.first)),
    finish.time_ns, finish.instructions, finish.entry_count, segment.expects_deadlock or false)
end

---@class dejavm.audit.Outputs
---@field stdout string
---@field stderr string
---@field ending "exit"|"crash"|"deadlock"|"unfinished"
---@field status? integer

---Only a try to go on shows a deadlock, so that is made only where one is expected.
---@param handle dejavm.core.Machine
---@param earlier { stdout: integer, stderr: integer } how many records of each stream to leave out
---@param expects_deadlock? boolean
---@return dejavm.audit.Outputs
function segments.outputs(handle, earlier, expects_deadlock)
  local outputs, _, exits, instructions = {}, handle:clock()
  for stream, count in pairs(earlier) do
    outputs[stream] = table.concat(handle:history(stream), "", count + 1)
  end
  local stop = handle:run { deadline_ns = 0 }
  if expects_deadlock and not stop.status then
    stop = handle:run { exit_limit = exits + 1, instruction_limit = instructions and instructions + 1 }
    stop = stop.reason == "deadlock" and stop or {}
  end
  outputs.status = stop.reason and stops.status(stop)
  outputs.ending = outputs.status and stop.reason or "unfinished"
  return outputs
end

---@class dejavm.audit.Outcome: dejavm.Position
---@field exits integer
---@field entry_count integer
---@field misfit? dejavm.Position of an entry
---@field digest string
---@field hash string
---@field outputs dejavm.audit.Outputs

---@class dejavm.audit.Executor
---@field engine string
---@field passed table<dejavm.Leg, { state: dejavm.core.Snapshot, earlier: table }> forks, for a script's other runs
local Executor = {}
Executor.__index = Executor

---@param engine string
---@return dejavm.audit.Executor
function segments.executor(engine)
  return setmetatable({ engine = engine, passed = {} }, Executor)
end

---Forks are not in the key, so a false one must not change the outcome.
---@param segment dejavm.audit.Segment
---@param leg dejavm.Leg
---@return boolean
local function is_usable_fork(segment, leg)
  local run = segment.run
  return run.forks[leg] and is_within(leg, run.legs[segment.last]) and not may_pass_entry(run, leg)
end

---A machine at the segment's start, or at the last fork in it that has been passed before.
---@param segment dejavm.audit.Segment
---@return dejavm.core.Machine
---@return integer index of the leg at whose end it is
---@return table earlier as for segments.outputs
function Executor:start(segment)
  local run = segment.run
  for index = segment.last - 1, segment.first + 1, -1 do
    local passed = is_usable_fork(segment, run.legs[index]) and self.passed[run.legs[index]]
    if passed then
      return passed.state:branch { engine = self.engine }, index, passed.earlier
    end
  end
  local handle = run.legs[segment.first].state:branch { engine = self.engine }
  return handle, segment.first, { stdout = #handle:history "stdout", stderr = #handle:history "stderr" }
end

---@param segment dejavm.audit.Segment
---@return dejavm.audit.Outcome
function Executor:execute(segment)
  local run, handle, first, earlier = segment.run, self:start(segment)
  handle:follow(entries_of(segment, first))
  for index = first + 1, segment.last - 1 do
    local leg = run.legs[index]
    if is_usable_fork(segment, leg) then
      recording.reach(handle, leg)
      self.passed[leg] = not recording.mismatch(handle, leg) and { state = handle:snapshot(), earlier = earlier } or nil
    end
  end
  recording.reach(handle, run.legs[segment.last])
  local state, entry_count, misfit_ns, misfit_instructions = handle:snapshot(), handle:entries()
  local time_ns, exits, instructions = handle:clock()
  local outcome = {
    time_ns = time_ns, exits = exits, instructions = instructions, entry_count = entry_count,
    misfit = misfit_ns and { time_ns = misfit_ns, instructions = misfit_instructions },
    digest = state:digest(), hash = state:hash(), outputs = segments.outputs(handle, earlier, segment.expects_deadlock),
  }
  state:close()
  handle:close()
  return outcome
end

---@param segment dejavm.audit.Segment
---@param outcome dejavm.audit.Outcome
---@return string? reason why it is not where the recording says that the segment ends
function segments.refuse_end(segment, outcome)
  local leg = segment.run.legs[segment.last]
  local where, counted = recording.show_position(leg), leg.state and select(2, leg.state:progress())
  if outcome.misfit or outcome.entry_count ~= leg.entry_count then
    return ("the journal does not fit the run at %s"):format(recording.show_position(outcome.misfit or leg))
  elseif recording.compare_positions(outcome, leg) ~= 0 or outcome.exits ~= leg.exits
    or leg.instructions and not outcome.instructions then
    return ("re-execution misses %s, exit %d: it stops at %s, exit %d"):format(where, leg.exits,
      recording.show_position(outcome), outcome.exits)
  elseif leg.state and (outcome.digest ~= leg.state:digest() or counted and counted ~= outcome.instructions) then
    return ("the keyframe at %s is not the state that re-execution reaches"):format(where)
  elseif outcome.hash ~= leg.hash then
    return ("the checkpoint at %s is not the state that re-execution reaches"):format(where)
  end
end

return segments
