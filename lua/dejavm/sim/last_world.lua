-- Follows which world ran last, so that a report or a recording can say how it ended. A world's hash is slow to
-- compute, so it is taken only when the world is closed, or when someone asks.
local observers = require "dejavm.sim.observers"
local simulation = require "dejavm.sim"

---@class dejavm.LastWorld
---@field sim? dejavm.Simulation while it is open, and no single machine has run since
---@field ending? dejavm.WorldEnd
---@field describe? fun(sim: dejavm.Simulation): string? gives the `description` of the ending
local LastWorld = {}
LastWorld.__index = LastWorld

---@param describe? fun(sim: dejavm.Simulation): string?
---@return dejavm.LastWorld
function LastWorld.new(describe)
  return setmetatable({ describe = describe }, LastWorld)
end

---@param sim? dejavm.Simulation the world that has run; nil for a single machine
function LastWorld:see(sim)
  self.sim, self.ending = sim, nil
end

---@return table guard as observers.add gives it
function LastWorld:observe()
  return observers.add {
    checkpoint = function(_, sim) self:see(sim) end,
    world = function(sim) self:see(sim) end,
    closing = function(sim)
      if sim == self.sim then
        self:get()
      end
    end,
  }
end

---@return dejavm.WorldEnd?
function LastWorld:get()
  local sim = self.sim
  if sim then
    local hash = simulation.hash(sim)
    self.sim, self.ending = nil, {
      time_ns = sim.now_ns, state = hash.state, memory = hash.memory, registers = hash.registers,
      description = self.describe and self.describe(sim),
    }
  end
  return self.ending
end

return LastWorld
