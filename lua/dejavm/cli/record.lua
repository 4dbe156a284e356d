-- `dejavm record`. However the run ends, what has been recorded is saved.
local core = require "dejavm.core"
local Outcome = require "dejavm.cli.outcome"
local Recorder = require "dejavm.recording.recorder"
local recording = require "dejavm.recording"
local report = require "dejavm.cli.report"
local settings = require "dejavm.settings"
local subject = require "dejavm.cli.subject"
local validate = require "dejavm.validate"

local OWN_ERROR = 125

---@param request dejavm.Request
local function check_request(request)
  if not request.output then
    validate.fail "record needs -o FILE, the recording to write"
  elseif request.keyframes and request.engine == "kvm" then
    validate.fail "--keyframes counts instructions, which the kvm engine cannot"
  end
  local uses = {}
  for _, file in ipairs {
    { request.program or request.script, "what is to run" }, { request.output, "the recording" },
    { request.trace[1], "the trace" }, { request.report, "the report" },
  } do
    local path = file[1] and (core.real_path(file[1]) or file[1])
    if uses[path] then
      validate.fail("%s cannot be both %s and %s", file[1], uses[path], file[2])
    end
    uses[path or ""] = file[2]
  end
  report.check_writable(request.output, "the recording")
  if request.trace[2] then
    validate.fail "record writes one trace, and --trace was given twice"
  elseif request.trace[1] then
    report.check_writable(request.trace[1], "the trace")
  end
end

---@param request dejavm.Request
---@return integer status
return function(request)
  check_request(request)
  subject.configure(request)
  -- On kvm, code made at run time can take values from the host without our seeing them.
  settings.engine = settings.engine == "auto" and "soft" or settings.engine
  local outcome = Outcome.new(request, settings.seed)
  local take_printed = request.script and require "dejavm.recording.printing"()
  local recorder = Recorder.new {
    keyframes = request.keyframes, is_program = request.program ~= nil, keeps_output = request.trace[1] ~= nil,
    take_printed = take_printed,
  }
  settings.observer = {
    begin = function(handle) recorder:checkpoint(handle) end,
    checkpoint = function(handle)
      recorder:checkpoint(handle)
      outcome:see(handle)
    end,
    next_checkpoint = function(handle) return recorder:next_checkpoint(handle) end,
  }
  local is_finished
  local function save(status, reason, message)
    is_finished = true
    core.set_timeout(nil)
    core.on_interrupt(nil)
    if #recorder.legs == 0 and reason ~= "exit" then
      return
    end
    if recording.CUT_SHORT[reason] then
      recorder:salvage()
    end
    local rec = {
      legs = recorder.legs, status = status, reason = reason, message = message, engine = settings.engine,
      seed = settings.seed, is_script = request.script ~= nil, printed = take_printed and take_printed(),
      command = { request.program or request.script, table.unpack(request.args) },
    }
    recording.save(rec, request.output)
    if request.trace[1] then
      require("dejavm.audit.trace").write(rec, request.trace[1], recorder.last)
    end
    if recording.CUT_SHORT[reason] then
      Outcome.say("%s holds the run up to %s", request.output, recording.show_position(rec.legs[#rec.legs]))
    end
  end
  core.set_timeout(request.timeout, function(status)
    outcome:note_timeout()
    save(status, "timeout")
    outcome:finish(status, "timeout")
  end)
  core.on_interrupt(function(status) save(status, "interrupt") end)
  local done, result = pcall(subject.run, request, function(status, reason, stop)
    save(status, reason)
    outcome:finish(status, reason, stop)
  end)
  if not done and not is_finished then
    local is_saved, problem = pcall(save, OWN_ERROR, "error", tostring(result))
    error(is_saved and result or ("%s\ndejavm: %s"):format(result, problem), 0)
  end
  return done and result or error(result, 0)
end
