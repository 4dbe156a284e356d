-- Names and numbers of leaks, faults, journal entries, system calls, errors and signals.
local core = require "dejavm.core"
local validate = require "dejavm.util.validate"

---@class dejavm.Names
---@field name table<integer, string>
---@field number table<string, integer>
---@field list string[]
---@field check dejavm.Checker takes a name, or for Linux's own a number, and gives the name

---@param kind string
---@param what string
---@param prefix string
---@return dejavm.Names
local function load_names(kind, what, prefix)
  local names = { name = {}, number = {}, list = {} }
  for number, name in pairs(core.names(kind)) do
    names.name[number], names.number[prefix .. name] = prefix .. name, number
    names.list[#names.list + 1] = prefix .. name
  end
  local one_of = validate.one_of(what, names.list)
  local is_numbered = kind == "syscall" or kind == "errno" or kind == "signal"
  function names.check(value, name)
    return one_of(is_numbered and names.name[value] or value, name)
  end
  return names
end

local descriptions = { fault = "fault kind", entry = "journal entry", syscall = "system call" }

---@type table<string, dejavm.Names>
local names = setmetatable({}, {
  __index = function(loaded, kind)
    loaded[kind] = load_names(kind, descriptions[kind] or kind, kind == "signal" and "SIG" or "")
    return loaded[kind]
  end,
})

return names
