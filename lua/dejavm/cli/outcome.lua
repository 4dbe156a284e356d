-- Describes the end of a run for `run`, `record` and `replay`, on standard error and in the report.
local core = require "dejavm.core"
local LastWorld = require "dejavm.sim.last_world"
local observers = require "dejavm.sim.observers"
local report = require "dejavm.util.report"
local units = require "dejavm.util.units"

---@class dejavm.Outcome
---@field request dejavm.Request
---@field write fun(content: table)
---@field last table<string, any> what the report says of the machine that ran last
---@field properties? fun(): table[]
---@field last_world dejavm.LastWorld
---@field world? dejavm.WorldEnd as a recording has it
local Outcome = {}
Outcome.__index = Outcome

---@param format string
---@param ... any
function Outcome.say(format, ...)
  core.release_output()
  io.stdout:flush()
  io.stderr:write("dejavm: ", format:format(...), "\n")
end

local say = Outcome.say

---@param request dejavm.Request
---@param seed integer
---@return dejavm.Outcome
function Outcome.new(request, seed)
  return setmetatable({
    request = request, write = report.open(request.report), last = { seed = seed }, last_world = LastWorld.new(),
  }, Outcome)
end

---From now on, prints each failed assertion when it happens.
function Outcome:listen()
  self.properties = require "dejavm.launch.assertions"(function(format, ...)
    core.tell("dejavm: " .. format:format(...) .. "\n")
  end)
end

---@param handle dejavm.core.Machine a single machine that has run
---@param offset_ns? integer the time of the whole run minus that of the machine, which may have been restarted
function Outcome:see(handle, offset_ns)
  local last = self.last
  if self.request.report then
    local time_ns, _, instructions = handle:clock()
    last.engine, last.time_ns, last.instructions = handle:identity().engine, time_ns + (offset_ns or 0), instructions
    last.state, last.memory, last.registers = handle:hashes()
  end
end

---From now on, takes note of the machine or the world that ran last, if there is to be a report.
function Outcome:follow_runs()
  if self.request.report then
    self.last_world:observe()
    observers.add {
      checkpoint = function(handle, world, offset_ns)
        if not world then
          self:see(handle, offset_ns)
        end
      end,
    }
  end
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

---@param status integer
---@param reason string
---@param stop? dejavm.Stop
---@param more? table<string, any> for the report
function Outcome:finish(status, reason, stop, more)
  if stop then
    explain(stop)
  end
  if self.request.report then
    local null, last, content = report.or_null, self.world or self.last_world:get() or self.last, more or {}
    content.engine, content.seed = null(self.last.engine), self.last.seed
    content.status, content.reason = status, reason
    content.instructions, content.time_ns = null(last.instructions), null(last.time_ns)
    content.crash = null(describe_crash(stop))
    content.properties = null(self.properties and self.properties())
    content.hash = { state = null(last.state), memory = null(last.memory), registers = null(last.registers) }
    self.write(content)
  end
end

---Forgets the machine's time and hashes after a time-out or a signal. The machine may have been stopped between two
---positions, so they are not known.
function Outcome:note_cut_short()
  self.last_world:see(nil)
  self.last = { seed = self.last.seed, engine = self.last.engine }
end

function Outcome:note_timeout()
  say("timed out after %s of host time (--timeout)", units.show_duration(self.request.timeout))
  self:note_cut_short()
end

return Outcome
