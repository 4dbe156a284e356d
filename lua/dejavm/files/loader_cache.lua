-- Reads the host's /etc/ld.so.cache. The format is in glibc's sysdeps/generic/dl-cache.h.
local host = require "dejavm.util.host"

local loader_cache = { PATH = "/etc/ld.so.cache" }

local SYSTEM_LIBRARIES = "/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/lib64:/usr/lib64:/lib:/usr/lib"
local MAGIC, HEADER_BYTES = "glibc-ld.so.cache1.1", 48
local ENTRY, ENTRY_BYTES, X86_64_LIBRARY = "<I4I4I4xxxxI8", 24, 0x303

---@return table<string, string> paths by the library's name, without those for particular CPUs
function loader_cache.read()
  local bytes, paths = host.read(loader_cache.PATH) or "", {}
  bytes = bytes:sub(bytes:find(MAGIC, 1, true) or #bytes + 1)
  local count = #bytes >= HEADER_BYTES and string.unpack("<I4", bytes, #MAGIC + 1) or 0
  for i = math.min(count, (#bytes - HEADER_BYTES) // ENTRY_BYTES) - 1, 0, -1 do
    local flags, name, path, capabilities = string.unpack(ENTRY, bytes, HEADER_BYTES + i * ENTRY_BYTES + 1)
    if flags == X86_64_LIBRARY and capabilities == 0 and math.max(name, path) < #bytes then
      paths[bytes:match("[^\0]*", name + 1)] = bytes:match("[^\0]*", path + 1)
    end
  end
  return paths
end

---@param name string
---@return boolean # whether the host's loader finds a library of this name without being told where
function loader_cache.finds(name)
  for directory in SYSTEM_LIBRARIES:gmatch "[^:]+" do
    if host.kind(directory .. "/" .. name) then
      return true
    end
  end
  return loader_cache.read()[name] ~= nil
end

return loader_cache
