-- Snapshots of machines and of worlds, and the files that hold them. docs/lua.md is the reference.
local actions = require "dejavm.sim.actions"
local comparing = require "dejavm.sim.comparing"
local create = require "dejavm.sim.create"
local faults = require "dejavm.sim.faults"
local objects = require "dejavm.api.objects"
local observers = require "dejavm.sim.observers"
local recipe = require "dejavm.sim.recipe"
local simulation = require "dejavm.sim"
local storage = require "dejavm.sim.storage"
local tables = require "dejavm.util.tables"
local validate = require "dejavm.util.validate"

---@class dejavm.Snapshot
local Snapshot = {}

---@param object any
---@return dejavm.sim.Saved
local function saved_of(object)
  return objects.saved(object, "snapshot", "world snapshot")
end

local branch_keys = {
  seed = validate.integer(), faults = validate.table, engine = recipe.check_engine, echo = validate.boolean,
  vary = recipe.check_vary,
}

---A new machine or world in this state. Without a seed or faults it has the same future.
---@param options? { seed?: integer, faults?: dejavm.Fault[], engine?: string, echo?: boolean, vary?: table }
---@return any
function Snapshot:branch(options)
  local saved, given = saved_of(self), validate.options(options, branch_keys, "snapshot:branch")
  local schedule = given.faults and faults.check_all(saved.config, given.faults, saved.now_ns)
  local attachment = saved.attachment
  if given.engine or given.echo ~= nil then
    local echo_key = saved.config.is_single and "echo" or "prints_log"
    attachment = tables.merged(attachment, { engine = given.engine, [echo_key] = given.echo })
  end
  if observers.has "call" then
    observers.announce("branch", tables.merged(simulation.describe(saved), { seed = given.seed, vary = given.vary }))
  end
  local sim = simulation.branch(saved, attachment)
  objects.parents[sim] = self
  return objects.wrap_simulation(create.complete(sim, function()
    if given.seed then
      actions.perform(sim, { kind = "reseed", seed = given.seed })
    end
    if given.vary then
      actions.perform(sim, { kind = "vary", seeds = given.vary })
    end
    if schedule then
      create.inject(sim, schedule)
    end
  end))
end

---@param other dejavm.Snapshot
---@return dejavm.sim.Difference
function Snapshot:diff(other)
  local ours = saved_of(self)
  return comparing.diff(ours, objects.saved(other, ours.config.is_single and "snapshot" or "world snapshot"))
end

---What it cost to take this snapshot.
---@return dejavm.SnapshotStats
function Snapshot:stats()
  return comparing.cost(saved_of(self))
end

---How much of the store closing it would free now.
---@return integer
function Snapshot:freed_bytes()
  return comparing.weigh({ saved_of(self) }).bytes
end

---@return integer time_ns
function Snapshot:time()
  return saved_of(self).now_ns
end

---@return { state: string, memory: string, registers: string, nodes?: table<string, string> }
function Snapshot:hash()
  return simulation.hash(saved_of(self))
end

---The snapshot that its machine or world had last taken, restored or branched from, if that is still open.
---@return dejavm.Snapshot?
function Snapshot:parent()
  local parent = objects.parents[saved_of(self)]
  return parent and not objects.unwrap(parent, "snapshot", "world snapshot").is_closed and parent or nil
end

---Reads memory at the addresses that `diff` gives, which for Linux are physical.
---@param address integer
---@param size integer|string
---@param node? string of a world
---@return string
function Snapshot:read(address, size, node)
  local saved, index = saved_of(self), 1
  if node or #saved.config.nodes > 1 then
    validate.one_of("node", saved.config.names)(node or validate.fail "say of which node to read the memory", "node")
    while saved.config.names[index] ~= node do
      index = index + 1
    end
  end
  local machine = comparing.machine(saved, index) or validate.fail "the node is off in this snapshot"
  return comparing.read(machine, address, size)
end

---Writes a file that holds all that is needed to go on, in any process.
---@param path string
function Snapshot:save(path)
  storage.save(validate.text(path, "the path"), { saved_of(self) }, true)
end

function Snapshot:close()
  simulation.close(objects.unwrap(self, "snapshot", "world snapshot"))
end

objects.define("snapshot", Snapshot)
objects.define("world snapshot", Snapshot)

local snapshot_files = {}

---Writes many snapshots, of machines or worlds, to one file in which they share their pages.
---@param path string
---@param by_name table<string|integer, dejavm.Snapshot>
function snapshot_files.save(path, by_name)
  path = validate.text(path, "the path")
  if objects.kind_of(by_name) then
    return storage.save(path, { saved_of(by_name) }, true)
  end
  local all, names, parents = {}, {}, {}
  for name, snapshot in pairs(validate.table(by_name, "the second argument of dejavm.save")) do
    local kind = objects.kind_of(snapshot)
    if type(name) ~= "string" and type(name) ~= "number" then
      validate.fail("the name of a snapshot must be a string or a number, not %s", validate.show(name))
    elseif kind ~= "snapshot" and kind ~= "world snapshot" then
      validate.fail("dejavm.save takes snapshots, and %s is %s", validate.show(name),
        kind and "a " .. kind or validate.show(snapshot))
    end
    all[name], names[snapshot] = saved_of(snapshot), name
  end
  for name, saved in pairs(all) do
    parents[name] = names[objects.parents[saved] or false]
  end
  storage.save(path, all, nil, parents)
end

---@param path string
---@return any # the table that dejavm.save was given, or the snapshot that snapshot:save wrote
function snapshot_files.load(path)
  local all, is_one, parents = storage.load(validate.text(path, "the path"))
  local by_name, wrapped = {}, {}
  for name, saved in pairs(all) do
    wrapped[saved] = wrapped[saved] or objects.wrap_saved(saved)
    by_name[name] = wrapped[saved]
  end
  for name, saved in pairs(all) do
    objects.parents[saved] = by_name[parents[name] or false]
  end
  return is_one and by_name[1] or by_name
end

return snapshot_files
