-- Reads the JSON that the SDKs write inside a guest, which is not always standard. Python writes NaN and Infinity, C++
-- writes nan and inf and leaves control characters in strings, and integers may have any size. We cannot use dkjson,
-- because it reads none of these, takes some malformed text for tables, and writes the object {"n": 1000000000} as a
-- list of that length.
local dkjson = require "dkjson"

local json = {}

local MOST_DEPTH = 32

local OBJECT, LIST = { __jsontype = "object" }, { __jsontype = "array" }

-- For each decoded table, the JSON of the members that Lua cannot give back exactly: nulls and numbers.
local literals = setmetatable({}, { __mode = "k" }) ---@type table<table, table<string|integer, string>>

local CONSTANTS = { ["true"] = true, ["false"] = false }
local NON_FINITE = { nan = 0 / 0, inf = math.huge, infinity = math.huge }

---@param value any
---@return string line with keys in order
function json.encode(value)
  if value ~= value or value == math.huge or value == -math.huge then
    return value ~= value and '"NaN"' or value > 0 and '"Infinity"' or '"-Infinity"'
  end
  return dkjson.encode(value) --[[@as string]]
end

---@param container table that has been decoded
---@return (string|integer)[] keys in order, with those of its nulls
function json.keys(container)
  local keys = {}
  for key in pairs(container) do
    keys[#keys + 1] = key
  end
  for key in pairs(literals[container] or {}) do
    keys[#keys + 1] = container[key] == nil and key or nil
  end
  table.sort(keys)
  return keys
end

---@param container table that has been decoded
---@param key string|integer
---@return string? text of the member, if there is one
function json.member(container, key)
  return (literals[container] or {})[key] or container[key] ~= nil and json.encode(container[key]) or nil
end

---@param container table
---@return string
local function encode_container(container)
  local is_list, members = getmetatable(container) == LIST, {}
  for i, key in ipairs(json.keys(container)) do
    members[i] = (is_list and "" or json.encode(key) .. ":") .. json.member(container, key)
  end
  return (is_list and "[%s]" or "{%s}"):format(table.concat(members, ","))
end

OBJECT.__tojson, LIST.__tojson = encode_container, encode_container

---Each of these functions is given a position in the text, and returns a value and the position after it.
---@param text string
---@param at integer
---@return string
---@return integer
local function read_string(text, at)
  local after = assert(text:match('^"()', at))
  repeat
    local mark, past = text:match('(["\\])()', after)
    after = assert(past) + (mark == "\\" and 1 or 0)
  until mark == '"'
  return assert(dkjson.decode(text:sub(at, after - 1))) --[[@as string]], after
end

---An integer that does not fit in Lua's becomes the string of its digits.
---@param text string
---@param at integer
---@return any
---@return integer
---@return string? literal
local function read_word(text, at)
  local word, after = assert(text:match("^([%w.+-]+)()", at))
  local sign, name = word:lower():match "^(-?)(%a+)$"
  if word == "null" then
    return nil, after, word
  elseif CONSTANTS[word] ~= nil then
    return CONSTANTS[word], after
  elseif NON_FINITE[name] then
    return sign == "-" and -NON_FINITE[name] or NON_FINITE[name], after
  end
  local digits, rest = assert(word:match "^-?(%d+)(.*)$")
  assert(not digits:find "^0." and rest:gsub("^%.%d+", ""):gsub("^[eE][+-]?%d+$", "") == "")
  local number = tonumber(word)
  return rest == "" and math.type(number) == "float" and word or number, after, word
end

---Skips an object or a list that is nested too deeply, so that the rest of the message can still be read.
---@param text string
---@param at integer
---@return string
---@return integer
local function skip_container(text, at)
  local depth = 0
  repeat
    local start, mark = assert(text:match('()(["%[%]{}])', at))
    at = mark == '"' and select(2, read_string(text, start)) or start + 1
    depth = depth + (mark:find "[%[{]" and 1 or mark:find "[%]}]" and -1 or 0)
  until depth == 0
  return "...", at
end

---@param text string
---@param at integer
---@param depth integer
---@return any
---@return integer
---@return string? literal
local function read_value(text, at, depth)
  local start, opening = assert(text:match("^%s*()(.)", at))
  if opening ~= "{" and opening ~= "[" then
    return (opening == '"' and read_string or read_word)(text, start)
  elseif depth == MOST_DEPTH then
    return skip_container(text, start)
  end
  local container, own = setmetatable({}, opening == "{" and OBJECT or LIST), {}
  local closing, count = opening == "{" and "^%s*}()" or "^%s*%]()", 0
  literals[container], at = own, start + 1
  while not text:find(closing, at) do
    at, count = assert(text:match(count > 0 and "^%s*,%s*()" or "^%s*()", at)), count + 1
    local key = count ---@type string|integer
    if opening == "{" then
      key, at = read_string(text, at)
      at = assert(text:match("^%s*:()", at))
    end
    container[key], at, own[key] = read_value(text, at, depth + 1)
  end
  return container, text:match(closing, at)
end

---@param text string
---@return table<string, any>[]? objects all that it holds, one after the other
function json.decode_objects(text)
  local objects, at = {}, 1
  while not text:find("^[%s\0]*$", at) do
    local is_read, object, after = pcall(read_value, text, at, 0)
    if not is_read or getmetatable(object) ~= OBJECT then
      return nil
    end
    objects[#objects + 1], at = object, after
  end
  return objects
end

---@param value any that has been decoded
---@return any
function json.copy(value)
  if type(value) ~= "table" then
    return value
  end
  local copy = setmetatable({}, getmetatable(value))
  literals[copy] = literals[value]
  for key, item in pairs(value) do
    copy[key] = json.copy(item)
  end
  return copy
end

return json
