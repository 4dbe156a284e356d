-- Writes a process's mappings in the form of /proc/PID/maps, which is where gdb reads them.
local maps = {}

---@alias dejavm.gdb.Mapping { start: integer, finish: integer, rights: string, offset?: integer, path?: string }

---@param path string
---@return boolean
function maps.is_path(path)
  return path:find "^/proc/%d+/maps$" ~= nil or path:find "^/proc/%d+/task/%d+/maps$" ~= nil
end

---Names the mapping that holds an address, unless it has a file.
---@param mappings dejavm.gdb.Mapping[]
---@param address? integer
---@param name string
function maps.label(mappings, address, name)
  for _, mapping in ipairs(mappings) do
    if address and mapping.start <= address and address < mapping.finish then
      mapping.path = mapping.path or name
    end
  end
end

---Cuts in two the mapping that has this address inside it.
---@param mappings dejavm.gdb.Mapping[] They have no files yet.
---@param address integer
function maps.split(mappings, address)
  for i, mapping in ipairs(mappings) do
    if mapping.start < address and address < mapping.finish then
      table.insert(mappings, i + 1, { start = address, finish = mapping.finish, rights = mapping.rights })
      mapping.finish = address
      return
    end
  end
end

---@param mappings dejavm.gdb.Mapping[]
---@return string
function maps.text(mappings)
  local lines = {}
  for i, mapping in ipairs(mappings) do
    lines[i] = ("%08x-%08x %s %08x 00:00 0 %s\n"):format(mapping.start, mapping.finish, mapping.rights,
      mapping.offset or 0, ((mapping.path or ""):gsub("\n", "\\012")))
  end
  return table.concat(lines)
end

return maps
