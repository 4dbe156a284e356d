-- Reads the few ELF structures that the server needs, mostly from a process's memory. They are defined in
-- chapter 5 of the System V ABI, in <link.h>, and in "ELF Handling For Thread-Local Storage".
local elf = { AT_PHDR = 3, AT_PHENT = 4, AT_PHNUM = 5, AT_ENTRY = 9, AT_EXECFN = 31, AT_SYSINFO_EHDR = 33 }

elf.SEGMENT_HEADER_BYTES = 56

local PT_DYNAMIC, PT_PHDR, PT_TLS, DT_DEBUG = 2, 6, 7, 21
local HEADER_BYTES, SECTION_HEADER_BYTES, LINK_BYTES, LONGEST_PATH = 64, 64, 32, 4096
local FIRST_LINK, THREAD_VECTOR, VECTOR_SLOT_BYTES = 8, 8, 16
local MOST_SEGMENTS, MOST_DYNAMIC_BYTES, MOST_OBJECTS = 256, 1 << 16, 4096

---@alias dejavm.gdb.Segment { address: integer, size: integer, alignment: integer }
---@alias dejavm.gdb.Object { link: integer, bias: integer, path: string, dynamic: integer }

---@param vector string Pairs of a key and a value, as in the auxiliary vector and the dynamic section.
---@param wanted integer
---@return integer?
function elf.value_of(vector, wanted)
  for at = 1, #vector - 15, 16 do
    local key, value = string.unpack("<i8i8", vector, at)
    if key == wanted then
      return value
    end
  end
end

---@param view dejavm.gdb.View
---@param address integer
---@return string
function elf.read_path(view, address)
  local first = view:read(address, -address % LONGEST_PATH) -- Reading the next page may cost a page fault.
  return (first:find("\0", 1, true) and first or view:read(address, LONGEST_PATH)):match "^[^\0]*"
end

---@param view dejavm.gdb.View
---@param headers integer
---@param count integer
---@return table<integer, dejavm.gdb.Segment> segments The last segment of each type.
local function read_segments(view, headers, count)
  local segments, bytes = {}, view:read(headers, math.min(count, MOST_SEGMENTS) * elf.SEGMENT_HEADER_BYTES)
  for at = 1, #bytes - elf.SEGMENT_HEADER_BYTES + 1, elf.SEGMENT_HEADER_BYTES do
    local kind, _, _, address, _, _, size, alignment = string.unpack("<I4I4i8i8i8i8i8i8", bytes, at)
    segments[kind] = { address = address, size = size, alignment = math.max(alignment, 1) }
  end
  return segments
end

---@param view dejavm.gdb.View
---@return table<integer, dejavm.gdb.Segment>
---@return integer headers The address of the executable's program headers.
local function own_segments(view)
  local vector = view:auxiliary_vector()
  local headers = elf.value_of(vector, elf.AT_PHDR) or 0
  return read_segments(view, headers, elf.value_of(vector, elf.AT_PHNUM) or 0), headers
end

---@param view dejavm.gdb.View
---@param base integer The address at which a shared object starts.
---@return string?
local function read_header(view, base)
  local header = view:read(base, HEADER_BYTES)
  return #header == HEADER_BYTES and header:sub(1, 4) == "\127ELF" and header or nil
end

---@param view dejavm.gdb.View
---@param base integer The address of a file that is mapped whole, and that ends with its section headers.
---@return integer? size
function elf.file_size(view, base)
  local header = read_header(view, base)
  return header and string.unpack("<i8", header, 41) + string.unpack("<I2", header, 61) * SECTION_HEADER_BYTES
end

---@param view dejavm.gdb.View
---@return dejavm.gdb.Object[] objects The dynamic linker's list, which begins with the executable.
---@return integer list The address of the linker's r_debug structure, or 0 until it has made one.
function elf.loaded_objects(view)
  local objects, segments, headers = {}, own_segments(view)
  local dynamic, own = segments[PT_DYNAMIC], segments[PT_PHDR]
  local list = dynamic and own and elf.value_of(
    view:read(headers - own.address + dynamic.address, math.min(dynamic.size, MOST_DYNAMIC_BYTES)), DT_DEBUG) or 0
  local link = view:read_word(list + FIRST_LINK) or 0
  while #objects < MOST_OBJECTS and #view:read(link, LINK_BYTES) == LINK_BYTES do
    local bias, path, section, next_link = string.unpack("<i8i8i8i8", view:read(link, LINK_BYTES))
    objects[#objects + 1] = { link = link, bias = bias, path = elf.read_path(view, path), dynamic = section }
    link = next_link
  end
  return objects, list
end

---@param view dejavm.gdb.View
---@param base integer
---@return boolean
local function has_thread_storage(view, base)
  local header = read_header(view, base)
  return header ~= nil
    and read_segments(view, base + string.unpack("<i8", header, 33), (string.unpack("<I2", header, 57)))[PT_TLS] ~= nil
end

---Finds a thread's block of thread-local variables. The executable's block lies just below the thread pointer. A
---library's is listed in glibc's dynamic thread vector, at the library's rank among the objects that have such a block.
---@param view dejavm.gdb.View
---@param thread integer
---@param link integer The object's entry in the dynamic linker's list, or 0.
---@return integer? address
function elf.thread_storage(view, thread, link)
  local pointer, own = string.unpack("<i8", view:registers(thread).fs_base), own_segments(view)[PT_TLS]
  local objects, rank = elf.loaded_objects(view), own and 1 or 0
  for i = 2, #objects do
    rank = rank + (has_thread_storage(view, objects[i].bias) and 1 or 0)
    if objects[i].link == link then
      local block = view:read_word((view:read_word(pointer + THREAD_VECTOR) or 0) + rank * VECTOR_SLOT_BYTES)
      return block and block > 0 and block or nil
    end
  end
  return pointer ~= 0 and own and pointer - own.size - (-own.address - own.size) % own.alignment or nil
end

return elf
