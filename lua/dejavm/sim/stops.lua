-- A stop is the table that says why a run stopped. This file completes stops and interprets them.
local names = require "dejavm.util.names"
local validate = require "dejavm.util.validate"

local stops = {}

---@class dejavm.Stop
---@field reason "output"|"time"|"exits"|"instructions"|"boot"|"mark"|"exit"|"crash"|"deadlock"|"interrupt"
---| "event"|"setup"|"failure"|"unflushed"|"power"|"command"|"call"|"syscall"|"read"|"probe"
---@field node? string of a world
---@field time_ns integer
---@field instructions? integer
---@field console? string
---@field status? integer
---@field mark? string
---@field name? string of an event or a property
---@field kind? string of a property
---@field details? any
---@field message? string
---@field signal? integer
---@field signal_name? string
---@field thread? integer
---@field address? integer
---@field rip? integer
---@field symbol? string
---@field file? string
---@field line? integer
---@field call? string how a source was read
---@field syscall? string
---@field arguments? integer[]
---@field path? string
---@field pid? integer
---@field process? string

local DEADLOCK = 137

---@param message string
---@return boolean
local function is_kernel_failure(message)
  return message:match "^kernel panic" ~= nil or message:match "^the guest's" ~= nil
end

---Says what could still run in a Linux machine whose run has ended.
---@param stop dejavm.Stop
---@return "nothing"|"all"|"all but its command" # "all" if the run was ended from outside, or by an assertion
function stops.what_survives(stop)
  if stop.reason == "exit" or stop.message:match "^the command was killed" then
    return "all but its command"
  end
  return (is_kernel_failure(stop.message) or stop.message == "the power was cut") and "nothing" or "all"
end

---Completes a stop from the VMM with the name of the signal, the place in the source and the kernel's console.
---@param handle dejavm.core.Machine
---@param stop dejavm.Stop
---@return dejavm.Stop
function stops.complete(handle, stop)
  if stop.reason == "deadlock" or (stop.reason == "crash" and is_kernel_failure(stop.message)) then
    stop.console = handle:console()
  end
  if stop.reason == "crash" then
    local place = stop.thread and handle:locate(stop.rip) or {}
    stop.symbol, stop.file, stop.line = place.symbol, place.file, place.line
    stop.signal_name = names.signal.name[stop.signal] or ("signal %d"):format(stop.signal)
  end
  return stop
end

-- When a program guest cannot go on as it would in Linux, the message from vmm/guests/program/syscalls.c starts with
-- this text.
local NEEDS_KERNEL = "needs a whole kernel: "

---Raises an error if the program stopped because it needs a kernel. That is a limit of DejaVM and not a result of the
---program, so a script must not see it as a stop.
---@param stop dejavm.Stop
function stops.check_kernel_not_needed(stop)
  if stop.reason == "crash" and stop.message:sub(1, #NEEDS_KERNEL) == NEEDS_KERNEL then
    validate.fail("the program %s; make its machine with linux = true", stop.message)
  end
end

---@param problem any an error, perhaps from another process
---@return string? reason if it is that error: what the program did
function stops.why_kernel_is_needed(problem)
  return tostring(problem):match("the program " .. NEEDS_KERNEL .. "(.-); make its machine")
end

---Returns DejaVM's exit status for a run that ended with this stop, or nil if the run can go on.
---@param stop dejavm.Stop
---@return integer?
function stops.status(stop)
  return stop.reason == "deadlock" and DEADLOCK or stop.status
end

return stops
