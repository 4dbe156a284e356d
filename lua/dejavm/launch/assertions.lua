-- Collects the properties of all the machines that one command runs, for standard error and for the report.
local observers = require "dejavm.sim.observers"
local properties = require "dejavm.sim.properties"
local report = require "dejavm.util.report"
local reports = require "dejavm.sim.reports"
local units = require "dejavm.util.units"

---Adds an observer that prints the first failure of each property.
---@param say fun(format: string, ...: any)
---@return fun(): table[] describe
return function(say)
  local sightings, places = {}, {}
  local function listener(sighting)
    local heard = sighting.report
    local gist = heard.key and properties.gist(heard)
    local place = places[gist]
    if not gist or place and sightings[place].time_ns <= sighting.time_ns then
      return
    end
    places[gist] = place or #sightings + 1 -- Nodes take turns, so a report with an earlier time may arrive later.
    sightings[places[gist]] = sighting
    if heard.is_failure and not place then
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
  observers.add { report = listener }
  return describe
end
