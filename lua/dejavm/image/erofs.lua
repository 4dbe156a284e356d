-- Packs a tree as an uncompressed EROFS; the format is in Linux's fs/erofs/erofs_fs.h.
--
-- The first page holds the superblock, and the next ones the inodes, in the order of a walk by sorted
-- names. Then come the contents, each from the start of a page: so a page of the guest's page cache
-- and the disk's page that it came from are one page in the store.
local core = require "dejavm.core"
local host = require "dejavm.util.host"
local validate = require "dejavm.util.validate"

local erofs = {}

---Every file has this time, 2019-12-31 00:00 UTC, which is a day before the guest's clock starts.
erofs.FILE_TIME = 1577750400

local PAGE_BYTES, PAGE_BITS = 4096, 12
local MAGIC, SUPERBLOCK_OFFSET = 0xe0f5e1e2, 1024
local INODE_BYTES, SLOT_BYTES, ENTRY_BYTES = 64, 32, 12
local EXTENDED_AND_PLAIN = 1
local KINDS = {
  file = { type = 1, mode = 0x8000 }, directory = { type = 2, mode = 0x4000 }, link = { type = 7, mode = 0xa000 },
}

---@class dejavm.linux.Inode
---@field node dejavm.linux.Node
---@field path string the first that leads to it
---@field slot integer where it is, and so its number
---@field links integer
---@field entries? table<string, dejavm.linux.Inode>

---@class dejavm.linux.PackedFile
---@field path string in the guest
---@field offset integer on the disk
---@field size integer

---@param size integer
---@return integer
local function page_ceiling(size)
  return (size + PAGE_BYTES - 1) // PAGE_BYTES * PAGE_BYTES
end

---@param root dejavm.linux.Node
---@return dejavm.linux.Inode[]
local function number_inodes(root)
  local inodes, by_node = {}, {}
  local function visit(node, path, parent)
    if by_node[node] then
      by_node[node].links = by_node[node].links + 1
      return by_node[node]
    end
    local inode = { node = node, path = path, slot = (PAGE_BYTES + #inodes * INODE_BYTES) // SLOT_BYTES, links = 1 }
    inodes[#inodes + 1], by_node[node] = inode, inode
    if node.children then
      inode.entries, inode.links = { ["."] = inode, [".."] = parent or inode }, 2
      for _, name in ipairs(validate.sorted_keys(node.children)) do
        inode.entries[name] = visit(node.children[name], host.join(path, name), inode)
        inode.links = inode.links + (node.children[name].children and 1 or 0)
      end
    end
    return inode
  end
  visit(root, "/")
  return inodes
end

---@param entries table<string, dejavm.linux.Inode>
---@param names string[]
---@return string
local function directory_page(entries, names)
  local parts, offset = {}, #names * ENTRY_BYTES
  for i, name in ipairs(names) do
    parts[i] = string.pack("<I8I2Bx", entries[name].slot, offset, KINDS[entries[name].node.kind].type)
    offset = offset + #name
  end
  return table.concat(parts) .. table.concat(names) .. ("\0"):rep(PAGE_BYTES - offset)
end

---@param entries table<string, dejavm.linux.Inode>
---@return string
local function directory_content(entries)
  local pages, names, size = {}, {}, 0
  for _, name in ipairs(validate.sorted_keys(entries)) do
    if size + ENTRY_BYTES + #name > PAGE_BYTES then
      pages[#pages + 1], names, size = directory_page(entries, names), {}, 0
    end
    names[#names + 1], size = name, size + ENTRY_BYTES + #name
  end
  return table.concat(pages) .. directory_page(entries, names)
end

---@param disk dejavm.core.Disk
---@param offset integer
---@param inode dejavm.linux.Inode
---@return integer size
local function write_content(disk, offset, inode)
  local node = inode.node
  local content = inode.entries and directory_content(inode.entries) or node.target or node.content
  if content then
    disk:write(offset, content)
  else
    disk:copy(offset, node.source, node.size)
  end
  if node.first_page then
    disk:write(offset, node.first_page)
  end
  return content and #content or node.size --[[@as integer]]
end

---@param inode dejavm.linux.Inode
---@param offset integer
---@param size integer
---@return string
local function inode_record(inode, offset, size)
  local mode = KINDS[inode.node.kind].mode | inode.node.mode
  return string.pack("<I2xxI2xxI8I4I4I4I4I8I4I4c16", EXTENDED_AND_PLAIN, mode, size, offset // PAGE_BYTES, inode.slot,
    0, 0, erofs.FILE_TIME, 0, inode.links, "")
end

---@param inodes dejavm.linux.Inode[]
---@param size integer
---@return string
local function superblock(inodes, size)
  return ("\0"):rep(SUPERBLOCK_OFFSET)
    .. string.pack("<I4I4I4BxI2I8I8I4I4", MAGIC, 0, 0, PAGE_BITS, inodes[1].slot, #inodes, erofs.FILE_TIME, 0,
      size // PAGE_BYTES)
end

---@param root dejavm.linux.Node
---@return dejavm.core.Disk disk
---@return integer size
---@return dejavm.linux.PackedFile[] files
function erofs.pack(root)
  local disk, inodes, records, files = core.disk(), number_inodes(root), {}, {}
  local offset = PAGE_BYTES + page_ceiling(#inodes * INODE_BYTES)
  for i, inode in ipairs(inodes) do
    local size = write_content(disk, offset, inode)
    records[i] = inode_record(inode, offset, size)
    if inode.node.kind == "file" then
      files[#files + 1] = { path = inode.path, offset = offset, size = size }
    end
    offset = offset + page_ceiling(size)
  end
  disk:write(0, superblock(inodes, offset))
  disk:write(PAGE_BYTES, table.concat(records))
  return disk, offset, files
end

return erofs
