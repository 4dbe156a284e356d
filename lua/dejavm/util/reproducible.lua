-- Replaces the parts of Lua's library that vary from one process to the next: the order of `next`
-- and `pairs`, ties in `table.sort`, the seed of `math.random`, and addresses in text.
local core = require "dejavm.core"
local settings = require "dejavm.util.settings"

local raw_next, raw_pairs, raw_sort, raw_tostring = next, pairs, table.sort, tostring
local raw_format, raw_print, raw_randomseed = string.format, print, math.randomseed
local type, rawget, metatable_of, object_number = type, rawget, debug.getmetatable, core.object_number

local ranks = { number = 1, string = 2, boolean = 3 }
local OBJECT = 4

---Defines the order of keys: first numbers, then strings, false, true, and then objects in the order in which they were
---made.
---@param a any
---@param b any
---@return boolean
local function key_precedes(a, b)
  local rank, other = ranks[type(a)] or OBJECT, ranks[type(b)] or OBJECT
  if rank ~= other then
    return rank < other
  elseif rank == OBJECT then
    return object_number(a) < object_number(b)
  elseif rank == ranks.boolean then
    return b and not a
  end
  return a < b
end

---@param map table
---@return any[]
local function ordered_keys(map)
  local keys, count, kind, is_uniform, is_sequence = {}, 0, nil, true, true
  for key in raw_next, map do
    count = count + 1
    keys[count], kind = key, kind or type(key)
    is_uniform, is_sequence = is_uniform and type(key) == kind, is_sequence and key == count
  end
  if not is_sequence then
    raw_sort(keys, not (is_uniform and (kind == "string" or kind == "number")) and key_precedes or nil)
  end
  return keys
end

---@param value any
---@param position integer
---@param name string
local function expect_table(value, position, name)
  if type(value) ~= "table" then
    error(raw_format("bad argument #%d to '%s' (table expected, got %s)", position, name, type(value)), 3)
  end
end

---@param map table
---@param keys any[]
---@param index integer
---@return integer? index of the first key from there that still has a value
local function first_present(map, keys, index)
  for i = index, #keys do
    if rawget(map, keys[i]) ~= nil then
      return i
    end
  end
end

---@param keys any[]
---@param key any
---@return integer
local function index_after(keys, key)
  local low, high = 1, #keys + 1
  while low < high do
    local middle = (low + high) // 2
    if key_precedes(key, keys[middle]) then
      high = middle
    else
      low = middle + 1
    end
  end
  return low
end

-- It holds the keys of each table that `next` is part way through.
local traversals = setmetatable({}, { __mode = "k" })

---@param map table
---@param key any
---@return any, any
local function ordered_next(map, key)
  expect_table(map, 1, "next")
  local found
  if key == nil then
    for candidate in raw_next, map do
      if found == nil or key_precedes(candidate, found) then
        found = candidate
      end
    end
    traversals[map] = nil
  else
    local keys = traversals[map] or ordered_keys(map)
    found = keys[first_present(map, keys, index_after(keys, key))]
    traversals[map] = found ~= nil and keys or nil
  end
  if found == nil then
    return nil
  end
  return found, rawget(map, found)
end

---@param map any
---@return function, any, any
local function ordered_pairs(map)
  local metatable = metatable_of(map)
  if metatable and rawget(metatable, "__pairs") then
    local step, state, first = metatable.__pairs(map)
    return step, state, first
  end
  expect_table(map, 1, "pairs")
  local keys, index = ordered_keys(map), 0
  return function(subject, key)
    if index < 0 or not rawequal(subject, map) or not rawequal(key, keys[index]) then
      return ordered_next(subject, key) -- not called as a `for` loop would
    end
    index = first_present(map, keys, index + 1) or #keys + 1
    if index > #keys then
      keys, index = {}, -1
      return nil
    end
    return keys[index], rawget(map, keys[index])
  end, map, nil
end

---@param a any
---@param b any
---@return boolean
local function less(a, b)
  return a < b
end

---Sorts with a merge sort, so that equal items keep their order.
---@param list any[]
---@param precedes? fun(a: any, b: any): boolean
local function stable_sort(list, precedes)
  expect_table(list, 1, "sort")
  precedes = precedes or less
  local count, width = #list, 1
  local from, to = table.move(list, 1, count, 1, {}), {}
  while width < count do
    for start = 1, count, 2 * width do
      local left, right = start, math.min(start + width, count + 1)
      local left_end, right_end = right, math.min(right + width, count + 1)
      for i = start, right_end - 1 do
        if left == left_end or (right < right_end and precedes(from[right], from[left])) then
          to[i], right = from[right], right + 1
        else
          to[i], left = from[left], left + 1
        end
      end
    end
    from, to, width = to, from, width * 2
  end
  table.move(from, 1, count, 1, list)
end

local shown, shown_count = setmetatable({}, { __mode = "k" }), 0
local open_leaks = {} ---@type table<string, boolean>

---Returns a substitute for an object's address. Objects are numbered in the order in which they are first shown.
---@param value any
---@return string
local function address_of(value)
  if open_leaks.address then
    return raw_format("%p", value)
  elseif not shown[value] then
    shown_count = shown_count + 1
    shown[value] = raw_format("0x%08x", shown_count)
  end
  return shown[value]
end

---@param value any
---@return string
local function steady_tostring(value)
  local metatable = metatable_of(value) or {}
  if value == nil or ranks[type(value)] or (rawget(metatable, "__tostring") and not io.type(value)) then
    return raw_tostring(value)
  end
  return (raw_tostring(value):gsub("0x%x+(%)?)$", address_of(value) .. "%1"))
end

---@param ... any
local function steady_print(...)
  local values = table.pack(...)
  for i = 1, values.n do
    values[i] = steady_tostring(values[i])
  end
  raw_print(table.unpack(values, 1, values.n))
end

---@param ... any
---@return boolean
local function has_object(...)
  for i = 1, select("#", ...) do
    if not ranks[type((select(i, ...)))] then
      return true
    end
  end
  return false
end

---@param format string
---@param ... any
---@return string
local function steady_format(format, ...)
  local values, index = table.pack(...), 0
  if type(format) == "string" and (has_object(...) or format:find "%%[-%d]*p") then
    format = format:gsub("%%([-+ #%d.]*)(.)", function(flags, conversion)
      index = index + (conversion == "%" and 0 or 1)
      if conversion == "s" and index <= values.n then
        values[index] = steady_tostring(values[index])
      elseif conversion == "p" and raw_format("%p", values[index]) ~= "(null)" then
        values[index] = address_of(values[index])
        return "%" .. flags .. "s"
      end
    end)
  end
  local done, text = pcall(raw_format, format, table.unpack(values, 1, values.n))
  return done and text or error(text:gsub("'%?'", "'format'"), 2)
end

---@param ... integer
---@return any ... the two parts of the seed
local function steady_randomseed(...)
  if select("#", ...) == 0 and not open_leaks["math-random"] then
    return raw_randomseed(settings.seed)
  end
  return raw_randomseed(...)
end

for library, replacements in raw_next, {
  [_G] = { next = ordered_next, pairs = ordered_pairs, tostring = steady_tostring, print = steady_print },
  [table] = { sort = stable_sort },
  [string] = { format = steady_format },
  [math] = { randomseed = steady_randomseed },
} do
  for name, replacement in raw_next, replacements do
    library[name] = replacement
  end
end

-- The modules that stand between a caller and Lua's own functions.
local wrappers = { ["=dejavm.util.reproducible"] = true, ["=dejavm.checker.sources"] = true }

---@return boolean
local function is_called_by_script()
  for level = 2, math.maxinteger do
    local frame = debug.getinfo(level, "S")
    if not (frame and wrappers[frame.source]) then
      return frame ~= nil and frame.source:sub(1, 1) == "@"
    end
  end
  return false
end

---Gives the script stock Lua's `pairs` and `next`. DejaVM's own modules rely on the fixed order, so they keep it.
local function give_script_raw_order()
  rawset(_G, "pairs", function(map) return (is_called_by_script() and raw_pairs or ordered_pairs)(map) end)
  rawset(_G, "next", function(map, key) return (is_called_by_script() and raw_next or ordered_next)(map, key) end)
end

---Seeds math.random, and gives the script stock Lua wherever a leak is open.
---@param leaks string[]
local function start(leaks)
  for _, name in ipairs(leaks) do
    open_leaks[name] = true
  end
  steady_randomseed()
  if open_leaks.pairs then
    give_script_raw_order()
  end
end

return { raw_next = raw_next, is_called_by_script = is_called_by_script, start = start }
