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

local FIRST_YEAR, LAST_YEAR, DAY_SECONDS = 1971, 2199, 86400
local MONTH_DAYS = { 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 }

---@param text string
---@return integer? seconds since 1970, if the text is a date in UTC, perhaps with a time of day
local function parse_date(text)
  local date, time = text:match "^%s*(%d%d%d%d%-%d%d?%-%d%d?)[T ]?(.-)Z?%s*$"
  time = time == "" and "0:00:00" or time and time:gsub("^%d%d?:%d%d$", "%0:00")
  local numbers = { ("%s %s"):format(date, time):match "^(%d+)-(%d+)-(%d+) (%d%d?):(%d%d):(%d%d)$" }
  for i, digits in ipairs(numbers) do
    numbers[i] = tonumber(digits, 10)
  end
  local year, month, day, hour, minute, second = table.unpack(numbers)
  if not MONTH_DAYS[month] then
    return nil
  end
  local leap_day = year % 4 == 0 and (year % 100 ~= 0 or year % 400 == 0) and 1 or 0
  if day < 1 or day > MONTH_DAYS[month] + (month == 2 and leap_day or 0) or hour > 23
    or math.max(minute, second) > 59 then
    return nil
  end
  local days = (year - 1970) * 365 + (year - 1969) // 4 - (year - 1901) // 100 + (year - 1601) // 400 + day - 1
  for earlier = 1, month - 1 do
    days = days + MONTH_DAYS[earlier] + (earlier == 2 and leap_day or 0)
  end
  return days * DAY_SECONDS + hour * 3600 + minute * 60 + second
end

---Checks a date such as 2026-01-31 or 2026-01-31T12:00, in UTC, or `now`. It gives nanoseconds since 1970.
---@type dejavm.Checker
function units.date(value, name)
  local seconds = value == "now" and os.time() or type(value) == "string" and parse_date(value)
  if not seconds then
    validate.fail("%s must be a date such as 2026-01-31 or 2026-01-31T12:00, or now, not %s", name,
      validate.show(value))
  elseif seconds < parse_date(FIRST_YEAR .. "-01-01") or seconds >= parse_date(LAST_YEAR + 1 .. "-01-01") then
    validate.fail("%s must lie in the years %d to %d, not at %s", name, FIRST_YEAR, LAST_YEAR, value)
  end
  return seconds * 1000000000
end

return units
