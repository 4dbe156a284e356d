-- `dejavm check`: replays in separate processes and on different cores, compared event by event.
-- It knows nothing of --leak, which it only passes on with the rest of the command line.
local core = require "dejavm.core"
local narrow = require "dejavm.check.narrow"
local Remote = require "dejavm.check.remote"
local report = require "dejavm.cli.report"
local verdict = require "dejavm.check.verdict"

local DEFAULT_RUNS = 3

---@param session dejavm.Session
---@return string[] log
---@return boolean reads_clock
local function record(session)
  local remote <close>, log = Remote.start(session, 1), {}
  while true do
    local line, remark = remote:receive()
    log[#log + 1] = line
    if line:match "^end " then
      remote:wait()
      return log, remark[3]
    end
  end
end

---@param session dejavm.Session
---@param run integer
---@param log string[]
---@return dejavm.Mismatch?
local function compare(session, run, log)
  local remote <close> = Remote.start(session, run)
  local index, line, remark = remote:follow(log, #log)
  if index then
    return { run = run, index = index, a = log[index], b = line, remark = remark }
  end
  remote:wait()
end

---A leak of the wall clock in whole seconds shows only in a run that starts in another second.
---@param second integer
local function wait_until_after(second)
  while os.time() == second do
    core.sleep(0.01)
  end
end

---@param request dejavm.Request
---@return integer status
return function(request)
  local write_report, began = report.open(request.report), core.host_time()
  local session = {
    request = request, spool = core.create_spool(), cores = core.cores(),
    deadline = request.timeout and began + request.timeout / 1e9,
  }
  local log, reads_clock = record(session)
  local seconds, second = core.host_time() - began, os.time()
  local result = { runs = request.runs or DEFAULT_RUNS, log = log, cores = #session.cores, exact = request.exact }
  for run = 2, result.runs do
    if reads_clock and run == result.runs then
      wait_until_after(second)
    end
    local mismatch = compare(session, run, log)
    if mismatch then
      result.differing_run, result.divergence = run, narrow(session, log, mismatch, seconds)
      break
    end
  end
  io.write(verdict.text(result))
  write_report(verdict.report(result))
  return result.divergence and 1 or 0
end
