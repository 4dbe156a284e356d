-- Appends the checksum of docs/formats.md to each file named.
local core = require "dejavm.core"

---@param bytes string
---@return string hash as it lies in a file
local function hash(bytes)
  local digits = core.hash(bytes)
  return string.pack("<i8i8", tonumber(digits:sub(17), 16), tonumber(digits:sub(1, 16), 16))
end

for _, path in ipairs(arg) do
  local file <close> = assert(io.open(path, "r+b"))
  local checksum = ("\0"):rep(16)
  for piece in file:lines(1 << 20) do
    checksum = hash(checksum .. hash(piece))
  end
  assert(file:write(checksum))
end
