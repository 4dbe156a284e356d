-- Checks what a user passes in. A checker takes a value and the name to call it by, and returns the
-- value in the form that the code wants, or raises an error that names the cause.
local core = require "dejavm.core"
local raw_next = require("dejavm.util.reproducible").raw_next

local validate = {}

---@alias dejavm.Checker fun(value: any, name: string): any

---Raises an error at the line of the user's script.
---@param format string
---@param ... any
---@return any # never, but the call may stand where a value is needed
function validate.fail(format, ...)
  return core.raise(format:format(...))
end
local fail = validate.fail

---@param value any
---@return string
function validate.show(value)
  if type(value) == "string" then
    return ("'%s'"):format(value)
  end
  return type(value) == "table" and "a table" or tostring(value)
end
local show = validate.show

---@param a string
---@param b string
---@return number
local function edit_distance(a, b)
  local before, above = {}, {}
  for j = 0, #b do
    above[j] = j
  end
  for i = 1, #a do
    local row = { [0] = i }
    for j = 1, #b do
      local change = a:byte(i) == b:byte(j) and 0 or 1
      row[j] = math.min(above[j] + 1, row[j - 1] + 1, above[j - 1] + change)
      if i > 1 and j > 1 and a:byte(i) == b:byte(j - 1) and a:byte(i - 1) == b:byte(j) then
        row[j] = math.min(row[j], before[j - 2] + 1)
      end
    end
    before, above = above, row
  end
  return above[#b]
end

local SHORTLIST = 200

---Computing the edit distance to each of a kernel's symbols would be too slow. So this first picks the names that share
---the most pairs of letters with the word, relative to their lengths.
---@param word string
---@param names string[]
---@return string[]
local function shortlist(word, names)
  local letter_pairs, by_likeness, list = {}, {}, {}
  for at = 1, math.max(1, #word - 1) do
    letter_pairs[at] = word:sub(at, at + 1)
  end
  for _, name in ipairs(names) do
    local lower, shared = name:lower(), 0
    for i = 1, #letter_pairs do
      shared = shared + (lower:find(letter_pairs[i], 1, true) and 1 or 0)
    end
    local likeness = 100 * shared // (#word + #lower + 1)
    by_likeness[likeness] = by_likeness[likeness] or {}
    table.insert(by_likeness[likeness], name)
  end
  for likeness = 100, 0, -1 do
    local alike = by_likeness[likeness] or {}
    table.move(alike, 1, math.min(#alike, SHORTLIST - #list), #list + 1, list)
  end
  return list
end

---Returns the name that is most like `word`. A name that contains the word, or is contained in it, counts as very
---close.
---@param word string
---@param names string[]
---@return string?
function validate.nearest(word, names)
  word = word:lower():sub(1, 64)
  local best, least = nil, math.huge
  for _, name in ipairs(shortlist(word, names)) do
    local lower = name:lower()
    if #lower - #word < least or lower:find(word, 1, true) then
      local distance = edit_distance(word, lower)
      if math.min(#word, #lower) >= 3 and (lower:find(word, 1, true) or word:find(lower, 1, true)) then
        distance = math.min(distance, 1 + distance / 100)
      end
      if distance < least or (distance == least and name < best) then
        best, least = name, distance
      end
    end
  end
  return best
end

---@param map table<string, any>
---@return string[]
function validate.sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

---@param what string
---@param word any
---@param names string[]
---@return any # never
function validate.unknown(what, word, names)
  local choices = #names <= 12 and (" (valid: %s)"):format(table.concat(names, ", ")) or ""
  return fail("unknown %s %s; did you mean '%s'?%s", what, show(word), validate.nearest(tostring(word), names), choices)
end

---@param lua_type string
---@return dejavm.Checker
local function of_type(lua_type)
  return function(value, name)
    if type(value) ~= lua_type then
      fail("%s must be a %s, not %s", name, lua_type, show(value))
    end
    return value
  end
end

validate.boolean, validate.bytes, validate.table = of_type "boolean", of_type "string", of_type "table"
validate.callable = of_type "function"

---@type dejavm.Checker
function validate.filled(value, name)
  return validate.bytes(value, name) ~= "" and value or fail("%s cannot be empty", name)
end

---Checks for a string that can be passed to C, which means that it has no NUL. A number is accepted too.
---@type dejavm.Checker
function validate.text(value, name)
  value = type(value) == "number" and tostring(value) or validate.bytes(value, name)
  if value:find("\0", 1, true) then
    fail("%s must not hold a NUL byte", name)
  end
  return value
end

---@param least? integer
---@param most? integer
---@return dejavm.Checker
function validate.integer(least, most)
  return function(value, name)
    local integer = type(value) == "number" and math.tointeger(value)
    if not integer then
      fail("%s must be a whole number, not %s", name, show(value))
    elseif most and (integer < least or integer > most) then
      fail("%s must be from %d to %d, not %d", name, least, most, integer)
    elseif least and integer < least then
      fail("%s must be at least %d, not %d", name, least, integer)
    end
    return integer
  end
end

---@param what string
---@param names string[]
---@return dejavm.Checker
function validate.one_of(what, names)
  return function(value)
    for _, name in ipairs(names) do
      if name == value then
        return value
      end
    end
    validate.unknown(what, value, names)
  end
end

---@param check dejavm.Checker
---@return dejavm.Checker
function validate.list(check)
  return function(value, name)
    local list, count = {}, 0
    for _ in pairs(validate.table(value, name)) do
      count = count + 1
    end
    for i = 1, count do
      if value[i] == nil then
        fail("%s must be a list, with no keys and no gaps%s", name,
          value.kind and "; a list of one is { { kind = ... } }" or "")
      end
      list[i] = check(value[i], ("%s[%d]"):format(name, i))
    end
    return list
  end
end

---@param options table
---@param checkers table<string, dejavm.Checker>
---@param checked table gets the values
local function check_known(options, checkers, checked)
  for key, value in raw_next, options do
    checked[key] = checkers[key](value, key)
  end
end

---Checks a table of options, which may be nil, and returns a copy.
---@param options any
---@param checkers table<string, dejavm.Checker>
---@param name string
---@return table<string, any>
function validate.options(options, checkers, name)
  local checked = {}
  if options == nil or (type(options) == "table" and pcall(check_known, options, checkers, checked)) then
    return checked
  end
  -- Sorting the keys is slow, and needed only so that the same mistake is always the one reported.
  for key, value in pairs(validate.table(options, "the argument of " .. name)) do
    if options == package.loaded.dejavm then
      fail("%s is called with a dot, not a colon", name)
    elseif not checkers[key] then
      validate.unknown(("key in %s:"):format(name), key, validate.sorted_keys(checkers))
    end
    checked[key] = checkers[key](value, key)
  end
  return checked
end

return validate
