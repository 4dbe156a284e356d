-- Searches the text of /proc/kallsyms. Each line has an address of 16 digits, a letter for the type, and a name.
local kernel_symbols = {}

local DIGITS, LONGEST_FUNCTION = 16, 1 << 20

local sorted = {} ---@type table<string, string>

---The kernel's own symbols come in the order of their addresses. Those of its modules follow, at higher addresses but
---in no order.
---@param text string
---@return string
local function in_order(text)
  local tab = text:find("\t[", 1, true)
  if not tab then
    return text
  end
  local start, lines = tab, {}
  while start > 1 and text:byte(start - 1) ~= 10 do
    start = start - 1
  end
  for line in text:gmatch("[^\n]+", start) do
    lines[#lines + 1] = line
  end
  table.sort(lines)
  return text:sub(1, start - 1) .. table.concat(lines, "\n") .. "\n"
end

---@param text string
---@param address integer
---@return dejavm.core.Place
function kernel_symbols.locate(text, address)
  sorted[text] = sorted[text] or in_order(text)
  text = sorted[text]
  -- The line at `low` is not above the address, and every line that starts at `high` or later is.
  local low, high, wanted = 1, #text + 1, ("%016x"):format(address)
  while high - low > 1 do
    local middle = (low + high) // 2
    local start = (text:find("\n", middle - 1, true) or #text) + 1
    if start < high and text:sub(start, start + DIGITS - 1) <= wanted then
      low = start
    else
      high = middle
    end
  end
  local digits, name = text:match("^(%x+) %a (%S+)", low)
  local offset = digits and address - tonumber(digits, 16)
  return offset and math.ult(offset, LONGEST_FUNCTION) and { symbol = name, offset = offset, object = "kernel" }
    or { object = "kernel" }
end

---@param text string
---@param name string
---@return integer? address
function kernel_symbols.find(text, name)
  local at = text:find(" " .. name .. "\n", 1, true) or text:find(" " .. name .. "\t", 1, true)
  return at and at > DIGITS + 2 and tonumber(text:sub(at - DIGITS - 2, at - 3), 16) or nil
end

---@param text string
---@return string[]
function kernel_symbols.names(text)
  local list = {}
  for name in text:gmatch "%x+ %a (%S+)" do
    list[#list + 1] = name
  end
  return list
end

return kernel_symbols
