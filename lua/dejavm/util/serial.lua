-- Turns Lua data into a string and back. A table that is reached twice is written once, so sharing is kept, and a
-- chain of any length needs no deep recursion.
--
-- The string is a list of tables, of which the first is the root. Each is the number of its keys, and then each key
-- and its value. A key or a value is one letter for its type, and then its content in the format below.
local serial = {}

local FORMATS = { i = "<i8", f = "<d", s = "<s8", b = "<B", t = "<I4", x = "<s8" } -- t: a table; x: the caller's own

---@param root table
---@param store? fun(value: table|userdata): string? gives the bytes for an object that is not plain data
---@return string
function serial.encode(root, store)
  local queue, numbers, pieces = { root }, { [root] = 1 }, {}
  local function put(letter, content)
    pieces[#pieces + 1] = letter .. FORMATS[letter]:pack(content)
  end
  local function put_value(value)
    local kind = math.type(value) or type(value)
    if kind == "integer" or kind == "float" or kind == "string" then
      return put(kind:sub(1, 1), value)
    elseif kind == "boolean" then
      return put("b", value and 1 or 0)
    end
    local stored = not numbers[value] and store and store(value)
    if stored then
      return put("x", stored)
    elseif not numbers[value] then
      assert(kind == "table", "only data can be stored")
      queue[#queue + 1] = value
      numbers[value] = #queue
    end
    put("t", numbers[value])
  end
  for _, current in ipairs(queue) do
    local place, count = #pieces + 1, 0
    pieces[place] = ""
    for key, value in pairs(current) do
      put_value(key)
      put_value(value)
      count = count + 1
    end
    pieces[place] = string.pack("<I4", count)
  end
  return table.concat(pieces)
end

---Raises an error for a string that is malformed.
---@param bytes string
---@param restore? fun(stored: string): any the reverse of `store`
---@return table root
function serial.decode(bytes, restore)
  local made, at, highest = { {} }, 1, 1
  local function take()
    local letter = bytes:sub(at, at)
    local content, after = string.unpack(assert(FORMATS[letter], "a value is of no known type"), bytes, at + 1)
    at = after
    if letter == "t" then
      assert(content >= 1 and content <= highest + 1, "a table is out of order")
      made[content], highest = made[content] or {}, math.max(highest, content)
      return made[content]
    elseif letter == "x" then
      return assert(assert(restore)(content), "an object is missing")
    elseif letter == "b" then
      return content ~= 0
    end
    return content
  end
  for _, current in ipairs(made) do
    local count
    count, at = string.unpack("<I4", bytes, at)
    for _ = 1, count do
      local key = take()
      current[key] = take()
    end
  end
  assert(at == #bytes + 1, "there are bytes left over")
  return made[1]
end

return serial
