-- Reads and writes /etc/ld.so.cache; the format is in glibc's sysdeps/generic/dl-cache.h. The guest
-- gets a cache of its own libraries only, as the host's changes with every package installed there.
local host = require "dejavm.util.host"
local validate = require "dejavm.util.validate"

local loader_cache = { PATH = "/etc/ld.so.cache" }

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

---Returns a key that sorts names as the loader does. It compares the numbers in names by value, and puts digits after
---all other characters.
---@param name string
---@return string
local function sort_key(name)
  return (name:gsub("%d+", function(digits) return "\127" .. ("0"):rep(20 - #digits) .. digits end))
end

---@param paths table<string, string>
---@return string
function loader_cache.write(paths)
  local names, entries, strings = validate.sorted_keys(paths), {}, ""
  table.sort(names, function(a, b) return sort_key(a) > sort_key(b) end)
  for i, name in ipairs(names) do
    local offset = HEADER_BYTES + #names * ENTRY_BYTES + #strings
    entries[i] = string.pack(ENTRY, X86_64_LIBRARY, offset, offset + #name + 1, 0)
    strings = strings .. name .. "\0" .. paths[name] .. "\0"
  end
  return MAGIC .. string.pack("<I4I4c20", #names, #strings, "") .. table.concat(entries) .. strings
end

return loader_cache
