-- Snapshots of machines and of worlds, and the files that hold them. docs/lua.md is the reference.
local actions = require "dejavm.sim.actions"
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
  return simulation.diff(ours, objects.saved(other, ours.config.is_single and "snapshot" or "world snapshot"))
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
  local all = {}
  for name, snapshot in pairs(validate.table(by_name, "the second argument of dejavm.save")) do
    local kind = objects.kind_of(snapshot)
    if type(name) ~= "string" and type(name) ~= "number" then
      validate.fail("the name of a snapshot must be a string or a number, not %s", validate.show(name))
    elseif kind ~= "snapshot" and kind ~= "world snapshot" then
      validate.fail("dejavm.save takes snapshots, and %s is %s", validate.show(name),
        kind and "a " .. kind or validate.show(snapshot))
    end
    all[name] = saved_of(snapshot)
  end
  storage.save(path, all)
end

---@param path string
---@return any # the table that dejavm.save was given, or the snapshot that snapshot:save wrote
function snapshot_files.load(path)
  local all, is_one = storage.load(validate.text(path, "the path"))
  local by_name, wrapped = {}, {}
  for name, saved in pairs(all) do
    wrapped[saved] = wrapped[saved] or objects.wrap_saved(saved)
    by_name[name] = wrapped[saved]
  end
  return is_one and by_name[1] or by_name
end

return snapshot_files
