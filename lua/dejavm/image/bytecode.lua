-- A compiled Python module (.pyc) holds the modification time of its source, and is used only while that time matches.
-- Every file in an image has the same time, so this file writes that time into the compiled modules. Otherwise each run
-- would compile them again.
local host = require "dejavm.util.host"

local bytecode = {}

local PAGE_BYTES = 4096

-- The time is at offset 8 since Python 3.7, and at offset 4 in earlier versions.
local TIME_OFFSETS = { 8, 4 }

---@param compiled dejavm.linux.Node
---@param source? dejavm.linux.Node
---@param time integer
local function redate(compiled, source, time)
  if not (compiled.kind == "file" and source and source.time) then
    return
  end
  local page = compiled.content and compiled.content:sub(1, PAGE_BYTES) or host.read(compiled.source, PAGE_BYTES) or ""
  for _, offset in ipairs(TIME_OFFSETS) do
    if page:sub(offset + 1, offset + 4) == string.pack("<I4", source.time & 0xffffffff) then
      compiled.first_page = page:sub(1, offset) .. string.pack("<I4", time) .. page:sub(offset + 5)
      return
    end
  end
end

---@param directory dejavm.linux.Node
---@param time integer that all files will have
---@param sources? dejavm.linux.Node where the directory's compiled modules come from, if not from itself
function bytecode.redate_all(directory, time, sources)
  for name, node in pairs(directory.children) do
    if node.children then
      bytecode.redate_all(node, time, name == "__pycache__" and directory or nil)
    elseif name:sub(-4) == ".pyc" then
      redate(node, (sources or directory).children[name:match "^[^.]*" .. ".py"], time)
    end
  end
end

return bytecode
