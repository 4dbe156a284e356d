-- Nodes and their commands as scripts see them. docs/worlds.md is the reference.
local log = require "dejavm.sim.log"
local loop = require "dejavm.sim.loop"
local names = require "dejavm.util.names"
local nodes = require "dejavm.sim.nodes"
local objects = require "dejavm.sim.objects"
local observers = require "dejavm.sim.observers"
local plan = require "dejavm.sim.config"
local processes = require "dejavm.sim.processes"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

---@class dejavm.Node
---@field name string
---@field address string
local Node = {}

---@class dejavm.Process
---@field id integer
local Process = {}

local wrap_node, node_inside = objects.class("node", Node)
local wrap_process, process_inside = objects.class("process", Process)

local TIMED_OUT = 124

---A restore can take a world back to before a command, and a new one can then get its number.
---@param process dejavm.Process
---@return dejavm.world.Process
---@return dejavm.world.Sim
local function record_of(process)
  local inside = process_inside(process)
  local record = inside.sim.state.processes[inside.id]
  if not record or record.birth ~= inside.birth then
    validate.fail("the command '%s' was not started in this history of the world, which a restore has changed; "
      .. "world:process(%d) gives the one that has its id now, if there is one", inside.name, inside.id)
  end
  return record, inside.sim
end

---@param sim dejavm.world.Sim
---@param id integer
---@return dejavm.Process
local function process_of(sim, id)
  local record = sim.state.processes[id] or validate.fail("there is no command number %s", id)
  return wrap_process({ sim = sim, id = id, birth = record.birth, name = record.name }, { id = id })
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
  local record, sim = record_of(self)
  signal = names.signal.check(signal or "SIGTERM", "the signal")
  observers.announce("signal", { command = record.name, signal = signal })
  if not record.status then
    processes.signal(sim, record.node, process_inside(self).id, signal)
  end
end

---@class dejavm.Result
---@field status integer
---@field stdout string
---@field stderr string
---@field lost? boolean its node went down
---@field timed_out? boolean

---Runs the world until the command ends.
---@param timeout? string|number
---@return dejavm.Result? result nil if the time passed first, or it can never end
function Process:wait(timeout)
  local _, sim = record_of(self)
  local id, timeout_ns = process_inside(self).id, timeout and units.duration(timeout, "the time-out")
  observers.announce("wait", { command = id, timeout = timeout_ns })
  loop(sim, timeout_ns and sim.state.now_ns + timeout_ns or nodes.NEVER, function()
    local waited_for = sim.state.processes[id]
    return waited_for.status or not timeout_ns and not sim.state.agenda[1] and nodes.is_paused(sim, waited_for.node)
  end)
  local record = record_of(self)
  return record.status and {
    status = record.status, lost = record.is_lost,
    stdout = log.stream(sim, record.stdout), stderr = log.stream(sim, record.stderr),
  }
end

---@param node dejavm.Node
---@param command dejavm.world.Command
---@param mode? "put"|"get"
---@return dejavm.Process
local function start(node, command, mode)
  local inside = node_inside(node)
  if not inside.sim.machines[inside.index] then
    validate.fail("the node '%s' is off; node:is_up() tells", inside.sim.plan.names[inside.index])
  end
  observers.announce(mode or "start", { node = inside.sim.plan.names[inside.index], command = command })
  return process_of(inside.sim, processes.start(inside.sim, inside.index, command, mode))
end

---@param command string|table a line for the shell, or a list of words
---@return dejavm.Process
function Node:start(command)
  return start(self, plan.check_command(command, "the command"))
end

---Starts a command, and runs the world until it ends. After the time-out it is killed.
---@param command string|table
---@param timeout? string|number
---@return dejavm.Result
function Node:run(command, timeout)
  local checked = plan.check_command(command, "the command", { timeout = units.duration })
  timeout = timeout and units.duration(timeout, "the time-out") or (checked --[[@as table]]).timeout
  local process = start(self, checked)
  local result = process:wait(timeout)
  if not result and not timeout then
    validate.fail("the command '%s' can never end: %s", checked.name,
      nodes.is_paused(node_inside(self).sim, node_inside(self).index) and "its node is paused for good"
      or "nothing will ever happen again")
  elseif not result then
    process:signal "SIGKILL"
  end
  return result or { status = TIMED_OUT, timed_out = true, stdout = process:output(), stderr = process:output "stderr" }
end

---@param node dejavm.Node
---@param mode "put"|"get"
---@param words string[]
---@param bytes? string
---@return string? bytes
---@return string? problem
local function copy(node, mode, words, bytes)
  local result = start(node, { words = words, name = mode, env = {}, stdin = bytes }, mode):wait()
  local problem = "the node is paused for good"
  if result and result.status == 0 then
    return result.stdout
  elseif result then
    problem = result.lost and "the node went down" or result.stderr
  end
  return nil, ("%s:%s: %s"):format(node.name, words[1], problem)
end

---Writes a file and syncs it, making its folders. The world runs meanwhile.
---@param path string
---@param bytes string
---@param mode? string in octal, as "755"
function Node:put(path, bytes, mode)
  if mode and not validate.text(mode, "the mode"):find "^[0-7][0-7][0-7][0-7]?$" then
    validate.fail("the mode must be in octal, as \"755\", not %s", validate.show(mode))
  end
  local _, problem = copy(self, "put", { validate.text(path, "the path"), mode and tostring(mode) },
    validate.bytes(bytes, "the content"))
  if problem then
    validate.fail("cannot write %s", problem)
  end
end

---Reads a file. The world runs meanwhile.
---@param path string
---@return string? bytes
---@return string? problem
function Node:get(path)
  return copy(self, "get", { validate.text(path, "the path") })
end

---The last start of one of the node's own commands.
---@param which? integer|string its place in `commands` or its name; the first by default
---@return dejavm.Process
function Node:command(which)
  local inside, known = node_inside(self), {}
  for i, command in ipairs(inside.sim.plan.nodes[inside.index].commands) do
    if i == (which or 1) or command.name == which then
      return process_of(inside.sim, inside.sim.state.nodes[inside.index].services[i])
    end
    known[i] = command.name
  end
  return validate.unknown(("command of the node '%s':"):format(self.name), which or 1, known)
end

---@return boolean
function Node:is_up()
  local inside = node_inside(self)
  return inside.sim.machines[inside.index] ~= nil
end

---How many writes a power cut would now put at risk: those in the disk's cache.
---@return integer
function Node:unflushed_writes()
  local inside = node_inside(self)
  return inside.sim.machines[inside.index] and inside.sim.machines[inside.index]:cached_writes() or 0
end

---The end of what its kernel has printed; nil while it is off.
---@return string?
function Node:console()
  local inside = node_inside(self)
  return inside.sim.machines[inside.index] and inside.sim.machines[inside.index]:console()
end

---@param sim dejavm.world.Sim
---@param index integer
---@return dejavm.Node
local function node_of(sim, index)
  local own = sim.plan.nodes[index]
  return wrap_node({ sim = sim, index = index }, { name = own.name, address = own.address })
end

return { node_of = node_of, process_of = process_of }
