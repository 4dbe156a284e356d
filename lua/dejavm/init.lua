-- The module that scripts require. docs/lua.md is the reference.
local core = require "dejavm.core"
local create = require "dejavm.sim.create"
local objects = require "dejavm.api.objects"
local settings = require "dejavm.util.settings"
local snapshot_files = require "dejavm.api.snapshot"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

-- These define the methods of the objects.
require "dejavm.api.machine"
require "dejavm.api.world"

local dejavm = {
  version = "0.1.0",
  save = snapshot_files.save,
  load = snapshot_files.load,
  store_stats = core.store_stats,
  host_time = core.host_time,
}

---@param options table<string, any>
---@return dejavm.Machine
function dejavm.machine(options)
  return objects.wrap_simulation(create.machine(options))
end

---@param options table<string, any>
---@return dejavm.World
function dejavm.world(options)
  return objects.wrap_simulation(create.world(options))
end

---@param path string
---@return dejavm.OpenRecording
function dejavm.recording(path)
  return require "dejavm.api.recording"(path)
end

---A schedule drawn from a seed: for a world if it is given `nodes`, and otherwise for a machine.
---@param options? table<string, any>
---@return dejavm.Fault[]
function dejavm.random_faults(options)
  if type(options) == "table" and options.nodes then
    return require "dejavm.sim.faults.for_worlds"(options)
  end
  return require "dejavm.sim.faults.for_machines"(options)
end

---The value of --seed.
---@return integer
function dejavm.seed()
  return settings.seed
end

---@param value string|number
---@return integer bytes
function dejavm.size(value)
  return units.size(value, "a size")
end

---@param value string|number
---@return integer nanoseconds
function dejavm.duration(value)
  return units.signed_duration(value, "a duration")
end

local SHARING = { [true] = "subtrees", pages = "pages", [false] = "nothing" }

---Chooses what later snapshots share, to measure what that saves. Hashes do not change.
---@param design boolean|"pages"
function dejavm.deduplicate(design)
  core.set_sharing(SHARING[design]
    or validate.fail("the argument of dejavm.deduplicate must be a boolean or 'pages', not %s", validate.show(design)))
end

return dejavm
