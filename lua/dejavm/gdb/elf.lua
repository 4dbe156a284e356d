-- The little that is read of ELF structures in a process's memory: System V ABI, chapter 5, and "ELF Handling For
-- Thread-Local Storage".
local elf = { AT_PHDR = 3, AT_PHENT = 4, AT_PHNUM = 5, AT_ENTRY = 9, AT_EXECFN = 31, AT_SYSINFO_EHDR = 33 }

elf.SEGMENT_HEADER_BYTES = 56

local PT_TLS, HEADER_BYTES, SECTION_HEADER_BYTES, MOST_SEGMENTS, MOST_LIBRARIES = 7, 64, 64, 256, 4096
local LINK_PREVIOUS, THREAD_VECTOR, VECTOR_SLOT_BYTES = 32, 8, 16

---@param vector string
---@param wanted integer an AT_ constant
---@return integer?
function elf.auxiliary_value(vector, wanted)
  for at = 1, #vector - 15, 16 do
    local key, value = string.unpack("<i8i8", vector, at)
    if key == wanted then
      return value
    end
  end
end

---@param view dejavm.gdb.View
---@param headers integer
---@param count integer
---@return { address: integer, size: integer, alignment: integer }?
local function find_storage(view, headers, count)
  local bytes = view:read(headers, math.min(count, MOST_SEGMENTS) * elf.SEGMENT_HEADER_BYTES)
  for at = 1, #bytes - elf.SEGMENT_HEADER_BYTES + 1, elf.SEGMENT_HEADER_BYTES do
    local kind, _, _, address, _, _, size, alignment = string.unpack("<I4I4i8i8i8i8i8i8", bytes, at)
    if kind == PT_TLS then
      return { address = address, size = size, alignment = math.max(alignment, 1) }
    end
  end
end

---@param view dejavm.gdb.View
---@param base integer where a shared object starts
---@return string?
local function read_header(view, base)
  local header = view:read(base, HEADER_BYTES)
  return #header == HEADER_BYTES and header:sub(1, 4) == "\127ELF" and header or nil
end

---@param view dejavm.gdb.View
---@param base integer
---@return boolean
local function has_thread_storage(view, base)
  local header = read_header(view, base)
  return header ~= nil
    and find_storage(view, base + string.unpack("<i8", header, 33), (string.unpack("<I2", header, 57))) ~= nil
end

---@param view dejavm.gdb.View
---@param base integer of a file that is mapped whole, and ends with its section headers
---@return integer? size
function elf.file_size(view, base)
  local header = read_header(view, base)
  return header and string.unpack("<i8", header, 41) + string.unpack("<I2", header, 61) * SECTION_HEADER_BYTES
end

---The executable's block lies just below the thread pointer. A library's is in glibc's vector, by its rank among
---the objects that have one.
---@param view dejavm.gdb.View
---@param thread integer
---@param link integer the object's entry in the dynamic linker's list, or 0
---@return integer? address of the thread's block for that object
function elf.thread_storage(view, thread, link)
  local pointer, vector = string.unpack("<i8", view:registers(thread).fs_base), view:auxiliary_vector()
  local own = find_storage(view, elf.auxiliary_value(vector, elf.AT_PHDR) or 0,
    elf.auxiliary_value(vector, elf.AT_PHNUM) or 0)
  local rank, libraries = own and 1 or 0, 0
  while link ~= 0 and (view:read_word(link + LINK_PREVIOUS) or 0) ~= 0 and libraries < MOST_LIBRARIES do
    rank = rank + (has_thread_storage(view, view:read_word(link) or 0) and 1 or 0)
    link, libraries = view:read_word(link + LINK_PREVIOUS), libraries + 1
  end
  if pointer == 0 then
    return nil
  elseif libraries == 0 then
    return own and pointer - own.size - (-own.address - own.size) % own.alignment
  end
  local block = view:read_word((view:read_word(pointer + THREAD_VECTOR) or 0) + rank * VECTOR_SLOT_BYTES)
  return block and block > 0 and block or nil
end

return elf
