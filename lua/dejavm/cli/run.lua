-- `dejavm run`.
local core = require "dejavm.core"
local report = require "dejavm.cli.report"
local settings = require "dejavm.settings"
local subject = require "dejavm.cli.subject"
local units = require "dejavm.units"

local TIMEOUT, DEADLOCK = 124, 137

---@param format string
---@param ... any
local function say(format, ...)
  io.stdout:flush()
  io.stderr:write("dejavm: ", format:format(...), "\n")
end

---@param stop dejavm.Stop
local function explain(stop)
  if stop.reason == "deadlock" then
    say("deadlock: %s", stop.message)
  elseif stop.reason == "crash" and not stop.thread then
    say("the guest ended with %s: %s", stop.signal_name, stop.message)
  elseif stop.reason == "crash" then
    say("the guest crashed with %s at 0x%x%s, thread %d: %s", stop.signal_name, stop.rip, report.place(stop),
      stop.thread, stop.message)
  end
  if stop.console then
    say("the end of the kernel's console:\n%s", stop.console)
  end
end

---@param stop? dejavm.Stop
---@return table?
local function describe_crash(stop)
  return stop and stop.signal and {
    signal = stop.signal, message = stop.message, rip = report.hex(stop.rip),
    address = report.or_null(report.hex(stop.address)), symbol = report.or_null(stop.symbol),
    file = report.or_null(stop.file), line = report.or_null(stop.line),
  }
end

---Keeps what a report says of the machine that ran last.
---@return table<string, any>
local function watch_machines()
  local last = {}
  settings.observer = {
    call = function() end,
    checkpoint = function(handle)
      last.engine, last.time_ns = handle:identity().engine, handle:clock()
      last.instructions = select(3, handle:clock())
      last.state, last.memory, last.registers = handle:hashes()
    end,
  }
  return last
end

---@param request dejavm.Request
---@return integer status
return function(request)
  subject.configure(request)
  local write_report, last = report.open(request.report), request.report and watch_machines()
  local function finish(status, reason, stop)
    core.set_timeout(nil)
    if last then
      local null, known = report.or_null, reason == "timeout" and {} or last
      write_report {
        engine = null(last.engine), seed = settings.seed, status = status, reason = reason,
        instructions = null(known.instructions), time_ns = null(known.time_ns), crash = null(describe_crash(stop)),
        hash = { state = null(known.state), memory = null(known.memory), registers = null(known.registers) },
      }
    end
  end
  core.set_timeout(request.timeout, function()
    say("timed out after %s of host time (--timeout)", units.show_duration(request.timeout))
    finish(TIMEOUT, "timeout")
  end)
  if request.script then
    subject.run_script(request, function(status) finish(status, "exit") end)
    return 0
  end
  settings.forgetful = true
  local stop = subject.run_program(request, true)
  local status = stop.status or DEADLOCK
  explain(stop)
  finish(status, stop.reason, stop)
  return status
end
