-- The methods of a world that show what has happened in it. docs/worlds.md is the reference.
local draw = require "dejavm.sim.log.figure"
local files = require "dejavm.util.files"
local lanes_of = require "dejavm.sim.log.lanes"
local lines = require "dejavm.sim.log.lines"
local log = require "dejavm.sim.log"
local validate = require "dejavm.util.validate"
local write_pcap = require "dejavm.sim.log.pcap"

local views = {}

local PART_OF_KIND = { frame = "frames", output = "output" }

---@param sim dejavm.Simulation
---@param write fun(line: string)
local function write_log(sim, write)
  local writer = lines.writer(sim.config.names, write)
  for entry in log.entries(sim, "chain", "output") do
    writer:take(entry)
  end
  writer:finish(sim.now_ns)
end

---@param path any
---@param what string
---@param fill fun(write: fun(bytes: string))
local function save(path, what, fill)
  files.write(validate.text(path, "the path"), what, fill)
end

---Entries are shared with snapshots and the schedule, so a script gets copies.
---@param value any
---@return any
local function copy(value)
  if type(value) ~= "table" then
    return value
  end
  local new = {}
  for key, item in pairs(value) do
    if key ~= "earlier" then
      new[key] = copy(item)
    end
  end
  return new
end

---@param sim dejavm.Simulation
---@return string
function views.log(sim)
  local pieces = {}
  write_log(sim, function(line) pieces[#pieces + 1] = line end)
  return table.concat(pieces)
end

---@param sim dejavm.Simulation
---@param kind? string
---@return dejavm.sim.LogEntry[]
function views.history(sim, kind)
  kind = kind ~= nil and validate.text(kind, "the kind") or nil
  local entries, parts = {}, kind and { PART_OF_KIND[kind] or "chain" } or { "chain", "output", "frames" }
  for entry in log.entries(sim, table.unpack(parts)) do
    if entry.kind == (kind or entry.kind) then
      entries[#entries + 1] = copy(entry)
      entries[#entries].number = nil
    end
  end
  return entries
end

---@param sim dejavm.Simulation
---@param path string
function views.save_log(sim, path)
  save(path, "the log", function(write) write_log(sim, write) end)
end

---@param sim dejavm.Simulation
---@param path string
function views.save_pcap(sim, path)
  save(path, "the frames", function(write)
    write_pcap(sim.config, log.entries(sim, "frames"), write)
  end)
end

---@param sim dejavm.Simulation
---@param path string
function views.save_timeline(sim, path)
  save(path, "the timeline", function(write)
    local lanes = lanes_of(sim.config.names, log.entries(sim, "chain"), sim.now_ns)
    write(draw(sim.config.names, lanes, log.entries(sim, "frames")))
  end)
end

return views
