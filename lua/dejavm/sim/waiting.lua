-- Starts a command inside Linux, and runs the simulation until that command ends.
local actions = require "dejavm.sim.actions"
local effects = require "dejavm.sim.effects"
local log = require "dejavm.sim.log"
local loop = require "dejavm.sim.loop"
local nodes = require "dejavm.sim.nodes"
local observers = require "dejavm.sim.observers"
local processes = require "dejavm.sim.processes"
local simulation = require "dejavm.sim"
local state = require "dejavm.sim.state"
local tables = require "dejavm.util.tables"
local template = require "dejavm.sim.template"
local validate = require "dejavm.util.validate"

local waiting = {}

---@class dejavm.Result
---@field status integer
---@field stdout string
---@field stderr string
---@field lost? boolean its node went down
---@field timed_out? boolean

---@param sim dejavm.Simulation
---@param index integer
---@param command dejavm.sim.Command
---@param mode? "terminal"|"put"|"get"|"export"
---@return integer id
function waiting.start(sim, index, command, mode)
  if not sim.config.is_linux then
    validate.fail "a static program that runs alone has no other commands or files; make its machine with linux = true"
  elseif not sim.config.takes_commands then
    validate.fail "this machine was stored by a release in which a single machine took no further commands"
  -- Boot first, because a message before the boot would rule out the cached boot.
  elseif nodes.instructions(sim, index) == 0 then
    loop.run(sim, { deadline_ns = nodes.NEVER, limits = { boot = true } })
  end
  if not sim.machines[index] then
    validate.fail("%s is off; %s:is_up() tells", processes.describe_node(sim, index),
      sim.config.is_single and "vm" or "node")
  end
  observers.announce(mode or "start", { node = sim.config.names[index], command = command })
  return actions.perform(sim, { kind = "start", node = index, command = command, mode = mode })
end

---@param sim dejavm.Simulation
---@param id integer
---@param deadline_ns integer
---@return dejavm.sim.Goal goal that is reached when the command ends, or can never end
function waiting.goal(sim, id, deadline_ns)
  return {
    deadline_ns = deadline_ns, limits = { command_end = true }, outlives_ending = true,
    is_done = function()
      local record = sim.state.past.processes[id]
      local is_stuck = deadline_ns >= nodes.NEVER and not sim.state.agenda[1] and nodes.is_paused(sim, record.node)
      if record.status or is_stuck then
        return { reason = is_stuck and "deadlock" or "exit", time_ns = sim.now_ns, status = record.status }
      end
    end,
  }
end

---@param sim dejavm.Simulation
---@param id integer
---@param timeout_ns? integer
---@return dejavm.Result? result nil if the time passed first, or if the command can never end
function waiting.wait(sim, id, timeout_ns)
  loop.run(sim, waiting.goal(sim, id, timeout_ns and sim.now_ns + timeout_ns or nodes.NEVER))
  local record = sim.state.past.processes[id]
  return record.status and {
    status = record.status, lost = record.is_lost, stdout = log.stream(sim, record.stdout),
    stderr = log.stream(sim, record.stderr),
  }
end

---Copies a file in or out. The simulation runs meanwhile.
---@param sim dejavm.Simulation
---@param index integer
---@param mode "put"|"get"
---@param words string[] the path, and the mode of a new file
---@param bytes? string
---@return string? bytes
---@return string? problem
function waiting.copy(sim, index, mode, words, bytes)
  local id = waiting.start(sim, index, { words = words, name = mode, env = {}, stdin = bytes }, mode)
  local result, owner = waiting.wait(sim, id), sim.config.is_single and "machine" or "node"
  if result and result.status == 0 then
    return result.stdout
  end
  local problem = ("the %s is paused for good"):format(owner)
  if result then
    problem = result.lost and ("the %s went down"):format(owner) or result.stderr
  end
  return nil, ("%s%s: %s"):format(sim.config.is_single and "" or sim.config.names[index] .. ":", words[1], problem)
end

---Reads a file from the disk of a node that is off. A copy of the node is turned on for that, alone and without its
---commands, so Linux recovers the file system as it would at a restart. The node itself stays as it is.
---@param sim dejavm.Simulation
---@param index integer
---@param path string
---@return string? bytes
---@return string? problem
function waiting.get_while_off(sim, index, path)
  if not template.is_available(sim.config.nodes[index]) then
    validate.fail "the machine is off, and one from a recording cannot be turned on; vm:save_disk exports its disk"
  end
  local _ <close> = observers.hidden()
  local name = sim.config.names[index]
  local config = tables.merged(sim.config, {
    nodes = { tables.merged(sim.config.nodes[index], { commands = {} }) }, names = { name }, index = { [name] = 1 },
  })
  local copy = simulation.new(config, { engine = sim.attachment.engine }, state.new(1, 0))
  local _ <close> = setmetatable({}, { __close = function() simulation.close(copy) end })
  copy.now_ns, copy.state.nodes[1].medium = sim.now_ns, sim.state.nodes[index].medium
  effects.start_node(copy, 1)
  return waiting.copy(copy, 1, "get", { path })
end

return waiting
