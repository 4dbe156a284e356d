-- Executes segments. It looks at nothing that is not in a segment's key, so one outcome serves all with that key.
local recording = require "dejavm.recording"
local segments = require "dejavm.tools.audit.segments"
local stops = require "dejavm.sim.stops"

---@class dejavm.audit.Outputs
---@field stdout string
---@field stderr string
---@field ending "exit"|"crash"|"deadlock"|"unfinished"
---@field status? integer

---@class dejavm.audit.Outcome
---@field mismatch? string with the end of some interval
---@field digest? string of the last state, unless a mismatch came before it
---@field instructions? integer
---@field outputs dejavm.audit.Outputs

---@class dejavm.audit.Executor
---@field engine string
---@field passed table<dejavm.Interval, { state: dejavm.core.Snapshot, earlier: table }> forks, for a script's other
---runs
local Executor = {}
Executor.__index = Executor

---@param engine string
---@return dejavm.audit.Executor
function Executor.new(engine)
  return setmetatable({ engine = engine, passed = {} }, Executor)
end

---Only a try to go on shows a deadlock, so that is made only where one is expected.
---@param handle dejavm.core.Machine
---@param earlier { stdout: integer, stderr: integer } how many records of each stream to leave out
---@param expects_deadlock? boolean
---@return dejavm.audit.Outputs
function Executor.outputs(handle, earlier, expects_deadlock)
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

---The interval's keyframe is left out, since it is not in the key.
---@param handle dejavm.core.Machine
---@param interval dejavm.Interval
---@return string?
local function mismatch_with(handle, interval)
  return recording.mismatch(handle, setmetatable({ state = false }, { __index = interval }))
end

---A machine at the segment's start, or at the last fork in it that has been passed before.
---@param segment dejavm.audit.Segment
---@return dejavm.core.Machine
---@return integer index of the interval at whose end it is
---@return table earlier as for Executor.outputs
function Executor:start(segment)
  local intervals = segment.run.intervals
  for index = segment.last - 1, segment.first + 1, -1 do
    local passed = segments.can_stop_at(segment, intervals[index]) and self.passed[intervals[index]]
    if passed then
      return passed.state:branch { engine = self.engine }, index, passed.earlier
    end
  end
  local handle = intervals[segment.first].state:branch { engine = self.engine }
  return handle, segment.first, { stdout = #handle:history "stdout", stderr = #handle:history "stderr" }
end

---Checkpoints prove nothing. They are checked so that a recording that is accepted also replays.
---@param segment dejavm.audit.Segment
---@param handle dejavm.core.Machine
---@param first integer
---@param earlier table
---@return string? mismatch
function Executor:pass_checkpoints(segment, handle, first, earlier)
  local intervals = segment.run.intervals
  local mismatch = mismatch_with(handle, intervals[first])
  for index = first + 1, segment.last - 1 do
    local interval = intervals[index]
    if mismatch then
      break
    elseif segments.can_stop_at(segment, interval) then
      recording.reach(handle, interval)
      mismatch = mismatch_with(handle, interval)
      if not mismatch and segment.run.forks[interval] then
        self.passed[interval] = { state = handle:snapshot(), earlier = earlier }
      end
    elseif intervals[segment.last].instructions then
      mismatch = ("the checkpoint at %s is out of place"):format(recording.show_position(interval))
    end
  end
  return mismatch
end

---@param segment dejavm.audit.Segment
---@return dejavm.audit.Outcome
function Executor:execute(segment)
  local last, handle, first, earlier = segment.run.intervals[segment.last], self:start(segment)
  handle:follow(segments.entries(segment, first))
  local outcome = { mismatch = self:pass_checkpoints(segment, handle, first, earlier) }
  if not outcome.mismatch then
    recording.reach(handle, last)
    local state = handle:snapshot()
    outcome.mismatch, outcome.digest = mismatch_with(handle, last), state:digest()
    outcome.instructions = select(3, handle:clock())
    outcome.outputs = Executor.outputs(handle, earlier, segment.expects_deadlock and not outcome.mismatch)
    state:close()
  end
  handle:close()
  return outcome
end

return Executor
