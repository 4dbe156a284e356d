-- Moves a world through time. No frame arrives within a quantum of its sending, so within one the nodes
-- can run one after another. Frames and faults keep their exact times, so neither the order of the nodes nor
-- where a run stops has any effect. Quanta in which no node has work are skipped.
local alarm = require "dejavm.sim.alarm"
local effects = require "dejavm.sim.effects"
local log = require "dejavm.sim.log"
local nodes = require "dejavm.sim.nodes"
local observers = require "dejavm.sim.observers"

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

---Brings idle nodes up to the present.
---@param sim dejavm.world.Sim
---@param counts table<integer, integer> each node's instructions at its last checkpoint
local function settle(sim, counts)
  for index in ipairs(sim.plan.nodes) do
    nodes.advance(sim, index, sim.state.now_ns)
    local handle = sim.machines[index]
    if handle and select(3, handle:clock()) ~= counts[index] then
      nodes.checkpoint(sim, handle)
    end
  end
  observers.notify("world", sim)
end

---@param sim dejavm.world.Sim
---@param deadline_ns integer
---@param is_done fun(): any asked before each quantum
---@return boolean has_moved false if the world has come to rest for good
return function(sim, deadline_ns, is_done)
  local counts, has_moved, pause_ns = {}, true, alarm.pause_ns(sim.world)
  for index in ipairs(sim.plan.nodes) do
    counts[index] = sim.machines[index] and select(3, sim.machines[index]:clock())
  end
  deadline_ns = math.min(deadline_ns, alarm.hang_ns or nodes.NEVER)
  while has_moved and sim.state.now_ns < deadline_ns and not is_done() do
    if pause_ns and sim.state.now_ns >= pause_ns then
      settle(sim, counts)
      coroutine.yield()
      pause_ns = alarm.pause_ns(sim.world)
    else -- a pause waits for the end of its quantum, or `is_done` could hold sooner than without it
      local until_ns = pause_ns and pause_ns + -pause_ns % sim.plan.quantum_ns or deadline_ns
      has_moved = step(sim, math.min(deadline_ns, until_ns))
    end
  end
  settle(sim, counts)
  alarm.check_hang(sim.state.now_ns)
  return has_moved
end
