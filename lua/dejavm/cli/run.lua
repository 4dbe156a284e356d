-- `dejavm run`: runs a program or a script once, and reports how it ended.
local core = require "dejavm.core"
local node = require "dejavm.api.node"
local Outcome = require "dejavm.cli.outcome"
local settings = require "dejavm.util.settings"
local subject = require "dejavm.launch.subject"

---@param request dejavm.Request
---@return integer status
return function(request)
  subject.configure(request)
  local outcome = Outcome.new(request, settings.seed)
  outcome:listen()
  outcome:follow_runs()
  settings.forgetful = request.program ~= nil
  core.set_timeout(request.timeout, function(status)
    outcome:note_timeout()
    outcome:finish(status, "timeout")
  end)
  return subject.run(request, function(status, reason, stop, vm)
    core.set_timeout(nil)
    return outcome:finish(status, reason, stop, nil, vm and node.handle_of(vm))
  end)
end
