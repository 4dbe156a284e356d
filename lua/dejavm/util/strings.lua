-- Helpers for strings, which may be long.
local strings = {}

---@param a string
---@param b string
---@return integer # how many bytes at their starts are equal
function strings.common_start(a, b)
  local equal, step = 0, 1 << 16
  while step > 0 do
    while equal + step <= math.min(#a, #b) and a:sub(equal + 1, equal + step) == b:sub(equal + 1, equal + step) do
      equal = equal + step
    end
    step = step // 16
  end
  return equal
end

return strings
