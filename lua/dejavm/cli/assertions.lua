-- The properties of all that one command runs, for standard error and the report.
local properties = require "dejavm.properties"
local report = require "dejavm.cli.report"
local reports = require "dejavm.reports"
local units = require "dejavm.units"

---@param say fun(format: string, ...: any)
---@return fun(sighting: dejavm.Sighting) listener tells of each property's first failure
---@return fun(): table[] describe
return function(say)
  local sightings, seen = {}, {}
  local function listener(sighting)
    local heard = sighting.report
    local key = heard.key and (heard.must_reach and "!" or " ") .. heard.outcome .. " " .. heard.key
    if not key or seen[key] then
      return
    end
    sightings[#sightings + 1], seen[key] = sighting, true
    if heard.is_failure then
      say("at %s%s, %s", units.show_duration(sighting.time_ns), sighting.node and " on " .. sighting.node or "",
        reports.show(heard))
    end
  end
  local function describe()
    local list = properties.list(sightings)
    for _, property in ipairs(list) do
      for _, key in ipairs { "node", "time_ns", "details", "file", "line" } do
        property[key] = report.or_null(property[key])
      end
    end
    return list
  end
  return listener, describe
end
