-- A case is one recording with its trace, on its way to a verdict. It has one step for each segment.
--
-- The steps are judged in order, no matter in which order they were executed. So the first one that fails began in a
-- state that is known to be true: the origin, or a keyframe that the step before it reached.
local claims = require "dejavm.tools.audit.claims"
local files = require "dejavm.tools.audit.files"
local recording = require "dejavm.recording"
local segments = require "dejavm.tools.audit.segments"

---@class dejavm.audit.Step
---@field segment dejavm.audit.Segment
---@field run integer The number of the segment's run in the trace.
---@field task? dejavm.audit.Task

---@class dejavm.audit.Case
---@field path string
---@field trace dejavm.audit.Trace
---@field steps dejavm.audit.Step[]
---@field judged integer How many steps have been accepted.
---@field seen { stdout: integer, stderr: integer } How many bytes of the present run's output have been compared.
---@field verdict? "accepted"|"rejected"|"trouble"
---@field reason? string
---@field is_script? boolean
local Case = {}
Case.__index = Case

---@param verdict "accepted"|"rejected"|"trouble"
---@param reason? string
---@param run? integer
function Case:close(verdict, reason, run)
  local prefix = run and #self.trace.runs > 1 and ("in run %d, "):format(run) or ""
  self.verdict, self.reason = verdict, reason and prefix .. recording.printable(reason)
end

---The keyframe before the input holds the output so far, which `replay --input` shows. So that must be true too.
---@param run dejavm.audit.Run
---@param trusted dejavm.audit.Outputs
---@return string? reason
local function refuse_kept_output(run, trusted)
  for _, interval in ipairs(run.intervals) do
    if interval.is_before_input then
      local handle = interval.state:branch { engine = "interp" }
      local _, stdout_bytes, stderr_bytes = handle:streams()
      local stdout, stderr = table.concat(handle:history "stdout"), table.concat(handle:history "stderr")
      handle:close()
      if stdout ~= trusted.stdout:sub(1, stdout_bytes) or stderr ~= trusted.stderr:sub(1, stderr_bytes) then
        return ("the output kept with the keyframe at %s is not the trace's"):format(recording.show_position(interval))
      end
    end
  end
end

---@param run dejavm.audit.Run
---@param trusted table
---@return string? reason
local function refuse_claims(run, trusted)
  local claimed = claims.of_run(run)
  if claimed.image ~= trusted.image then
    return ("the image has the digest %s, and the trace has %s"):format(claimed.image, trusted.image)
  end
  local unfrozen = files.find_unfrozen(run.intervals[1].state)
  if unfrozen then
    return ("the recording's %s is not that of the frozen image"):format(unfrozen)
  end
  local path = claims.difference(claimed.inputs, trusted.inputs, "inputs")
    or claims.difference(claimed.length, trusted.length, "length")
  if path then
    return ("the recording's %s is not the trace's"):format(path)
  end
  return segments.refuse_keyframes(run) or refuse_kept_output(run, trusted.outputs)
end

---Makes every check that needs no execution, and cuts the runs into steps.
---@param rec dejavm.Recording
function Case:plan(rec)
  local runs, trusted, labels = claims.runs(rec), self.trace.runs, claims.labels(rec)
  if #runs ~= #trusted then
    return self:close("rejected", ("the recording has %d runs, and the trace has %d"):format(#runs, #trusted))
  end
  for number, run in ipairs(runs) do
    local reason = refuse_claims(run, trusted[number])
    if reason then
      return self:close("rejected", reason, number)
    end
    for _, segment in ipairs(segments.cut(run, trusted[number].outputs.ending == "deadlock")) do
      table.insert(self.steps, { segment = segment, run = number })
    end
  end
  local path = claims.difference(labels, self.trace.labels, "labels")
  if path then
    return self:close("rejected", ("the recording's %s is not the trace's"):format(path))
  end
  self.is_script = rec.is_script
end

---@param path string
---@param trace dejavm.audit.Trace
---@return dejavm.audit.Case
function Case.open(path, trace)
  local case = setmetatable({ path = path, trace = trace, steps = {}, judged = 0 }, Case)
  case.seen = { stdout = 0, stderr = 0 }
  local is_open, rec = pcall(recording.open, path)
  if is_open then
    case:plan(rec)
  else
    case:close("rejected", tostring(rec))
  end
  return case
end

---@param text string
---@param at integer
---@return string
local function excerpt(text, at)
  local shown = ("%q"):format(text:sub(at, at + 23)):gsub("\n", "n")
  return at > #text and "nothing" or (shown:gsub("[\128-\255]", function(byte) return "\\" .. byte:byte() end))
end

---@param stream string
---@param offset integer
---@param got string
---@param wanted string
---@return string
local function describe_difference(stream, offset, got, wanted)
  local BLOCK, at = 4096, 1
  while at + BLOCK <= #got and got:sub(at, at + BLOCK - 1) == wanted:sub(at, at + BLOCK - 1) do
    at = at + BLOCK
  end
  while got:byte(at) == wanted:byte(at) do
    at = at + 1
  end
  return ("after %d bytes of %s, re-execution gives %s, and the trace has %s"):format(offset + at - 1, stream,
    excerpt(got, at), excerpt(wanted, at))
end

---@param outputs dejavm.audit.Outputs
---@return string
local function show_ending(outputs)
  return outputs.ending .. (outputs.status and (" with status %d"):format(outputs.status) or "")
end

---@param step dejavm.audit.Step
---@param outputs dejavm.audit.Outputs
---@return string? reason
function Case:refuse_outputs(step, outputs)
  local trusted, is_last = self.trace.runs[step.run].outputs, step.segment.last == #step.segment.run.intervals
  for stream, offset in pairs(self.seen) do
    local got = outputs[stream]
    local wanted = trusted[stream]:sub(offset + 1, is_last and -1 or offset + #got)
    if got ~= wanted then
      return describe_difference(stream, offset, got, wanted)
    end
    self.seen[stream] = is_last and 0 or offset + #got
  end
  if is_last and show_ending(outputs) ~= show_ending(trusted) then
    return ("re-execution gives the ending %s, and the trace has %s"):format(show_ending(outputs), show_ending(trusted))
  end
end

---Judges the steps in order, up to the first whose task is not done yet.
function Case:advance()
  while not self.verdict do
    local step = self.steps[self.judged + 1]
    if not step then
      return self:close "accepted"
    elseif step.task.problem then
      return self:close("trouble", step.task.problem, step.run)
    elseif not step.task.outcome then
      return
    end
    local outcome = step.task.outcome
    ---@cast outcome -nil
    local reason = segments.refuse_end(step.segment, outcome) or self:refuse_outputs(step, outcome.outputs)
    if reason then
      return self:close("rejected", reason, step.run)
    end
    self.judged = self.judged + 1
  end
end

return Case
