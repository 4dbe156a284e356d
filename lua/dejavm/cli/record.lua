-- `dejavm record`. However the run ends, what has been recorded is saved.
local core = require "dejavm.core"
local files = require "dejavm.util.files"
local leaks = require "dejavm.image.leaks"
local Outcome = require "dejavm.cli.outcome"
local Recorder = require "dejavm.recording.recorder"
local recording = require "dejavm.recording"
local settings = require "dejavm.util.settings"
local stops = require "dejavm.sim.stops"
local subject = require "dejavm.launch.subject"
local validate = require "dejavm.util.validate"

local OWN_ERROR = 125

---@param path string
---@param what string
local function check_replaceable(path, what)
  files.check_writable(path, what)
  local problem = core.replacement_problem(path)
  if problem then
    validate.fail("%s; %s is written as a new file, which then takes that name", problem, what)
  end
end

---@param request dejavm.Request
local function check_request(request)
  if not request.output then
    validate.fail "record needs -o FILE, the recording to write"
  elseif request.keyframes and request.engine == "kvm" then
    validate.fail "--keyframes counts instructions, which the kvm engine cannot"
  end
  check_replaceable(request.output, "the recording")
  if request.trace[2] then
    validate.fail "record writes one trace, and --trace was given twice"
  elseif request.trace[1] then
    check_replaceable(request.trace[1], "the trace")
  end
end

---Nothing interrupts it: an interval that is half added would be saved wrongly, and a large guest's checkpoint takes
---seconds.
---@param recorder dejavm.Recorder
---@param outcome dejavm.Outcome
---@return dejavm.Observer
local function make_observer(recorder, outcome)
  return {
    begin = function(handle, life)
      if leaks.spoil_snapshots(handle:identity().leaks) then
        validate.fail "a recording is made of snapshots, which an open leak spoils; use `dejavm check` on it"
      end
      core.uninterrupted(recorder.begin, recorder, handle, life)
    end,
    checkpoint = function(handle, sim)
      core.uninterrupted(recorder.checkpoint, recorder, handle, sim)
      outcome:see(handle, sim)
    end,
    world = function(sim)
      core.uninterrupted(recorder.end_round, recorder, sim)
      outcome:see_world(sim)
    end,
    next_checkpoint = function(handle) return core.uninterrupted(recorder.next_checkpoint, recorder, handle) end,
  }
end

---@param request dejavm.Request
---@return integer status
return function(request)
  check_request(request)
  subject.configure(request)
  local outcome = Outcome.new(request, settings.seed)
  outcome:listen()
  local take_printed = request.script and require("dejavm.recording.printing").start()
  local recorder = Recorder.new {
    keyframes = request.keyframes, is_program = request.program ~= nil, keeps_output = request.trace[1] ~= nil,
    take_printed = take_printed,
  }
  settings.observer = make_observer(recorder, outcome)
  local is_finished
  local function save(status, reason, message)
    is_finished = true
    core.set_timeout(nil)
    core.on_interrupt(nil)
    if #recorder.intervals == 0 and reason ~= "exit" then
      return
    end
    if recording.CUT_SHORT[reason] then
      recorder:salvage()
    end
    recorder:end_with_last_machine()
    local rec = {
      intervals = recorder.intervals, status = status, reason = reason, message = message, engine = settings.engine,
      seed = settings.seed, is_script = request.script ~= nil, printed = take_printed and take_printed(),
      command = { request.program or request.script, table.unpack(request.args) },
      world = reason ~= "interrupt" and reason ~= "timeout" and outcome:world_end() or nil,
    }
    recording.save(rec, request.output)
    if request.trace[1] then
      require("dejavm.tools.audit.trace").write(rec, request.trace[1], recorder.last)
    end
  end
  -- Only after the saving, since a write to standard error may block.
  local function tell_extent()
    local last = recorder.intervals[#recorder.intervals]
    if last then
      Outcome.say("%s holds the run up to %s", request.output, recording.show_position(last))
    end
  end
  core.set_timeout(request.timeout, function(status)
    save(status, "timeout")
    outcome:note_timeout()
    tell_extent()
    outcome:finish(status, "timeout")
  end)
  core.on_interrupt(function(status)
    save(status, "interrupt")
    tell_extent()
    outcome:note_cut_short()
    outcome:finish(status, "interrupt")
  end)
  local done, result = pcall(subject.run, request, function(status, reason, stop)
    save(status, reason)
    if recording.CUT_SHORT[reason] then
      tell_extent()
    end
    outcome:finish(status, reason, stop)
  end)
  if not done and not is_finished and not (request.may_restart and stops.why_kernel_is_needed(result)) then
    local is_saved, problem = pcall(save, OWN_ERROR, "error", tostring(result))
    if is_saved then
      tell_extent()
    end
    error(is_saved and result or ("%s\ndejavm: %s"):format(result, problem), 0)
  end
  return done and result or error(result, 0)
end
