-- How the explorer gets a word in while a script's test runs a machine or a world: the test is a coroutine, and
-- a run that reaches a chosen time yields, as does one that hangs.

---@class dejavm.Alarm
---@field hang_ns? integer whatever runs up to this time hangs
---@field has_hung? boolean
---@field subject? dejavm.Machine|dejavm.World
---@field thread? thread
---@field due_ns? integer
local alarm = {}

---@return boolean
local function can_yield()
  return coroutine.running() == alarm.thread and coroutine.isyieldable()
end

---@param subject dejavm.Machine|dejavm.World
---@return integer? time_ns from which its run must yield before it goes on
function alarm.pause_ns(subject)
  return subject == alarm.subject and can_yield() and alarm.due_ns or nil
end

---Ends the test if a run has reached `hang_ns`. A test could catch an error, so this yields if it can, and is not
---resumed.
---@param time_ns integer
function alarm.check_hang(time_ns)
  if alarm.hang_ns and time_ns >= alarm.hang_ns then
    alarm.has_hung = true
    if can_yield() then
      coroutine.yield()
    end
    error("no end in sight", 0)
  end
end

return alarm
