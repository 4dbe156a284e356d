-- Converts between bytes and hexadecimal text, which has two digits for each byte.
local hex = {}

local digits_of, byte_of = {}, {}
for code = 0, 255 do
  local byte, digits = string.char(code), ("%02x"):format(code)
  digits_of[byte], byte_of[digits] = digits, byte
end

---@param bytes string
---@return string
function hex.encode(bytes)
  return (bytes:gsub(".", digits_of))
end

---@param digits string
---@return string
function hex.decode(digits)
  return (digits:lower():gsub("%x%x", byte_of))
end

return hex
