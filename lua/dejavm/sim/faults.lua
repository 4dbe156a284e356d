-- The faults of a world as plain tables, and their checks. effects.lua and switch.lua say what they do.
local names = require "dejavm.util.names"
local tables = require "dejavm.util.tables"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

local faults = {}

---@param least number
---@param most number
---@return dejavm.Checker
local function between(least, most)
  return function(value, name)
    if type(value) ~= "number" or value ~= value or value < least or value > most then
      validate.fail("%s must be a number from %g to %g, not %s", name, least, most, validate.show(value))
    end
    return value
  end
end

---Bytes a second.
---@type dejavm.Checker
function faults.check_rate(value, name)
  local rate = units.size(type(value) == "string" and value:gsub("/s$", "") or value, name)
  return rate > 0 and rate or validate.fail("%s must be more than zero; a partition stops all traffic", name)
end

---@type dejavm.Checker
local function check_lasting(value, name)
  local ns = units.duration(value, name)
  return ns > 0 and ns or validate.fail("%s must be more than zero", name)
end

-- Whatever is added to a frame's or a request's time must leave room for sums.
---@type dejavm.Checker
local function check_lateness(value, name)
  local ns = units.duration(value, name)
  return ns <= 86400 * 1000000000 and ns or validate.fail("%s must be at most a day", name)
end

local probability = between(0, 1)

faults.CUTS = { "keep", "drop", "reorder", "tear" } -- as enum power_cut has them
local check_writes = validate.one_of("fate of unflushed writes", { "any", table.unpack(faults.CUTS) })

---@class dejavm.world.FaultKind
---@field target "link"|"node"|"disk"|"world"
---@field keys table<string, dejavm.Checker>
---@field defaults? table<string, any> a key with no default is required, and one whose default is false is optional
---@field is_instant? boolean there is nothing to heal

---@type table<string, dejavm.world.FaultKind>
local kinds = {
  delay = { target = "link", keys = { by = check_lateness } },
  jitter = { target = "link", keys = { by = check_lateness } },
  loss = { target = "link", keys = { probability = probability } },
  duplication = { target = "link", keys = { probability = probability } },
  reordering = {
    target = "link", keys = { probability = probability, by = check_lateness }, defaults = { by = 1000000 },
  },
  corruption = { target = "link", keys = { probability = probability } },
  bandwidth = { target = "link", keys = { rate = faults.check_rate } },
  partition = { target = "link", keys = {} },

  disk_errors = {
    target = "disk", defaults = { probability = 1, operations = "all" },
    keys = { probability = probability, operations = validate.one_of("operations", { "all", "read", "write" }) },
  },
  disk_latency = { target = "disk", keys = { by = check_lateness } },
  bit_rot = {
    target = "disk", is_instant = true, defaults = { bits = 1, offset = false, text = false },
    keys = { bits = validate.integer(1, 1 << 16), offset = units.size, text = validate.filled },
  },

  power_cut = { target = "node", keys = { writes = check_writes }, defaults = { writes = "any" } },
  restart = { target = "node", keys = { writes = check_writes }, defaults = { writes = "any" }, is_instant = true },
  kill = {
    target = "node", keys = { process = validate.text, signal = names.signal.check }, defaults = { signal = "SIGKILL" },
  },
  pause = { target = "node", keys = {} },
  slow = { target = "node", keys = { factor = validate.integer(1, 1000) } },
  clock_skew = { target = "node", keys = { rate = between(0.5, 2) } },
  clock_jump = { target = "node", keys = { by = units.signed_duration } },

  heal = { target = "world", keys = {}, is_instant = true },
}
faults.kinds = kinds
faults.check_kind = validate.one_of("fault kind", validate.sorted_keys(kinds))

---@param plan { names: string[] }
---@param kind dejavm.world.FaultKind
---@return table<string, dejavm.Checker>
local function keys_of(plan, kind)
  local node = validate.one_of("node", plan.names)
  local function nodes(value, name)
    local list = validate.list(node)(type(value) == "table" and value or { value }, name)
    return list[1] and list or validate.fail("%s cannot be empty", name)
  end
  local keys = { kind = validate.text, at = units.duration, duration = not kind.is_instant and check_lasting or nil }
  if kind.target == "link" then
    keys.from, keys.to, keys.node, keys.groups = nodes, nodes, nodes, validate.list(nodes)
  elseif kind.target ~= "world" then
    keys.node = nodes
  end
  return tables.merged(keys, kind.keys)
end

---@param fault dejavm.Fault
local function check_links(fault)
  local ways = ((fault.from or fault.to) and 1 or 0) + (fault.node and 1 or 0) + (fault.groups and 1 or 0)
  if ways > 1 or ways == 0 and fault.kind == "partition" then
    validate.fail("a %s fault names its links in one way: by 'node', by 'groups', or by 'from' and 'to'", fault.kind)
  elseif fault.groups and #fault.groups < 2 then
    validate.fail "groups needs two lists of nodes or more; 'node' sets one list apart from the rest"
  end
  local seen = {}
  for _, group in ipairs(fault.groups or {}) do
    for _, name in ipairs(group) do
      seen[name] = seen[name] and validate.fail("the node '%s' is in groups twice", name) or true
    end
  end
end

---@param plan dejavm.world.Plan
---@param fault dejavm.Fault
local function check_disks(plan, fault)
  if fault.offset and fault.text then
    validate.fail "a bit_rot fault takes 'offset' or 'text', not both"
  end
  for _, name in ipairs(fault.node) do
    local disk = plan.nodes[plan.index[name]].disk
    if not disk then
      validate.fail("a %s fault needs a disk, and the node '%s' has none; give it disk = true", fault.kind, name)
    elseif (fault.offset or 0) >= disk.size then
      validate.fail("offset %d is past the end of the disk of '%s'", fault.offset, name)
    end
  end
end

---Returns a copy with its defaults filled in, its quantities as numbers, and its nodes as lists.
---@param plan dejavm.world.Plan
---@param fault any
---@param name string
---@param now_ns integer
---@return dejavm.Fault
function faults.check(plan, fault, name, now_ns)
  if validate.table(fault, name).kind == nil then
    validate.fail("%s needs a kind: one of %s", name, table.concat(validate.sorted_keys(kinds), ", "))
  end
  local kind = kinds[faults.check_kind(fault.kind, name)]
  local checked = validate.options(fault, keys_of(plan, kind), ("a %s fault"):format(fault.kind))
  for key in pairs(kind.keys) do
    local default = (kind.defaults or {})[key]
    if checked[key] == nil and default == nil then
      validate.fail("a %s fault needs '%s'", fault.kind, key)
    end
    checked[key] = checked[key] or default or nil
  end
  checked.at = checked.at or now_ns
  if checked.at < now_ns then
    validate.fail("a %s fault cannot be at %s: the world is at %s already", fault.kind, units.show_duration(checked.at),
      units.show_duration(now_ns))
  elseif kind.target == "link" then
    check_links(checked)
  elseif kind.target ~= "world" and not checked.node then
    validate.fail("a %s fault needs 'node'", fault.kind)
  elseif kind.target == "disk" then
    check_disks(plan, checked)
  end
  return checked
end

---@param plan dejavm.world.Plan
---@param list? any[]
---@param now_ns integer
---@return dejavm.Fault[]
function faults.check_all(plan, list, now_ns)
  return validate.list(function(fault, name) return faults.check(plan, fault, name, now_ns) end)(list or {}, "faults")
end

---Whether a fault is on the link from one node to another.
---@param fault dejavm.Fault
---@param from string
---@param to string
---@return boolean
function faults.is_on_link(fault, from, to)
  local has = tables.contains
  if kinds[fault.kind].target ~= "link" then
    return false
  elseif fault.node then
    return has(fault.node, from) ~= has(fault.node, to)
  elseif not fault.groups then
    return (not fault.from or has(fault.from, from)) and (not fault.to or has(fault.to, to))
  end
  local sides = 0
  for _, group in ipairs(fault.groups) do
    sides = sides + (has(group, from) ~= has(group, to) and 1 or 0)
  end
  return sides == 2
end

return faults
