-- How the explorer gets a word in while a script's test runs a machine or a world: the test is a coroutine, and
-- a run that reaches a chosen time yields.

---@class dejavm.Alarm
---@field hang_ns? integer whatever runs up to this time raises HANG
---@field subject? dejavm.Machine|dejavm.World
---@field thread? thread
---@field due_ns? integer
local alarm = { HANG = "no end in sight" }

---@param subject dejavm.Machine|dejavm.World
---@return integer? time_ns from which its run must yield before it goes on
function alarm.pause_ns(subject)
  return subject == alarm.subject and coroutine.running() == alarm.thread and coroutine.isyieldable() and alarm.due_ns
    or nil
end

return alarm
