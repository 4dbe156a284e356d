-- Moves a world through time. No frame arrives within a quantum of its sending, so within one the nodes
-- can run one after another. Frames and faults keep their exact times, so neither the order of the nodes nor
-- where a run stops has any effect. Quanta in which no node has work are skipped.
local effects = require "dejavm.world.effects"
local log = require "dejavm.world.log"
local nodes = require "dejavm.world.nodes"
local objects = require "dejavm.world.objects"
local settings = require "dejavm.settings"

---@param sim dejavm.world.Sim
---@param deadline_ns integer
---@return boolean has_moved false if nothing will ever happen again
local function step(sim, deadline_ns)
  local state, due, quantum_ns = sim.state, sim.due, sim.plan.quantum_ns
  local first_ns = math.max(math.min(table.unpack(due)), state.now_ns)
  local until_ns = math.min(deadline_ns, state.agenda[1] and state.agenda[1].at or nodes.NEVER,
    first_ns - first_ns % quantum_ns + quantum_ns)
  if until_ns >= nodes.NEVER // 2 and deadline_ns >= nodes.NEVER then
    return false
  end
  for index = 1, #due do
    if due[index] < until_ns then
      nodes.advance(sim, index, until_ns)
    end
  end
  state.now_ns = until_ns
  log.flush(sim)
  effects.catch_up(sim)
  return true
end

---@param sim dejavm.world.Sim
---@param deadline_ns integer
---@param is_done fun(): any asked before each quantum
---@return boolean has_moved false if the world has come to rest for good
return function(sim, deadline_ns, is_done)
  local counts, has_moved, hang_ns = {}, true, settings.hang_ns or nodes.NEVER
  for index in ipairs(sim.plan.nodes) do
    counts[index] = sim.machines[index] and select(3, sim.machines[index]:clock())
  end
  while has_moved and sim.state.now_ns < math.min(deadline_ns, hang_ns) and not is_done() do
    has_moved = step(sim, math.min(deadline_ns, hang_ns))
  end
  for index in ipairs(sim.plan.nodes) do
    nodes.advance(sim, index, sim.state.now_ns)
    local handle = sim.machines[index]
    if handle and select(3, handle:clock()) ~= counts[index] then
      nodes.checkpoint(sim, handle)
    end
  end
  objects.announce_stop(sim)
  return sim.state.now_ns >= hang_ns and error(settings.HANG, 0) or has_moved
end
