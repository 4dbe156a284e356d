-- The methods that machines and worlds have in common. docs/lua.md and docs/worlds.md are the reference.
local actions = require "dejavm.sim.actions"
local assertions = require "dejavm.sim.assertions"
local create = require "dejavm.sim.create"
local faults = require "dejavm.sim.faults"
local nodes = require "dejavm.sim.nodes"
local objects = require "dejavm.api.objects"
local observers = require "dejavm.sim.observers"
local process = require "dejavm.api.process"
local properties = require "dejavm.sim.properties"
local simulation = require "dejavm.sim"
local tables = require "dejavm.util.tables"
local validate = require "dejavm.util.validate"

---@class dejavm.Common
local Common = {}

---Adds a fault, or a list of them, to the schedule. One without `at` strikes now.
---@param fault dejavm.Fault|dejavm.Fault[]
function Common:inject(fault)
  local sim = objects.simulation(self)
  local is_list = validate.table(fault, "the fault")[1] ~= nil or next(fault) == nil
  create.inject(sim, is_list and faults.check_all(sim.config, fault, sim.now_ns)
    or { faults.check(sim.config, fault, "the fault", sim.now_ns) })
end

---Ends every fault that is in force.
function Common:heal()
  if objects.simulation(self).config.takes_commands then -- or else no fault lasts
    self:inject { kind = "heal" }
  end
end

---Draws all randomness from here on from another seed.
---@param seed integer
function Common:reseed(seed)
  local sim = objects.simulation(self)
  seed = validate.integer()(seed, "the seed")
  observers.announce(sim.config.is_single and "seed" or "reseed", { seed = seed })
  actions.perform(sim, { kind = "reseed", seed = seed })
end

---A command by its `id`, which is the same in a branch.
---@param id integer
---@return dejavm.Process
function Common:process(id)
  return process.wrap(objects.simulation(self), validate.integer(1)(id, "the command's id"))
end

---@param sim dejavm.Simulation of a single machine
---@return dejavm.Sighting[]
local function sightings_of_single(sim)
  local own = properties.sightings(assert(nodes.last_machine(sim, 1)), sim.state.nodes[1].offset_ns)
  return tables.joined(sim.state.past.assertions, own)
end

---@return dejavm.Properties
function Common:properties()
  local sim = objects.simulation(self)
  return properties.indexed(sim.config.is_single and sightings_of_single(sim) or sim.state.past.assertions)
end

---@return dejavm.Event[]
function Common:events()
  local sim = objects.simulation(self)
  return properties.events(sim.config.is_single and sightings_of_single(sim) or assertions.events(sim))
end

---@return { state: string, memory: string, registers: string, nodes?: table<string, string> }
function Common:hash()
  return simulation.hash(objects.simulation(self))
end

---@return dejavm.Snapshot
function Common:snapshot()
  local sim, parents = objects.simulation(self), objects.parents
  local saved = simulation.snapshot(sim)
  local snapshot = objects.wrap_saved(saved)
  parents[saved], parents[sim] = parents[sim], snapshot
  return snapshot
end

---@param snapshot dejavm.Snapshot
function Common:restore(snapshot)
  local sim = objects.simulation(self)
  local saved = objects.saved(snapshot, sim.config.is_single and "snapshot" or "world snapshot")
  if saved.config ~= sim.config and not sim.config.is_single then
    validate.fail "the snapshot is of another world; use snapshot:branch() to get a world for it"
  elseif saved.config ~= sim.config and (not sim.machines[1] or not saved.machines[1])
    and nodes.last_machine(sim, 1):identity().image ~= (saved.machines[1] or saved.state.nodes[1].medium):image() then
    validate.fail "the snapshot is of another program than this machine; use snapshot:branch() to get a machine for it"
  end
  if observers.has "call" then
    observers.announce("restore", simulation.describe(saved))
  end
  simulation.restore(sim, saved)
  objects.parents[sim] = snapshot
end

function Common:close()
  local sim = objects.unwrap(self, "machine", "world")
  if not sim.is_closed then
    observers.notify("closing", sim)
    simulation.close(sim)
  end
end

return Common
