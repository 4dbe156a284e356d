-- A compiled Python module (.pyc) holds the modification time of its source, and is used only while that time matches.
-- Files have other times in the guest, so a module that is up to date on the host is made to hold its source's time in
-- the guest. Otherwise each run would compile every module again.
local core = require "dejavm.core"
local host = require "dejavm.util.host"

local bytecode = {}

-- Since Python 3.7 the header has a magic number, flags that are 0 if a time follows, and that time.
local HEADER_BYTES, TIMED_HEADER = 12, "^..\r\n\0\0\0\0(....)"

---@param files dejavm.files.View
---@param path string in the guest
---@param node dejavm.files.Node of a file
---@return string? path of the source, if the file is a compiled module and is up to date
function bytecode.source_of(files, path, node)
  local stem = path:match "/([^./]*)[^/]*%.pyc$"
  if not stem then
    return nil
  end
  local source_path = host.join(host.parent((path:gsub("/__pycache__(/[^/]*)$", "%1"))), stem .. ".py")
  local source, header = files:at(source_path), node.content or core.read_part(node.source, 0, HEADER_BYTES) or ""
  local seconds = source and source.kind == "file" and source.time_ns and source.time_ns // 1000000000 & 0xffffffff
  return seconds and header:match(TIMED_HEADER) == string.pack("<I4", seconds) and source_path or nil
end

---Clears the host's time in a compiled module. vmm/machine/files.c fills in the guest's.
---@param path string
---@param bytes string the start of the file
---@return string
function bytecode.without_time(path, bytes)
  return path:find "%.pyc$" and bytes:find(TIMED_HEADER) and bytes:sub(1, 8) .. "\0\0\0\0" .. bytes:sub(13) or bytes
end

return bytecode
