-- Between addresses and names, for both kinds of guest. In Linux the kernel's symbols come from its
-- own list, and a process's from the file that its code was read from.
local settings = require "dejavm.settings"

local places = {}

---What a Linux machine's image must remember for this module.
---@param kernel? string as the user gave it
---@param files { path: string, offset: integer, size: integer }[]
---@return string
function places.notes(kernel, files)
  local lines = { ((kernel or ""):gsub("\n", "?")) }
  for _, file in ipairs(files) do
    lines[#lines + 1] = ("%d %d %s"):format(file.offset, file.size, (file.path:gsub("\n", "?")))
  end
  return table.concat(lines, "\n")
end

---Listing them may boot a machine, which is none of the user's business.
---@param handle dejavm.core.Machine
---@return fun(): string, string each address, in hexadecimal, and its name
local function kernel_symbols(handle)
  local kernel = handle:notes():match "^[^\n]+"
  local text = settings.without_command_line(require("dejavm.linux").kernel_symbols, kernel)
  return text:gmatch "(%x+) %a (%S+)"
end

---@param handle dejavm.core.Machine
---@param address integer
---@return table<string, any>
local function in_kernel(handle, address)
  local found = { object = "kernel" }
  for digits, name in kernel_symbols(handle) do
    local start = tonumber(digits, 16)
    if start < 0 and start <= address and address - start < (found.offset or (1 << 20)) then
      found.symbol, found.offset = name, address - start
    end
  end
  return found
end

---@param handle dejavm.core.Machine
---@param address integer
---@return table<string, any>
local function in_process(handle, address)
  local position = handle:find_on_disk(address)
  for start_digits, size_digits, path in (position and handle:notes() or ""):gmatch "\n(%d+) (%d+) ([^\n]*)" do
    local start, size = tonumber(start_digits, 10), tonumber(size_digits, 10)
    if position >= start and position < start + size then
      local found = handle:locate_in_file(start, size, position - start)
      found.object = path
      return found
    end
  end
  return {}
end

---@param handle dejavm.core.Machine
---@param address integer
---@return dejavm.core.Place
function places.locate(handle, address)
  local place = handle:locate(address)
  if handle:identity().boot then
    for key, value in pairs((address < 0 and in_kernel or in_process)(handle, address)) do
      place[key] = value
    end
  end
  return place
end

---@param handle dejavm.core.Machine
---@param wanted string
---@return integer? address
---@return integer? size
function places.symbol(handle, wanted)
  if not handle:identity().boot then
    return handle:symbol(wanted)
  end
  for digits, name in kernel_symbols(handle) do
    if name == wanted then
      return tonumber(digits, 16), 0
    end
  end
end

---@param handle dejavm.core.Machine
---@return string[]
function places.symbol_names(handle)
  if not handle:identity().boot then
    return handle:symbol_names()
  end
  local list = {}
  for _, name in kernel_symbols(handle) do
    list[#list + 1] = name
  end
  return list
end

return places
