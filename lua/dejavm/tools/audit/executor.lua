-- Executes segments. It looks at nothing that is not in a segment's key, so all segments with one key share an outcome.
local Cursor = require "dejavm.recording.cursor"
local recording = require "dejavm.recording"
local segments = require "dejavm.tools.audit.segments"
local stops = require "dejavm.sim.stops"

---@class dejavm.audit.Outputs
---@field stdout string
---@field stderr string
---@field ending "exit"|"crash"|"deadlock"|"unfinished"
---@field status? integer

---@class dejavm.audit.Outcome
---@field mismatch? string How the machine differed from one of the segment's checkpoints.
---@field digest? string The digest of the last state. It and the next two are missing after an earlier mismatch.
---@field instructions? integer
---@field outputs? dejavm.audit.Outputs

---@class dejavm.audit.Executor
---@field options dejavm.CursorOptions
---@field passed table<dejavm.Interval, { state: dejavm.core.Snapshot, earlier: table }> The states at the forks that
---have been passed. A script's other runs start from these, and do not repeat what they share.
local Executor = {}
Executor.__index = Executor

---@param engine string
---@return dejavm.audit.Executor
function Executor.new(engine)
  -- The keyframe at the end of a segment is not in its key, so it must not affect the outcome.
  return setmetatable({ options = { engine = engine, ignores_keyframes = true }, passed = {} }, Executor)
end

---@param handle dejavm.core.Machine
---@param earlier { stdout: integer, stderr: integer } How many records of each stream came before the segment.
---@param expects_deadlock? boolean
---@return dejavm.audit.Outputs
function Executor.outputs(handle, earlier, expects_deadlock)
  local stop = recording.ending(handle, expects_deadlock)
  local outputs = { status = stops.status(stop) }
  outputs.ending = outputs.status and stop.reason or "unfinished"
  for stream, count in pairs(earlier) do
    outputs[stream] = table.concat(handle:history(stream), "", count + 1)
  end
  return outputs
end

---Makes a cursor at the start of the segment, or at the last fork in it that an earlier segment has passed.
---@param segment dejavm.audit.Segment
---@return dejavm.Cursor
---@return table earlier As for Executor.outputs.
function Executor:start(segment)
  local history, intervals = segment.run.history, segment.run.intervals
  for index = segment.last - 1, segment.first + 1, -1 do
    local passed = segments.can_stop_at(segment, intervals[index]) and self.passed[intervals[index]]
    if passed then
      return Cursor.new(history, self.options, passed.state, intervals[index]), passed.earlier
    end
  end
  local cursor = Cursor.new(history, self.options, intervals[segment.first].state, intervals[segment.first])
  return cursor, { stdout = #cursor.handle:history "stdout", stderr = #cursor.handle:history "stderr" }
end

---The checkpoints inside a segment prove nothing. They are verified so that an accepted recording also replays.
---@param segment dejavm.audit.Segment
---@return dejavm.audit.Outcome
function Executor:execute(segment)
  local cursor <close>, earlier = self:start(segment)
  local run, start, last = segment.run, cursor.passed, segment.run.intervals[segment.last]
  cursor:follow(segments.entries(segment, run.history.index_of[start]), start)
  for index = run.history.index_of[start], segment.last - 1 do
    local interval = run.intervals[index]
    if interval == start or segments.can_stop_at(segment, interval) then
      local mismatch = cursor:verify(interval)
      if mismatch then
        return { mismatch = mismatch }
      elseif interval ~= start and run.forks[interval] then
        self.passed[interval] = { state = cursor.handle:snapshot(), earlier = earlier }
      end
    elseif last.instructions then
      return { mismatch = ("the checkpoint at %s is out of place"):format(recording.show_position(interval)) }
    end
  end
  local mismatch = cursor:verify(last)
  local state = cursor.handle:snapshot()
  local digest = state:digest()
  state:close()
  return {
    mismatch = mismatch, digest = digest, instructions = recording.position(cursor.handle).instructions,
    outputs = Executor.outputs(cursor.handle, earlier, segment.expects_deadlock and not mismatch),
  }
end

return Executor
