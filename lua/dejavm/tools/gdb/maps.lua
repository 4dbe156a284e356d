-- Writes a process's mappings in the form of /proc/PID/maps, which is where gdb reads them.
local maps = {}

---@param path string
---@return boolean
function maps.is_path(path)
  return path:find "^/proc/%d+/maps$" ~= nil or path:find "^/proc/%d+/task/%d+/maps$" ~= nil
end

---@param mappings dejavm.probes.Mapping[]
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
