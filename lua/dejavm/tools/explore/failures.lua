-- What the explorer looks for.
local machine = require "dejavm.sim.machine"

local failures = {}

-- How much of the end of a failing run's output is shown.
failures.OUTPUT_BYTES = 8192

---@class dejavm.explore.Failure
---@field kind "exit"|"crash"|"deadlock"|"hang"|"assertion"|"test"
---@field message string
---@field cause string equal for failures that look alike

---Numbers in a message vary from run to run, except that of a source line.
---@param kind string
---@param message string
---@param cause? string what tells it from others of its kind; by default the message
---@return dejavm.explore.Failure
function failures.make(kind, message, cause)
  local lines = {}
  for line in (cause or message):gmatch "%a:(%d+)" do
    lines[#lines + 1] = line
  end
  cause = (cause or message):match "^[^\n]*":gsub("0x%x+", "N"):gsub("%d+", "N")
  return { kind = kind, message = message, cause = ("%s %s %s"):format(kind, lines[1] or "", cause) }
end

---@param subject dejavm.Machine|dejavm.World
---@return dejavm.explore.Failure? failure for the assertion that failed first
function failures.of_assertions(subject)
  local first
  for _, property in ipairs(subject:properties()) do
    first = property.failed and (not first or property.time_ns < first.time_ns) and property or first
  end
  return first and {
    kind = "assertion", cause = "assertion " .. first.name,
    message = ("%s '%s'%s"):format(first.kind, first.name,
      first.file and (" (%s:%s)"):format(first.file, first.line) or ""),
  }
end

---@param vm dejavm.Machine
---@return string text the end of each of its two streams
function failures.last_output(vm)
  local handle = machine.handle_of(vm)
  return handle:last_output("stdout", failures.OUTPUT_BYTES) .. handle:last_output("stderr", failures.OUTPUT_BYTES)
end

return failures
