-- The objects that scripts hold are empty tables, on which a script may hang fields of its own. This file ties each to
-- the simulation or the snapshot behind it, which a script must not reach.
local validate = require "dejavm.util.validate"

local objects = {}

---@alias dejavm.api.Kind "machine"|"world"|"node"|"process"|"snapshot"|"world snapshot"|"recording"

local insides = setmetatable({}, { __mode = "k" }) ---@type table<table, table>
-- The last snapshot before each simulation's present state, and before each snapshot. This keeps none of them alive.
objects.parents = setmetatable({}, { __mode = "kv" }) ---@type table<table, dejavm.Snapshot>
local metatables = {} ---@type table<dejavm.api.Kind, table>

---@param kind dejavm.api.Kind
---@param ... table<string, function> its methods; of two with one name, the later is taken
function objects.define(kind, ...)
  local methods = {}
  for _, group in ipairs { ... } do
    for name, method in pairs(group) do
      methods[name] = method
    end
  end
  metatables[kind] = { __name = "dejavm." .. kind, __index = methods, __close = methods.close, kind = kind }
end

---@param kind dejavm.api.Kind
---@param inside table
---@param fields? table that scripts may read
---@return any object
function objects.wrap(kind, inside, fields)
  local object = setmetatable(fields or {}, metatables[kind])
  insides[object] = inside
  return object
end

---@param object any
---@return dejavm.api.Kind?
function objects.kind_of(object)
  return insides[object] and getmetatable(object).kind
end

---Fails for anything but an object of one of the kinds.
---@param object any
---@param kind dejavm.api.Kind
---@param other_kind? dejavm.api.Kind
---@return any inside which may have been closed
function objects.unwrap(object, kind, other_kind)
  local metatable = getmetatable(object)
  if not insides[object] or metatable ~= metatables[kind] and metatable ~= metatables[other_kind] then
    validate.fail("expected a %s, not %s; methods are called with a colon", kind, validate.show(object))
  end
  return insides[object]
end

---@param sim dejavm.Simulation
---@return dejavm.Simulation
local function check_open(sim)
  if sim.is_closed then
    validate.fail("the %s is closed", sim.config.is_single and "machine" or "world")
  end
  return sim
end

---@param object dejavm.Common
---@return dejavm.Simulation
function objects.simulation(object)
  return check_open(objects.unwrap(object, "machine", "world"))
end

---A machine is its own only node.
---@param object dejavm.AnyNode
---@return dejavm.Simulation
---@return integer index
function objects.node(object)
  local inside = objects.unwrap(object, "machine", "node")
  return check_open(inside.sim or inside), inside.index or 1
end

---@param object any
---@param kind "snapshot"|"world snapshot"
---@param other_kind? "world snapshot"
---@return dejavm.sim.Saved
function objects.saved(object, kind, other_kind)
  local saved = objects.unwrap(object, kind, other_kind)
  if saved.is_closed then
    validate.fail("the %s is closed", objects.kind_of(object))
  end
  return saved
end

---@param saved dejavm.sim.Saved
---@return dejavm.Snapshot
function objects.wrap_saved(saved)
  return objects.wrap(saved.config.is_single and "snapshot" or "world snapshot", saved)
end

---@param sim dejavm.Simulation
---@return any object a machine or a world
function objects.wrap_simulation(sim)
  if sim.config.is_single then
    return objects.wrap("machine", sim)
  end
  local members = {}
  for index, node in ipairs(sim.config.nodes) do
    members[index] = objects.wrap("node", { sim = sim, index = index }, { name = node.name, address = node.address })
    members[node.name] = members[index]
  end
  return objects.wrap("world", sim, { nodes = members })
end

return objects
