-- Turns the reports that a guest's SDK sends into properties, events, and reasons to stop a run. docs/assertions.md is
-- the reference.
local json = require "dejavm.sim.guest_json"
local observers = require "dejavm.sim.observers"
local reports = require "dejavm.sim.reports"
local validate = require "dejavm.util.validate"

local properties = {}

---A sighting is a report together with the time and the node at which it was made.
---@class dejavm.Sighting
---@field report dejavm.Report
---@field time_ns integer
---@field node? string

---@class dejavm.Event
---@field name string
---@field setup? boolean
---@field node? string
---@field time_ns? integer
---@field details? any
---@field file? string
---@field line? integer

---@class dejavm.Property: dejavm.Event
---@field kind "always"|"sometimes"|"reachable"|"unreachable"
---@field holds boolean
---@field reached boolean
---@field failed boolean

---@alias dejavm.Properties table<integer|string, dejavm.Property> in order, and also by name

---@param sighting dejavm.Sighting
---@param into table
---@return any
local function described(sighting, into)
  local report = sighting.report
  into.name, into.file, into.line = report.name, report.file, report.line
  if report.outcome ~= "declared" then
    into.node, into.time_ns, into.details = sighting.node, sighting.time_ns, json.copy(report.details)
  end
  return into
end

---@param handle dejavm.core.Machine
---@param offset_ns integer the simulation's time minus the machine's
---@return dejavm.Sighting[]
function properties.sightings(handle, offset_ns)
  local sent, sightings = handle:reports(), {}
  for at = 1, #sent, 3 do
    for _, report in ipairs(reports.read(sent[at + 1], sent[at + 2])) do
      sightings[#sightings + 1] = { report = report, time_ns = sent[at] + offset_ns }
    end
  end
  return sightings
end

---@param report dejavm.Report of a property
---@return string gist the same for reports of which only the first matters
function properties.gist(report)
  return (report.must_reach and "!" or " ") .. report.outcome .. " " .. report.key
end

---Ranks a report. A property is described by its report of highest rank, so a later pass never hides a failure.
---@param report dejavm.Report
---@return integer
local function weight(report)
  return report.is_failure and 3 or report.outcome == "true" and 2 or report.outcome == "false" and 1 or 0
end

---@param sighting dejavm.Sighting the first of those that say most
---@param must_reach? boolean
---@return dejavm.Property
local function property_of(sighting, must_reach)
  local report = sighting.report
  local reached = report.outcome ~= "declared"
  local holds_unreached = report.kind == "unreachable" or report.kind == "always" and not must_reach
  return described(sighting, {
    kind = report.kind, reached = reached, failed = report.is_failure,
    holds = report.outcome == "true" or not reached and holds_unreached,
  })
end

---@param sightings dejavm.Sighting[]
---@return dejavm.Property[] properties in order of their names
function properties.list(sightings)
  local best, must_reach, list = {}, {}, {}
  for _, new in ipairs(sightings) do
    local key = new.report.key
    if key then
      local gain = best[key] and weight(new.report) - weight(best[key].report) or 1
      best[key] = (gain > 0 or gain == 0 and new.time_ns < best[key].time_ns) and new or best[key]
      must_reach[key] = must_reach[key] or new.report.must_reach
    end
  end
  for key, sighting in pairs(best) do
    list[#list + 1] = property_of(sighting, must_reach[key])
  end
  return list
end

---Returns the list of properties, which can also be indexed by name. If properties of two kinds share a name, the name
---gives one that does not hold, if there is one.
---@param sightings dejavm.Sighting[]
---@return dejavm.Properties
function properties.indexed(sightings)
  local list = properties.list(sightings) --[[@as dejavm.Properties]]
  for _, property in ipairs(list) do
    if not list[property.name] or list[property.name].holds and not property.holds then
      list[property.name] = property
    end
  end
  return list
end

---@param sightings dejavm.Sighting[]
---@return dejavm.Event[]
function properties.events(sightings)
  local events = {}
  for _, sighting in ipairs(sightings) do
    if not sighting.report.key then
      events[#events + 1] = described(sighting, { setup = sighting.report.kind == "setup" or nil })
    end
  end
  return events
end

---Checks the name of a mark or an event to stop at. The value `true` becomes "", which matches any name.
---@type dejavm.Checker
function properties.check_name(value, name)
  return value == true and "" or validate.filled(validate.text(value, name), name)
end

---@param limits table<string, any> with any of event, setup and failure
---@param sighting dejavm.Sighting
---@return table? stop if the report is a reason for one
function properties.stop_at(limits, sighting)
  local report = sighting.report
  local reason = limits.failure and report.is_failure and "failure"
    or limits.setup and report.kind == "setup" and "setup"
    or not report.key and (limits.event == "" or limits.event == report.name) and "event"
  if reason then
    return described(sighting, { reason = reason, kind = report.key and report.kind, message = reports.show(report) })
  end
end

---Makes a machine's run show its reports to the observers, and stop at those that the limits ask for.
---@param limits table<string, any>
---@param node? string if the machine is one
---@param offset_ns? integer then the world's time minus the machine's
---@return (fun(stop: dejavm.Stop): dejavm.Stop)? complete says which report a stop was for
function properties.watch(limits, node, offset_ns)
  local found
  limits.offset_ns = offset_ns or 0
  if not (observers.has "report" or limits.event or limits.setup or limits.failure) then
    return nil
  end
  function limits.on_report(time_ns, format, bytes)
    for _, report in ipairs(reports.read(format, bytes)) do
      local sighting = { report = report, time_ns = time_ns + limits.offset_ns, node = node }
      found = found or properties.stop_at(limits, sighting)
      observers.notify("report", sighting)
    end
    return found
  end
  return function(stop)
    if found then
      found.time_ns, found.instructions = stop.time_ns, stop.instructions
    end
    return found or stop
  end
end

return properties
