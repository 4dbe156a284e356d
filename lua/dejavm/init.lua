-- The module that scripts require. docs/lua.md is the reference.
local core = require "dejavm.core"
local settings = require "dejavm.settings"
local units = require "dejavm.units"
local validate = require "dejavm.validate"

local dejavm = {
  version = "0.1.0",
  machine = require("dejavm.machine").create,
  load = require("dejavm.machine").load,
  random_faults = require("dejavm.faults").generate,
  store_stats = core.store_stats,
  host_time = core.host_time,
}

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

---Turns the sharing of equal pages off or on, to measure what it saves. Hashes do not change.
---@param enabled boolean
function dejavm.deduplicate(enabled)
  core.set_deduplication(validate.boolean(enabled, "the argument of dejavm.deduplicate"))
end

return dejavm
