-- Turns a world's log into what its figure shows: spans and marks, by node.
local faults = require "dejavm.sim.faults"
local lines = require "dejavm.sim.log.lines"

---@class dejavm.sim.Span
---@field from_ns integer
---@field to_ns? integer nil for a moment
---@field class string
---@field label string
---@field detail? string
---@field fault? dejavm.Fault

---@class dejavm.sim.Lane
---@field off dejavm.sim.Span[]
---@field commands dejavm.sim.Span[]
---@field marks dejavm.sim.Span[]

---@class dejavm.sim.Lanes
---@field nodes table<string, dejavm.sim.Lane>
---@field faults dejavm.sim.Span[]
---@field notes dejavm.sim.Span[]
---@field open table<integer|dejavm.Fault, dejavm.sim.Span> by command or fault
---@field end_ns integer

---@param list dejavm.sim.Span[]
---@param entry dejavm.sim.LogEntry
---@param class string
---@param label string
---@param to_ns? integer
---@return dejavm.sim.Span
local function add(list, entry, class, label, to_ns)
  list[#list + 1] = {
    from_ns = entry.time_ns, to_ns = to_ns, class = class, label = label, detail = lines.sentence(entry),
    fault = entry.fault,
  }
  return list[#list]
end

---@alias dejavm.sim.Reader fun(lanes: dejavm.sim.Lanes, entry: dejavm.sim.LogEntry, lane: dejavm.sim.Lane)

---@type dejavm.sim.Reader
local function go_down(lanes, entry, lane)
  for _, span in ipairs(lane.commands) do
    if span.class == "running" then
      span.to_ns, span.class = entry.time_ns, "lost"
    end
  end
  add(lane.off, entry, "off", "off", lanes.end_ns)
end

---@type dejavm.sim.Reader
local function add_mark(lanes, entry, lane)
  local is_bad = entry.kind == "crash" or entry.is_failure
  add(lane and lane.marks or lanes.notes, entry, is_bad and "failure" or "mark", entry.text or entry.kind)
end

---@type table<string, dejavm.sim.Reader>
local readers = {
  start = function(lanes, entry, lane)
    lanes.open[entry.process] = add(lane.commands, entry, "running", entry.name, lanes.end_ns)
  end,
  ["end"] = function(lanes, entry)
    local span = lanes.open[entry.process]
    span.to_ns, span.class = entry.time_ns, entry.status == 0 and "done" or "failed"
    span.detail = ("%s; status %d"):format(span.detail, entry.status)
  end,
  fault = function(lanes, entry)
    lanes.open[entry.fault] = add(lanes.faults, entry, "fault", lines.fault(entry.fault),
      not faults.outside_form(entry.fault).is_instant and lanes.end_ns or nil)
  end,
  heal = function(lanes, entry) lanes.open[entry.fault].to_ns = entry.time_ns end,
  power = function(lanes, entry, lane)
    if not entry.is_on then
      go_down(lanes, entry, lane)
    elseif lane.off[1] then
      lane.off[#lane.off].to_ns = entry.time_ns
    end
  end,
  crash = function(lanes, entry, lane)
    go_down(lanes, entry, lane)
    add_mark(lanes, entry, lane)
  end,
}

---@param names string[]
---@param entries dejavm.sim.Entries with no frames or output
---@param end_ns integer
---@return dejavm.sim.Lanes
return function(names, entries, end_ns)
  local lanes = { nodes = {}, faults = {}, notes = {}, open = {}, end_ns = end_ns }
  for _, name in ipairs(names) do
    lanes.nodes[name] = { off = {}, commands = {}, marks = {} }
  end
  for entry in entries do
    (readers[entry.kind] or add_mark)(lanes, entry, lanes.nodes[entry.node])
  end
  return lanes
end
