-- Starts a replica, and exchanges lines of text with it through a pair of pipes.
local core = require "dejavm.core"
local json = require "dkjson"
local sources = require "dejavm.checker.sources"
local validate = require "dejavm.util.validate"

local TIMEOUT = 124

---What the replicas of one check share.
---@class dejavm.check.Session
---@field request dejavm.Request
---@field runs integer
---@field spool integer
---@field answers integer The file through which a program's replicas get the same answers about files.
---@field cores integer[]
---@field is_start_steady? boolean The runs are given the same AT_RANDOM.
---@field deadline? number The host time at which --timeout ends the check.

---The events of the first run. For each, `sources` has the values that the script got from Lua and the host before it.
---@class dejavm.Log
---@field [integer] string
---@field sources table<integer, dejavm.Source[]>
---@field status? integer The run's exit status.
---@field ending? string What the verdict says about how the run ended.

---@class dejavm.Remote: dejavm.Follower
---@field process? integer
---@field input file*
---@field output file*
local Remote = {}
Remote.__index = Remote

-- A replica that waits so many seconds sees another second on the host's clock.
Remote.LAG_SECONDS = 1.05

---Whether the engines are the translator and the interpreter. Both count instructions, so their runs can be compared at
---any count, whatever the clock.
---@param request dejavm.Request
---@return boolean
function Remote.compares_translator(request)
  local engines = table.concat(request.engines or {}, ",")
  return engines == "soft,interp" or engines == "interp,soft"
end

---@param session dejavm.check.Session
---@param run integer The number of the run, which decides its host core and its engine.
---@param stop_at? integer The event at which the replica stops and takes orders.
---@param recording? string With this path, it takes no orders, but saves a recording of its run up to that event.
---@return dejavm.Remote
function Remote.start(session, run, stop_at, recording)
  local request = session.request
  local arguments = table.move(request.arguments, 2, #request.arguments, 3, { "dejavm", "--replica" })
  local host_core, is_quiet = session.cores[(run - 1) % #session.cores + 1], run > 1 or stop_at ~= nil
  local process, input, output = core.start_replica(arguments, session.spool, host_core, is_quiet, session.answers)
  local remote = setmetatable({ process = process, input = input, output = output }, Remote)
  remote:send {
    by_count = Remote.compares_translator(request), recording = recording, is_start_steady = session.is_start_steady,
    tests_restores = run == session.runs and not stop_at,
    stop_at = stop_at, engine = request.engines and request.engines[(run - 1) % 2 + 1],
    timeout_ns = session.deadline and math.max(1, math.floor((session.deadline - core.host_time()) * 1e9)),
  }
  return remote
end

---@param message table
function Remote:send(message)
  self.output:write(json.encode(message), "\n")
  self.output:flush()
end

---Reads the next line. What follows a tab in it is a remark, which is not compared between runs.
---@return string line
---@return any[] remark
function Remote:receive()
  local line = self.input:read "l"
  if not line then
    local status = core.end_replica(self.process)
    self.process = nil
    validate.fail(status == TIMEOUT and "timed out (--timeout) before the check was done"
      or "a replay ended unexpectedly, with status %d", status)
  elseif line:match "^trouble " then
    error(json.decode(line, #"trouble ")[1], 0)
  end
  local text, remark = line:match "^([^\t]*)\t?(.*)$"
  return text, remark ~= "" and json.decode(remark) or {}
end

---Reads up to `count` events, and stops at the first that differs from the log.
---@param log dejavm.Log
---@param count integer
---@param twin? dejavm.Remote A second replica to read at the same pace, so that the two run in parallel.
---@return integer? index
---@return string line
---@return dejavm.Source[]? varying The calls that gave the script other values than in the log.
function Remote:follow(log, count, twin)
  local varying = {}
  for index = 1, count do
    for _, remote in ipairs { self, twin } do
      local line, remark = remote:receive()
      sources.add_differing(varying, log.sources[index], remark[1] or nil)
      if line ~= log[index] then
        return index, line, varying
      end
    end
  end
  return nil, ""
end

---@return any ...
function Remote:answer()
  return table.unpack((json.decode((self:receive()))))
end

---@param ... any The name of an order, and its arguments.
---@return any ...
function Remote:ask(...)
  self:send { ... }
  return self:answer()
end

---Waits for a replica that has ended its run, so that its script's files are complete.
function Remote:wait()
  core.end_replica(self.process)
  self.process = nil
end

function Remote:__close()
  if self.process then
    core.end_replica(self.process, true)
  end
  self.input:close()
  self.output:close()
end

return Remote
