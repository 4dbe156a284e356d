-- What becomes of a failure: it is shrunk, recorded, and replayed by another process.
local core = require "dejavm.core"
local host = require "dejavm.linux.host"
local Recorder = require "dejavm.recording.recorder"
local recording = require "dejavm.recording"
local settings = require "dejavm.settings"
local validate = require "dejavm.validate"

local findings = {}

---Drops what the failure does not need, until nothing more can go.
---@param target dejavm.explore.Target
---@param finding dejavm.explore.Finding
---@return dejavm.explore.Plan
local function shrink(target, finding)
  local best = finding.plan
  local function adopt(changes)
    local plan = { seed = best.seed, holds = best.holds, faults = best.faults, is_sliced = best.is_sliced }
    for key, value in pairs(changes) do
      plan[key] = value
    end
    local failure = target:try(plan)
    best = failure and failure.cause == finding.failure.cause and plan or best
  end
  repeat
    local before = best
    if best.is_sliced then
      adopt { is_sliced = false }
    end
    for _, key in ipairs { "faults", "holds" } do
      for i = #best[key], 1, -1 do
        local rest = table.move(best[key], 1, #best[key], 1, {})
        table.remove(rest, i)
        adopt { [key] = rest }
      end
    end
  until best == before
  return best
end

---@param target dejavm.explore.Target
---@param plan dejavm.explore.Plan
---@return dejavm.explore.Failure?
---@return dejavm.Recording
---@return table[] preemptions
local function record(target, plan)
  local recorder ---@type dejavm.Recorder
  local _ <close> = setmetatable({}, { __close = function() settings.observer = nil end })
  local failure, rec, preemptions = target:perform(plan, function(options)
    recorder = Recorder.new(options)
    local function checkpoint(handle, ...) recorder:checkpoint(handle, ...) end
    settings.observer = {
      begin = checkpoint, checkpoint = checkpoint,
      next_checkpoint = function(handle) return recorder:next_checkpoint(handle) end,
    }
  end)
  for _, leg in ipairs(recorder.legs) do
    leg.echo = leg.echo or not rec.is_script
  end
  rec.legs, rec.engine, rec.seed, rec.command = recorder.legs, settings.engine, settings.seed, target.command
  return failure, rec, preemptions or {}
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
function findings.confirm(target, finding, directory)
  local plan = shrink(target, finding)
  local failure, rec, preemptions = record(target, plan)
  local name = ("failure-%s-%d.rec"):format(core.hash(target.identity .. settings.seed):sub(1, 6), finding.run)
  local path = directory .. "/" .. name
  recording.save(rec, path)
  if not failure or failure.cause ~= finding.failure.cause or replay_elsewhere(path) ~= rec.status then
    validate.fail("run %d failed (%s), but not when it was repeated; a script's test must keep nothing from one run "
      .. "to the next, and `dejavm check` looks for other leaks", finding.run,
      recording.printable(finding.failure.message))
  end
  ---@cast failure -nil
  finding.entry = {
    seed = plan.seed, kind = failure.kind, message = failure.message, recording = name, status = rec.status,
    run = finding.run, preemptions = preemptions, faults = plan.faults, time_slices = plan.is_sliced or false,
  }
end

return findings
