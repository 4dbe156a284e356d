-- Runs commands on the host. Their standard error goes to the user, and their standard output to the caller.
local host = require "dejavm.util.host"

local shell = { NOT_FOUND = 127 }

---@param words (string|number)[]
---@return string line for a POSIX shell
function shell.quote(words)
  local quoted = {}
  for i, word in ipairs(words) do
    quoted[i] = host.quote(tostring(word))
  end
  return table.concat(quoted, " ")
end

---@param line string
---@return string? output if it succeeded
---@return integer? status
function shell.try(line)
  io.stdout:flush()
  local pipe = assert(io.popen(line))
  local output = pipe:read "a"
  local done, _, status = pipe:close()
  return done and output or nil, status
end

return shell
