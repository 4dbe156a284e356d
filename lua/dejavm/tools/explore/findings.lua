-- Confirms a failure: it is shrunk, recorded, and then replayed by another process.
local core = require "dejavm.core"
local failures = require "dejavm.tools.explore.failures"
local host = require "dejavm.util.host"
local plans = require "dejavm.tools.explore.plans"
local Recorder = require "dejavm.recording.recorder"
local recording = require "dejavm.recording"
local settings = require "dejavm.util.settings"
local shrink = require "dejavm.tools.explore.shrink"
local tables = require "dejavm.util.tables"
local validate = require "dejavm.util.validate"
local wording = require "dejavm.tools.explore.wording"

local findings = {}

---@param target dejavm.explore.Target
---@param finding dejavm.explore.Finding is given what the page shows of its shrunk run
---@param timeline string the path for a world's
---@return dejavm.explore.Failure?
---@return dejavm.Recording
---@return table[] preemptions
local function record(target, finding, timeline)
  local is_script = target.kind == "script"
  if target.take_printed then
    target.take_printed()
  end
  local recorder <close> = Recorder.start {
    is_program = not is_script, keeps_output = not is_script, take_printed = target.take_printed,
  }
  local fresh = target:anew()
  local subject <close> = fresh.subject
  local failure = plans.try(fresh, assert(finding.shrunk))
  finding.length, finding.output = fresh:position(), failures.last_output(subject)
  if subject.save_timeline then
    subject:save_timeline(timeline)
  end
  local rec = recorder:finish(tables.merged(fresh:describe_ending(failure), { command = target.command }))
  for _, interval in ipairs(rec.intervals) do
    interval.echo = interval.echo or not is_script
  end
  return failure, rec, fresh.preemptions
end

---@param path string
---@return integer? status
local function replay_elsewhere(path)
  local own = assert(core.real_path "/proc/self/exe")
  local _, output = host.run(("%s replay -- %s >/dev/null 2>&1; echo $?"):format(host.quote(own), host.quote(path)))
  return math.tointeger(tonumber(output))
end

---Gives a finding its entry for the report.
---@param target dejavm.explore.Target
---@param finding dejavm.explore.Finding
---@param directory string
---@return boolean is_repeated
function findings.confirm(target, finding, directory)
  local plan = shrink(target, finding.plan, finding.failure.cause)
  local name = ("failure-%s-%d.rec"):format(core.hash(target.identity .. settings.seed):sub(1, 6), finding.run)
  local path = directory .. "/" .. name
  finding.shrunk, finding.entry = plan, nil
  local failure, rec, preemptions = record(target, finding, directory .. "/" .. wording.timeline_of(name))
  recording.save(rec, path)
  if not failure or failure.cause ~= finding.failure.cause or replay_elsewhere(path) ~= rec.status then
    os.remove(path)
    return false
  end
  ---@cast failure -nil
  finding.entry = {
    seed = plan.turns[1].seed, kind = failure.kind, message = failure.message, recording = name, status = rec.status,
    run = finding.run, preemptions = preemptions, faults = plan.faults,
    time_slices = plans.uses(plan, "slices"), priorities = plans.uses(plan, "priorities"),
  }
  return true
end

---@param finding dejavm.explore.Finding that did not repeat
function findings.complain(finding)
  validate.fail("run %d failed (%s), but not when it was repeated; a script's test must keep nothing from one run "
    .. "to the next, and `dejavm check` looks for other leaks", finding.run,
    recording.printable(finding.failure.message))
end

return findings
