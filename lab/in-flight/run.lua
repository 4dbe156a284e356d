-- Runs until the guest has asked for a file, and branches before the answer comes.
local vm = require("dejavm").machine { program = arg[1], linux = true }
vm:run { boot = true }
local idle = vm:snapshot()
repeat
  vm:run { time = "10us" }
  local now <close> = vm:snapshot()
until table.concat(idle:diff(now).fields, " "):find "fs.deadline_ns"
local branch = vm:snapshot():branch()
print("straight: " .. vm:run { time = "10s" }.reason)
print("restored: " .. branch:run { time = "10s" }.reason)
