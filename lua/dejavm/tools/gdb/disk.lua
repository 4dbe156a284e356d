-- Reads the files that a Linux guest was given. They are in its answers, or in a machine without those on its read-only
-- disk, which is an uncompressed EROFS. That comes from a recording, so nothing on it can be trusted to be well formed.
local answers = require "dejavm.files.answers"

local disk = {}

local PAGE_BYTES, SUPERBLOCK_OFFSET, SLOT_BYTES, INODE_BYTES, ENTRY_BYTES = 4096, 1024, 32, 64, 12
local KINDS = { [0x8] = "file", [0x4] = "directory", [0xa] = "link" }
local MOST_LINKS, MOST_DIRECTORY_BYTES = 40, 64 << 20

---@alias dejavm.gdb.Inode { kind?: string, size: integer, start: integer }

---@param handle dejavm.core.Machine
---@param slot integer
---@return dejavm.gdb.Inode?
local function read_inode(handle, slot)
  local record = handle:read_disk(slot * SLOT_BYTES, INODE_BYTES)
  if #record == INODE_BYTES then
    local mode, size, page = string.unpack("<xxxxI2xxi8I4", record)
    return { kind = KINDS[mode >> 12], size = math.max(size, 0), start = page * PAGE_BYTES }
  end
end

---@param page string
---@param wanted string
---@return integer? slot
local function find_in_page(page, wanted)
  local count = #page == PAGE_BYTES and math.min(string.unpack("<I2", page, 9), PAGE_BYTES) // ENTRY_BYTES or 0
  for i = 1, count do
    local slot, start = string.unpack("<i8I2", page, (i - 1) * ENTRY_BYTES + 1)
    local finish = i < count and string.unpack("<I2", page, i * ENTRY_BYTES + 9) or PAGE_BYTES
    if page:sub(start + 1, finish):match "^[^\0]*" == wanted then
      return slot
    end
  end
end

---@param handle dejavm.core.Machine
---@param directory dejavm.gdb.Inode
---@param name string
---@return dejavm.gdb.Inode?
local function find_child(handle, directory, name)
  local size = directory.kind == "directory" and math.min(directory.size, MOST_DIRECTORY_BYTES) or 0
  for offset = 0, size - 1, PAGE_BYTES do
    local slot = find_in_page(handle:read_disk(directory.start + offset, PAGE_BYTES), name)
    if slot then
      return read_inode(handle, slot)
    end
  end
end

---@param handle dejavm.core.Machine
---@param path string An absolute path in the guest.
---@return dejavm.gdb.File?
function disk.open(handle, path)
  local known = handle:answers()
  if known then
    return answers.open(known, path)
  end
  local superblock = handle:read_disk(SUPERBLOCK_OFFSET, 16)
  local root = #superblock == 16 and read_inode(handle, string.unpack("<I2", superblock, 15)) or nil
  local inode, links = root, 0
  while inode and path:find "[^/]" do
    local name, rest = path:match "^/*([^/]+)(.*)$"
    local child = find_child(handle, inode, name)
    if child and child.kind == "link" and links < MOST_LINKS then
      path, links = handle:read_disk(child.start, math.min(child.size, PAGE_BYTES)) .. rest, links + 1
      inode = path:find "^/" and root or inode
    else
      inode, path = child, rest
    end
  end
  return inode and inode.kind == "file" and {
    size = inode.size,
    read = function(offset, size)
      return handle:read_disk(inode.start + offset, math.max(0, math.min(size, inode.size - offset)))
    end,
  } or nil
end

return disk
