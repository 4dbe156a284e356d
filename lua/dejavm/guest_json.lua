-- JSON that a guest wrote. dkjson alone takes some malformed text for tables with any keys, and writes the
-- object {"n": 1000000000} as a list of that length.
local json = {}

local MOST_DEPTH = 32

local OBJECT, LIST, NULL = { __jsontype = "object" }, { __jsontype = "array" }, {}

---@param value any
---@return string line with keys in order
function json.encode(value)
  return require("dkjson").encode(value) --[[@as string]]
end

function OBJECT.__tojson(object)
  local members = {}
  for key, value in pairs(object) do
    members[#members + 1] = json.encode(key) .. ":" .. json.encode(value)
  end
  return "{" .. table.concat(members, ",") .. "}"
end

---Drops nulls and what lies too deep, and raises an error at a key that JSON cannot have.
---@param value any
---@param depth integer
---@return any
local function tidied(value, depth)
  if value == NULL then
    return nil
  elseif type(value) ~= "table" then
    return value
  elseif depth == MOST_DEPTH then
    return "..."
  end
  local count, tidy = 0, setmetatable({}, getmetatable(value))
  for key, item in pairs(value) do
    count = count + 1
    assert(getmetatable(value) == LIST and key == count or getmetatable(value) == OBJECT and type(key) == "string")
    tidy[key] = tidied(item, depth + 1)
  end
  return tidy
end

---@param text string
---@return table<string, any>? object
function json.decode_object(text)
  local is_decoded, object = pcall(function()
    local value, after = require("dkjson").decode(text, 1, NULL, OBJECT, LIST)
    return getmetatable(value) == OBJECT and text:find("^[%s\0]*$", after) and tidied(value, 0)
  end)
  return is_decoded and object or nil
end

---@param value any that has been decoded
---@return any
function json.copy(value)
  if type(value) ~= "table" then
    return value
  end
  local copy = setmetatable({}, getmetatable(value))
  for key, item in pairs(value) do
    copy[key] = json.copy(item)
  end
  return copy
end

return json
