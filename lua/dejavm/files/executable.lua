-- Reads what an executable needs in order to start: from an ELF file's program headers, or a #! line.
local executable = {}

---@class dejavm.files.Needs
---@field interpreter? string
---@field argument? string the rest of a #! line
---@field is_script? boolean
---@field libraries string[]
---@field rpath? string
---@field runpath? string

local HEAD_BYTES, HEADER_BYTES, SEGMENT_BYTES, TAG_BYTES, MOST_TEXT_BYTES, MOST_TAGS = 256, 64, 56, 16, 4096, 4096
local ELF_64_START, MACHINE_X86_64 = "^\127ELF\2", 62
local PT_LOAD, PT_DYNAMIC, PT_INTERP = 1, 2, 3
local DT_NULL, DT_NEEDED, DT_STRTAB, DT_RPATH, DT_RUNPATH = 0, 1, 5, 15, 29

---@param file file*
---@param offset integer
---@param size integer
---@return string bytes fewer where the file ends
local function read_at(file, offset, size)
  return file:seek("set", offset) and file:read(size) or ""
end

---@param file file*
---@param offset integer
---@return string
local function text_at(file, offset)
  return read_at(file, offset, MOST_TEXT_BYTES):match "^[^\0]*"
end

---@param file file*
---@param head string
---@return { type: integer, offset: integer, address: integer, size: integer }[]
local function read_segments(file, head)
  local count = string.unpack("<I2", head, 57)
  local bytes, segments = read_at(file, string.unpack("<i8", head, 33), count * SEGMENT_BYTES), {}
  for at = 1, #bytes - SEGMENT_BYTES + 1, SEGMENT_BYTES do
    local type, _, offset, address, _, size = string.unpack("<I4I4i8i8i8i8", bytes, at)
    segments[#segments + 1] = { type = type, offset = offset, address = address, size = size }
  end
  return segments
end

---@param file file*
---@param segment { offset: integer, size: integer }
---@return table<integer, integer[]> values by tag
local function read_tags(file, segment)
  local bytes, tags = read_at(file, segment.offset, math.max(0, math.min(segment.size, MOST_TAGS * TAG_BYTES))), {}
  for at = 1, #bytes - TAG_BYTES + 1, TAG_BYTES do
    local tag, value = string.unpack("<i8i8", bytes, at)
    if tag == DT_NULL then
      break
    end
    tags[tag] = tags[tag] or {}
    table.insert(tags[tag], value)
  end
  return tags
end

---@param segments { type: integer, offset: integer, address: integer, size: integer }[]
---@param address? integer
---@return integer?
local function offset_of(segments, address)
  for _, segment in ipairs(address and segments or {}) do
    if segment.type == PT_LOAD and address >= segment.address and address - segment.address < segment.size then
      return address - segment.address + segment.offset
    end
  end
end

---@param file file*
---@param head string
---@return dejavm.files.Needs
local function read_elf(file, head)
  local segments, needs, tags = read_segments(file, head), {}, {}
  for _, segment in ipairs(segments) do
    if segment.type == PT_INTERP then
      needs.interpreter = text_at(file, segment.offset)
    elseif segment.type == PT_DYNAMIC then
      tags = read_tags(file, segment)
    end
  end
  local strings = offset_of(segments, (tags[DT_STRTAB] or {})[1])
  local function texts(tag)
    local list = {}
    for i, offset in ipairs(strings and tags[tag] or {}) do
      list[i] = text_at(file, strings + offset)
    end
    return list
  end
  needs.libraries, needs.rpath, needs.runpath = texts(DT_NEEDED), texts(DT_RPATH)[1], texts(DT_RUNPATH)[1]
  return needs
end

---@param path string of a regular file
---@return dejavm.files.Needs? needs none unless it is an x86-64 ELF file or a script
function executable.read(path)
  local file <close> = io.open(path, "rb")
  local head = file and file:read(HEAD_BYTES) or ""
  local interpreter, argument = head:match "^#![ \t]*([^ \t\n\0]*)[ \t]*([^\n\0]*)"
  if interpreter then
    return { is_script = true, interpreter = interpreter, argument = argument, libraries = {} }
  elseif #head >= HEADER_BYTES and head:find(ELF_64_START) and string.unpack("<I2", head, 19) == MACHINE_X86_64 then
    return read_elf(file --[[@as file*]], head)
  end
end

return executable
