-- Commands that a script has started inside Linux. docs/worlds.md is the reference.
local actions = require "dejavm.sim.actions"
local log = require "dejavm.sim.log"
local names = require "dejavm.util.names"
local objects = require "dejavm.api.objects"
local observers = require "dejavm.sim.observers"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"
local waiting = require "dejavm.sim.waiting"

---@class dejavm.Process
---@field id integer
local Process = {}

---A restore can take a simulation back to before a command, and a new one can then get its number.
---@param process dejavm.Process
---@return dejavm.sim.Process
---@return dejavm.Simulation
---@return integer id
local function record_of(process)
  local inside = objects.unwrap(process, "process")
  local sim = inside.sim
  local owner, record = sim.config.is_single and "machine" or "world", sim.state.past.processes[inside.id]
  if sim.is_closed then
    validate.fail("the %s is closed", owner)
  elseif not record or record.birth ~= inside.birth then
    validate.fail("the command '%s' was not started in this history of the %s, which a restore has changed; "
      .. "%s:process(%d) gives the one that has its id now, if there is one", inside.name, owner,
      sim.config.is_single and "vm" or "world", inside.id)
  end
  return record, sim, inside.id
end

---@return integer? status once it has ended: its own, or 128 + the signal
function Process:status()
  return record_of(self).status
end

---@param stream? "stdout"|"stderr"
---@return string
function Process:output(stream)
  stream = validate.one_of("stream", { "stdout", "stderr" })(stream or "stdout", "the stream")
  local record, sim = record_of(self)
  return log.stream(sim, record[stream])
end

---@param signal? string|integer SIGTERM by default
function Process:signal(signal)
  local record, sim, id = record_of(self)
  signal = names.signal.check(signal or "SIGTERM", "the signal")
  observers.announce("signal", { command = record.name, signal = signal })
  if not record.status then
    actions.perform(sim, { kind = "signal", node = record.node, process = id, signal = signal })
  end
end

---Runs the simulation until the command ends.
---@param timeout? string|number
---@return dejavm.Result? result nil if the time passed first, or if it can never end
function Process:wait(timeout)
  local _, sim, id = record_of(self)
  local timeout_ns = timeout and units.duration(timeout, "the time-out")
  observers.announce("wait", { command = id, timeout = timeout_ns })
  return waiting.wait(sim, id, timeout_ns)
end

objects.define("process", Process)

return {
  ---@param sim dejavm.Simulation
  ---@param id integer
  ---@return dejavm.Process
  wrap = function(sim, id)
    local record = sim.state.past.processes[id] or validate.fail("there is no command number %s", id)
    return objects.wrap("process", { sim = sim, id = id, birth = record.birth, name = record.name }, { id = id })
  end,
}
