-- Helpers for plain lists and maps. None changes what it is given.
local validate = require "dejavm.util.validate"

local tables = {}

---@param first any[]
---@param second? any[]
---@return any[] list of the two, end to end
function tables.joined(first, second)
  second = second or {}
  return table.move(second, 1, #second, #first + 1, table.move(first, 1, #first, 1, {}))
end

---@param first table
---@param second? table
---@return table map with the keys of both, in which the second wins
function tables.merged(first, second)
  local map = {}
  for _, source in ipairs { first, second } do
    for key, value in pairs(source) do
      map[key] = value
    end
  end
  return map
end

---@param list? any[]
---@param wanted any
---@return boolean
function tables.contains(list, wanted)
  for _, item in ipairs(list or {}) do
    if item == wanted then
      return true
    end
  end
  return false
end

---@param ours table<string, any>
---@param theirs table<string, any>
---@return string[] keys in order
function tables.differing_keys(ours, theirs)
  local differing = {}
  for _, map in ipairs { ours, theirs } do
    for key in pairs(map) do
      differing[key] = ours[key] ~= theirs[key] or nil
    end
  end
  return validate.sorted_keys(differing)
end

---Lists a chain in which each link names the `earlier` one.
---@param link? table the newest
---@return any[]
function tables.oldest_first(link)
  local list = {}
  while link do
    list[#list + 1] = link
    link = link.earlier
  end
  for i = 1, #list // 2 do
    list[i], list[#list + 1 - i] = list[#list + 1 - i], list[i]
  end
  return list
end

return tables
