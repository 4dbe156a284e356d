-- `dejavm record`. However the run ends, what has been recorded is saved.
local core = require "dejavm.core"
local files = require "dejavm.util.files"
local leaks = require "dejavm.image.leaks"
local node = require "dejavm.api.node"
local observers = require "dejavm.sim.observers"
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

---@param handle dejavm.core.Machine
local function refuse_spoiled_snapshots(handle)
  if leaks.spoil_snapshots(handle:identity().leaks) then
    validate.fail "a recording is made of snapshots, which an open leak spoils; use `dejavm check` on it"
  end
end

---@param request dejavm.Request
---@return integer status
return function(request)
  check_request(request)
  subject.configure(request)
  local outcome = Outcome.new(request, settings.seed)
  outcome:listen()
  outcome:follow_runs()
  observers.add { begin = refuse_spoiled_snapshots }
  local take_printed = request.script and require("dejavm.recording.printing").start()
  local recorder = Recorder.start {
    keyframes = request.keyframes, is_program = request.program ~= nil, keeps_output = request.trace[1] ~= nil,
    take_printed = take_printed,
  }
  local is_finished
  local function save(status, reason, message)
    is_finished = true
    core.set_timeout(nil)
    core.on_interrupt(nil)
    if #recorder.intervals == 0 and reason ~= "exit" then
      return
    end
    local rec = recorder:finish({
      status = status, reason = reason, message = message, is_script = request.script ~= nil,
      command = { request.program or request.script, table.unpack(request.args) },
    }, reason == "interrupt" or reason == "timeout")
    recording.save(rec, request.output)
    if request.trace[1] then
      require("dejavm.tools.audit.trace").write(rec, request.trace[1], recorder.last)
    end
  end
  -- This is called only after the recording has been saved, because a write to standard error may block.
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
  local done, result = pcall(subject.run, request, function(status, reason, stop, vm)
    save(status, reason)
    if recording.CUT_SHORT[reason] then
      tell_extent()
    end
    return outcome:finish(status, reason, stop, nil, vm and node.handle_of(vm))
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
