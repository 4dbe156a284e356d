-- Decides what a run of the guided strategy may know about earlier runs. That must not depend on which runs happen to
-- have ended, or on the shard. So the runs are divided into islands of ISLAND runs, which know nothing of each other. A
-- run knows the runs of its own island that are at least LAG before it.
local tables = require "dejavm.util.tables"
local validate = require "dejavm.util.validate"

---@class dejavm.explore.Discovery
---@field run integer
---@field position integer
---@field edges integer how many were new
---@field assertions string[] those that were
---@field plan dejavm.explore.Plan

---@class dejavm.explore.Guide
---@field strategy dejavm.explore.Strategy
---@field through integer the last run that has been taken in
---@field discoveries dejavm.explore.Discovery[]
---@field is_known table<string, boolean> by edge
---@field known dejavm.explore.Knowledge
local Guide = { ISLAND = 1024, LAG = 8 }
Guide.__index = Guide

---@param run integer
---@return integer run the first of its island
function Guide.island_start(run)
  return run - (run - 1) % Guide.ISLAND
end

---@param strategy dejavm.explore.Strategy
---@return dejavm.explore.Guide
function Guide.new(strategy)
  return setmetatable({ strategy = strategy, through = -1 }, Guide)
end

---@param run integer
---@param own dejavm.explore.Campaign
---@return boolean # all that it may know has ended
function Guide.may_start(run, own)
  return run - Guide.LAG < math.max(own.next, Guide.island_start(run))
end

---@param scouting dejavm.explore.Scouting
---@param sighting dejavm.explore.Sighting
function Guide:take_in(scouting, sighting)
  local edges, names = {}, {}
  for edge in sighting.edges:gmatch "...." do
    edges[#edges + 1], self.is_known[edge] = not self.is_known[edge] and edge or nil, true
  end
  for _, name in ipairs(sighting.names) do
    names[#names + 1], self.known.names[name] = not self.known.names[name] and name or nil, true
  end
  if edges[1] or names[1] then
    self.known.edges = self.known.edges .. table.concat(edges)
    self.discoveries[#self.discoveries + 1] = {
      run = scouting.run, position = sighting.position, edges = #edges, assertions = names, plan = scouting.plan,
    }
  end
end

---Chooses where a run starts, and tells it which code and assertions are already known. It must be called in the order
---of the runs' numbers.
---@param task dejavm.explore.Task is given its place and its knowledge
---@param own dejavm.explore.Campaign
---@param draw dejavm.explore.Draw
function Guide:direct(task, own, draw)
  local first = Guide.island_start(task.run)
  if self.through < first - 1 then
    self.through, self.discoveries, self.is_known, self.known = first - 1, {}, {}, { edges = "", names = {} }
  end
  for _, scouting in ipairs(own.scoutings) do
    local is_due = scouting.run > self.through and scouting.run <= task.run - Guide.LAG
    for _, sighting in ipairs(is_due and scouting.sightings or {}) do
      self:take_in(scouting, sighting)
    end
  end
  self.through = math.max(self.through, task.run - Guide.LAG)
  local chosen = self.strategy.choose(self.discoveries, draw)
  if chosen and not (type(chosen) == "table" and chosen.plan) then
    validate.fail("a strategy's 'choose' must return one of the discoveries or nil, not %s", validate.show(chosen))
  end
  task.from = chosen and { plan = chosen.plan, position = chosen.position }
  task.known = { edges = self.known.edges, names = tables.merged(self.known.names) }
end

return Guide
