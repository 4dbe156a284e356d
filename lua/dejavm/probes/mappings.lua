-- Lists a process's mappings, with the names that /proc/PID/maps would give them.
local tables = require "dejavm.util.tables"

local mappings = {}

local PAGE_BYTES, STACK_TOP, PT_LOAD, SEGMENT_HEADER_BYTES = 4096, 0x7ffffffff000, 1, 56

---@alias dejavm.probes.Mapping { start: integer, finish: integer, rights: string, offset?: integer, path?: string }

---Names the mapping that holds an address, unless it has a file.
---@param list dejavm.probes.Mapping[]
---@param address? integer
---@param name string
function mappings.label(list, address, name)
  for _, mapping in ipairs(list) do
    if address and mapping.start <= address and address < mapping.finish then
      mapping.path = mapping.path or name
    end
  end
end

---Cuts in two the mapping that has this address inside it.
---@param list dejavm.probes.Mapping[] They have no files yet.
---@param address integer
local function split(list, address)
  for i, mapping in ipairs(list) do
    if mapping.start < address and address < mapping.finish then
      table.insert(list, i + 1, { start = address, finish = mapping.finish, rights = mapping.rights })
      mapping.finish = address
      return
    end
  end
end

---@param program dejavm.core.Executable
---@return { start: integer, finish: integer, offset: integer }[] # the pages that come from its file
local function loaded_parts(program)
  local parts, headers = {}, string.unpack("<i8", program.bytes, 33)
  for i = 0, string.unpack("<I2", program.bytes, 57) - 1 do
    local kind, offset, address, size = string.unpack("<I4xxxxi8i8xxxxxxxxi8", program.bytes,
      headers + i * SEGMENT_HEADER_BYTES + 1)
    parts[#parts + 1] = kind == PT_LOAD and {
      start = (program.bias + address) & -PAGE_BYTES, offset = offset & -PAGE_BYTES,
      finish = (program.bias + address + size + PAGE_BYTES - 1) & -PAGE_BYTES,
    } or nil
  end
  return parts
end

---The VMM merges neighbouring regions and keeps no names, so they are cut where the executable and the heap lie.
---@param handle dejavm.core.Machine a program guest
---@param path string what to call its executable
---@return dejavm.probes.Mapping[]
function mappings.of_program(handle, path)
  local list, heap_start, heap_finish = handle:regions()
  ---@cast list dejavm.probes.Mapping[]
  local parts = loaded_parts(handle:executable())
  for _, part in ipairs(parts) do
    split(list, part.start)
    split(list, part.finish)
  end
  split(list, heap_start & -PAGE_BYTES)
  for _, mapping in ipairs(list) do
    for _, part in ipairs(parts) do
      if part.start <= mapping.start and mapping.start < part.finish then
        mapping.path, mapping.offset = path, part.offset + mapping.start - part.start
      end
    end
  end
  mappings.label(list, heap_finish > heap_start and heap_start or nil, "[heap]")
  mappings.label(list, STACK_TOP - 1, "[stack]")
  return list
end

---@param view dejavm.probes.Process
---@return dejavm.probes.Mapping[]
function mappings.of_process(view)
  if view.is_alone then
    return mappings.of_program(view.handle, view.handle:executable(false).arguments:match "^[^\0]*")
  end
  local list = {}
  for i, mapping in ipairs(view:mappings()) do
    list[i] = tables.merged(mapping)
  end
  mappings.label(list, view.landmarks.stack, "[stack]")
  mappings.label(list, view.landmarks.heap, "[heap]")
  return list
end

return mappings
