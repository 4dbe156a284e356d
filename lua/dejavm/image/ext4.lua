-- Makes an empty ext4; the format is in Linux's Documentation/filesystems/ext4. Its bytes are part of a world's
-- hash, so they depend on the size alone. Those of mke2fs also depend on its version, its environment and
-- the host's file system.
--
-- The disk is cut into groups of blocks. The blocks in use are at the start of each group, in this order: a copy
-- of the superblock and the group descriptors, in some groups; the bitmaps and inode tables of 16 groups, in the
-- first of them; the two directories, in group 0; and the journal, in one group. Empty inode tables and the
-- journal's log are zeros, and take no room in the store.
local core = require "dejavm.core"

local ext4 = {}

local BLOCK_BYTES, INODE_BYTES, DESCRIPTOR_BYTES = 4096, 256, 32
local GROUP_BLOCKS, FLEX_BITS, BLOCKS_PER_INODE = 8 * BLOCK_BYTES, 4, 4
local FLEX_GROUPS, INODES_PER_BLOCK = 1 << FLEX_BITS, BLOCK_BYTES // INODE_BYTES
local ROOT_INODE, JOURNAL_INODE, LOST_INODE, LOST_BLOCKS = 2, 8, 11, 4
local TIME = 1577836800 -- 2020-01-01, when a world starts
local IDENTITY = "\xde\x7a\0\0\0\0\x40\0\x80\0\0\0\0\0\0\1"

-- With metadata_csum, Linux refuses a torn superblock before it replays the journal, and a node has no e2fsck.
local COMPATIBLE = 0x2c -- has_journal, ext_attr, dir_index
local INCOMPATIBLE = 0x242 -- filetype, extent, flex_bg
local READ_ONLY_COMPATIBLE = 0x6b -- sparse_super, large_file, huge_file, dir_nlink, extra_isize

---@class dejavm.world.Ext4Group
---@field first integer its first block
---@field blocks integer
---@field used integer how many blocks are in use
---@field block_bitmap? integer
---@field inode_bitmap? integer
---@field inode_table? integer

---@class dejavm.world.Ext4Layout
---@field blocks integer
---@field groups dejavm.world.Ext4Group[] from group 0
---@field group_inodes integer
---@field directories integer the block of the root, which those of lost+found follow
---@field journal integer its first block
---@field journal_blocks integer

---@param dividend integer
---@param divisor integer
---@return integer
local function divide_up(dividend, divisor)
  return (dividend + divisor - 1) // divisor
end

---@param number integer of a group
---@return boolean # true for 0, 1 and the powers of 3, 5 and 7
local function has_superblock(number)
  for base = 3, 7, 2 do
    local power = 1
    while power < number do
      power = power * base
    end
    if power == number then
      return true
    end
  end
  return number == 0
end

---@param group dejavm.world.Ext4Group
---@param count integer
---@return integer first block
local function allocate(group, count)
  group.used = group.used + count
  return group.first + group.used - count
end

---@param blocks integer
---@return dejavm.world.Ext4Layout
local function lay_out(blocks)
  local count, groups = divide_up(blocks, GROUP_BLOCKS), {}
  local table_blocks = divide_up(blocks, BLOCKS_PER_INODE * count * INODES_PER_BLOCK)
  local header_blocks = 1 + divide_up(count * DESCRIPTOR_BYTES, BLOCK_BYTES)
  if blocks - (count - 1) * GROUP_BLOCKS < header_blocks + table_blocks + 50 then -- The last group would be too small.
    return lay_out((count - 1) * GROUP_BLOCKS)
  end
  for number = 0, count - 1 do
    local first, used = number * GROUP_BLOCKS, has_superblock(number) and header_blocks or 0
    groups[number + 1] = { first = first, blocks = math.min(GROUP_BLOCKS, blocks - first), used = used }
  end
  for _, part in ipairs { "block_bitmap", "inode_bitmap", "inode_table" } do
    for i, group in ipairs(groups) do
      group[part] = allocate(groups[i - (i - 1) % FLEX_GROUPS], part == "inode_table" and table_blocks or 1)
    end
  end
  local journal_blocks = blocks < 1 << 15 and 1024 or blocks < 1 << 18 and 4096 or blocks < 1 << 19 and 8192 or 16384
  return {
    blocks = blocks, groups = groups, group_inodes = table_blocks * INODES_PER_BLOCK,
    directories = allocate(groups[1], 1 + LOST_BLOCKS),
    journal = allocate(groups[count > 2 and count // 2 + 1 or 1], journal_blocks), journal_blocks = journal_blocks,
  }
end

---@param size integer
---@param fields table<integer, string> by their offsets
---@return string bytes with zeros between the fields
local function structure(size, fields)
  local bytes = ("\0"):rep(size)
  for offset, field in pairs(fields) do
    bytes = bytes:sub(1, offset) .. field .. bytes:sub(offset + #field + 1)
  end
  return bytes
end

---@param used integer
---@param count integer of blocks or inodes; the bits after them are set too
---@return string
local function bitmap(used, count)
  local start = ("\xff"):rep(used // 8) .. string.char((1 << used % 8) - 1)
  return structure(count // 8, { [0] = start }) .. ("\xff"):rep(BLOCK_BYTES - count // 8)
end

---@param first integer
---@param blocks integer
---@return string tree of one extent
local function extent_tree(first, blocks)
  return string.pack("<I2I2I2I2I4 I4I2I2I4", 0xf30a, 1, 4, 0, 0, 0, blocks, 0, first)
end

---@param mode string in octal
---@param links integer
---@param first integer
---@param blocks integer
---@return string
local function inode(mode, links, first, blocks)
  local uses_extents, sectors = 0x80000, blocks * BLOCK_BYTES // 512
  return structure(INODE_BYTES, {
    [0x00] = string.pack("<I2xxI4I4I4I4", tonumber(mode, 8), blocks * BLOCK_BYTES, TIME, TIME, TIME),
    [0x1a] = string.pack("<I2I4I4", links, sectors, uses_extents),
    [0x28] = extent_tree(first, blocks),
    [0x80] = string.pack("<I2", 32), -- the size of the extra fields
    [0x90] = string.pack("<I4", TIME),
  })
end

---@param number integer of a directory's inode
---@param name string
---@param size integer up to the next entry
---@return string
local function entry(number, name, size)
  return structure(size, { [0] = string.pack("<I4I2BB", number, size, #name, number > 0 and 2 or 0) .. name })
end

---@param layout dejavm.world.Ext4Layout
---@param free_blocks integer
---@param number integer of the group that has this copy
---@return string
local function superblock(layout, free_blocks, number)
  local inodes = #layout.groups * layout.group_inodes
  return structure(1024, {
    [0x000] = string.pack("<I4I4xxxxI4I4", inodes, layout.blocks, free_blocks, inodes - LOST_INODE),
    -- Blocks and clusters have 1024 << 2 bytes.
    [0x018] = string.pack("<I4I4I4I4I4", 2, 2, GROUP_BLOCKS, GROUP_BLOCKS, layout.group_inodes),
    -- Last written; no limit on mounts; the magic number; clean; goes on after errors; last checked.
    [0x030] = string.pack("<I4xxi2I2I2I2xxI4", TIME, -1, 0xef53, 1, 1, TIME),
    [0x04c] = string.pack("<I4xxxxI4I2I2", 1, LOST_INODE, INODE_BYTES, number), -- revision 1
    [0x05c] = string.pack("<I4I4I4", COMPATIBLE, INCOMPATIBLE, READ_ONLY_COMPATIBLE) .. IDENTITY,
    [0x0e0] = string.pack("<I4", JOURNAL_INODE),
    [0x0ec] = IDENTITY .. "\1", -- the seed of directories' hash, which is half MD4
    [0x100] = string.pack("<I4xxxxI4", 0xc, TIME), -- mounted with user_xattr and acl; when it was made
    [0x15c] = string.pack("<I2I2I4", 32, 32, 1), -- the size of inodes' extra fields; the hash is signed
    [0x174] = string.char(FLEX_BITS),
  })
end

---@param disk dejavm.core.Disk
---@param layout dejavm.world.Ext4Layout
local function write_groups(disk, layout)
  local descriptors, free_blocks = {}, 0
  for i, group in ipairs(layout.groups) do
    local used_inodes, directories = i == 1 and LOST_INODE or 0, i == 1 and 2 or 0
    disk:write(group.block_bitmap * BLOCK_BYTES, bitmap(group.used, group.blocks))
    disk:write(group.inode_bitmap * BLOCK_BYTES, bitmap(used_inodes, layout.group_inodes))
    descriptors[i] = structure(DESCRIPTOR_BYTES, {
      [0x0] = string.pack("<I4I4I4", group.block_bitmap, group.inode_bitmap, group.inode_table),
      [0xc] = string.pack("<I2I2I2", group.blocks - group.used, layout.group_inodes - used_inodes, directories),
    })
    free_blocks = free_blocks + group.blocks - group.used
  end
  for i, group in ipairs(layout.groups) do
    if has_superblock(i - 1) then
      disk:write(group.first * BLOCK_BYTES, ("\0"):rep(i == 1 and 1024 or 0) .. superblock(layout, free_blocks, i - 1))
      disk:write((group.first + 1) * BLOCK_BYTES, table.concat(descriptors))
    end
  end
end

---@param disk dejavm.core.Disk
---@param layout dejavm.world.Ext4Layout
local function write_files(disk, layout)
  disk:write(layout.groups[1].inode_table * BLOCK_BYTES, structure(BLOCK_BYTES, {
    [(ROOT_INODE - 1) * INODE_BYTES] = inode("40755", 3, layout.directories, 1),
    [(JOURNAL_INODE - 1) * INODE_BYTES] = inode("100600", 1, layout.journal, layout.journal_blocks),
    [(LOST_INODE - 1) * INODE_BYTES] = inode("40700", 2, layout.directories + 1, LOST_BLOCKS),
  }))
  disk:write(layout.directories * BLOCK_BYTES, table.concat {
    entry(ROOT_INODE, ".", 12), entry(ROOT_INODE, "..", 12), entry(LOST_INODE, "lost+found", BLOCK_BYTES - 24),
    entry(LOST_INODE, ".", 12), entry(ROOT_INODE, "..", BLOCK_BYTES - 12),
    entry(0, "", BLOCK_BYTES):rep(LOST_BLOCKS - 1),
  })
  disk:write(layout.journal * BLOCK_BYTES, structure(BLOCK_BYTES, {
    -- The magic number; a superblock of version 2; the log starts at block 1 with transaction 1.
    [0x00] = string.pack(">I4I4xxxxI4I4I4I4", 0xc03b3998, 4, BLOCK_BYTES, layout.journal_blocks, 1, 1),
    [0x30] = IDENTITY .. string.pack(">I4", 1), -- one file system uses it
  }))
end

---@param size integer from 16 MiB to 1 TiB
---@return dejavm.core.Disk
function ext4.format(size)
  -- The number of blocks is rounded down so that the bitmaps have only whole bytes.
  local disk, layout = core.disk(), lay_out(size // BLOCK_BYTES // 8 * 8)
  write_groups(disk, layout)
  write_files(disk, layout)
  return disk
end

return ext4
