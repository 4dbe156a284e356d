-- Packs the files that DejaVM would give a Linux guest as an initramfs ("newc" cpio) for QEMU.
local bytecode = require "dejavm.image.bytecode"
local erofs = require "dejavm.image.erofs"
local host = require "dejavm.util.host"
local root = require "dejavm.image.root"

local KINDS = { file = 0x8000, directory = 0x4000, link = 0xa000 }

-- The guest's init runs each line that comes in on the serial port. It writes only short markers to that port, and the
-- command's output to a file, so that the slow port does not add to the time.
local INIT = [[#!/bin/sh
export PATH=%s HOME=/root
busybox mount -t proc proc /proc
busybox mount -t devtmpfs devtmpfs /dev
busybox stty -echo
cd '%s' 2>/dev/null
echo @ready
while read -r line; do
    echo @begin
    busybox sh -c "$line" </dev/null >/tmp/output
    echo "@end $?"
    echo "@digest $(busybox md5sum </tmp/output)"
done
]]

---@param file file*
---@param name string
---@param mode integer
---@param content string
local function write_member(file, name, mode, content)
  local header = ("070701" .. ("%08x"):rep(13) .. "%s\0")
    :format(0, mode, 0, 0, 1, erofs.FILE_TIME, #content, 0, 0, 0, 0, #name + 1, 0, name)
  assert(file:write(header, ("\0"):rep(-#header % 4), content, ("\0"):rep(-#content % 4)))
end

---@param file file*
---@param directory dejavm.linux.Node
---@param prefix string
local function write_directory(file, directory, prefix)
  for name, node in pairs(directory.children) do
    local content = node.target or node.content or node.source and assert(host.read(node.source)) or ""
    if node.first_page then
      content = node.first_page .. content:sub(#node.first_page + 1)
    end
    write_member(file, prefix .. name, KINDS[node.kind] | node.mode, content)
    if node.children then
      write_directory(file, node, prefix .. name .. "/")
    end
  end
end

---@param path string
---@param with string[] as for --with
return function(path, with)
  local contents = { programs = {}, files = {} }
  local made = root.make({ program = "busybox", args = {}, env = {}, with = with, contents = contents }, {})
  bytecode.redate_all(made.tree.root, erofs.FILE_TIME)
  local file <close> = assert(io.open(path, "wb"))
  write_directory(file, made.tree.root, "")
  write_member(file, "init", KINDS.file | tonumber("755", 8), INIT:format(made.search_path, host.working_directory()))
  write_member(file, "TRAILER!!!", 0, "")
  assert(file:flush())
end
