-- Reads and formats sizes and durations. Each is given as a number of bytes or nanoseconds, or as a string with a unit.
local validate = require "dejavm.util.validate"

local units = {}

local LIMIT = 1 << 62

local sizes = { b = 1 }
for power, letter in ipairs { "k", "m", "g", "t" } do
  local bytes = 1 << 10 * power
  sizes[letter], sizes[letter .. "b"], sizes[letter .. "ib"] = bytes, bytes, bytes
end

local SECOND = 1000000000
local durations = {
  ns = 1, us = 1000, ["µs"] = 1000, ["μs"] = 1000, ms = 1000000, s = SECOND, sec = SECOND,
  m = 60 * SECOND, min = 60 * SECOND, h = 3600 * SECOND, d = 86400 * SECOND,
}

---@param scales table<string, integer>
---@param hint string
---@param may_be_negative? boolean
---@return dejavm.Checker
local function quantity(scales, hint, may_be_negative)
  return function(value, name)
    local number, scale = value, 1
    if type(value) == "string" then
      local digits, unit = value:match "^%s*([-+]?[%d.]+)%s*(%S*)%s*$"
      number = digits and tonumber(digits)
      scale = number == 0 and unit == "" and 1 or scales[(unit or ""):lower()]
    end
    if type(number) ~= "number" or not scale or number ~= number then
      validate.fail("%s must be %s, not %s", name, hint, validate.show(value))
    elseif number < 0 and not may_be_negative then
      validate.fail("%s cannot be negative: %s", name, validate.show(value))
    elseif math.abs(number + 0.0) * scale >= LIMIT then
      validate.fail("%s is too large: %s", name, validate.show(value))
    end
    return math.tointeger(number * scale) or math.floor(number * scale + 0.5)
  end
end

local DURATION_HINT = "a duration such as 10ms, 1.5s or 1h"

units.size = quantity(sizes, "a size with a unit, such as 256M or 4G")
units.duration = quantity(durations, DURATION_HINT)
units.signed_duration = quantity(durations, DURATION_HINT, true)

---@param ns number
---@return string
function units.show_duration(ns)
  for _, unit in ipairs { "s", "ms", "µs" } do
    if math.abs(ns) >= durations[unit] then
      return ("%.6g %s"):format(ns / durations[unit], unit)
    end
  end
  return ("%.0f ns"):format(ns)
end

return units
