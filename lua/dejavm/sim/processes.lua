-- Commands on nodes: the messages that start and signal them, and the events that tell of them.
local encode_job = require "dejavm.image.job"
local journal = require "dejavm.sim.journal"
local log = require "dejavm.sim.log"
local names = require "dejavm.util.names"
local settings = require "dejavm.util.settings"
local states = require "dejavm.sim.state"
local tables = require "dejavm.util.tables"
local validate = require "dejavm.util.validate"

local processes = {}

local MESSAGE_BYTES, KILLED = 64 << 10, 137
local KERNEL_BYTES = 64 << 20 -- about what an idle node needs for itself

---Gives the machine as much of its mail as it has room for.
---@param sim dejavm.world.Sim
---@param index integer
function processes.deliver_mail(sim, index)
  local mail, handle = sim.state.nodes[index].mail, sim.machines[index]
  while mail[1] and handle:has_room(#mail[1].bytes) do
    local message = table.remove(mail, 1)
    handle:enter(names.entry.number.message, message.type, message.bytes)
  end
end

---@param sim dejavm.world.Sim
---@param index integer of a node that is on, and at the world's time
---@param message_type string
---@param bytes string
function processes.post(sim, index, message_type, bytes)
  table.insert(sim.state.nodes[index].mail, { type = journal.MESSAGES[message_type], bytes = bytes })
  processes.deliver_mail(sim, index)
  sim.due[index] = sim.state.now_ns
end

---@param sim dejavm.world.Sim
---@param index integer
---@param command dejavm.world.Command
---@param mode? "put"|"get" for a copy, whose words are the path and the mode
---@return integer id
function processes.start(sim, index, command, mode)
  local state, node = sim.state, sim.plan.nodes[index]
  local defaults, id, input = assert(node.template).job, #state.processes + 1, command.stdin or ""
  local start = string.pack("<i8", id) .. encode_job {
    mode = mode or "run", directory = command.directory or defaults.directory, program = command.words[1],
    arguments = mode and { command.words[2] } or command.words,
    variables = tables.merged(defaults.variables, command.env),
  }
  if #start > MESSAGE_BYTES then
    validate.fail "a command's words and variables take at most 64 KiB; give it more as its stdin"
  elseif #input > (node.machine.memory or settings.memory) - KERNEL_BYTES and input ~= "" then
    validate.fail("%d bytes of input do not fit in the memory of the node '%s'; give it more, or use 'files'",
      #input, node.name)
  end
  for at = 1, #input, MESSAGE_BYTES do
    processes.post(sim, index, "input", input:sub(at, at + MESSAGE_BYTES - 1))
  end
  processes.post(sim, index, "start", start)
  state.processes[id] = { node = index, name = command.name, is_quiet = mode ~= nil, birth = {} }
  table.insert(state.nodes[index].running, id)
  if not mode then
    log.add(sim, {
      kind = "start", time_ns = state.now_ns, node = node.name, process = id, name = command.name,
      words = command.words,
    })
  end
  return id
end

---Starts those of a node's own commands that are not running.
---@param sim dejavm.world.Sim
---@param index integer
---@param is_wanted? fun(command: dejavm.world.Command, last: integer): boolean
function processes.start_services(sim, index, is_wanted)
  local services = sim.state.nodes[index].services
  for i, command in ipairs(sim.plan.nodes[index].commands) do
    local has_ended = not services[i] or sim.state.processes[services[i]].status
    if has_ended and (not is_wanted or is_wanted(command, services[i])) then
      services[i] = processes.start(sim, index, command)
    end
  end
end

---@param sim dejavm.world.Sim
---@param index integer
---@param target integer|string a command's number, or the name of processes
---@param signal string
function processes.signal(sim, index, target, signal)
  local is_name = type(target) == "string"
  processes.post(sim, index, "signal",
    string.pack("<i8i8z", is_name and 0 or target, names.signal.number[signal], is_name and target:sub(1, 255) or ""))
end

---Records are shared with snapshots, so a change makes a new one. A guest can name any number.
---@param sim dejavm.world.Sim
---@param index integer
---@param id integer
---@return dejavm.world.Process?
local function changeable(sim, index, id)
  local old = sim.state.processes[id]
  if old and old.node == index then
    sim.state.processes[id] = {
      node = index, name = old.name, is_quiet = old.is_quiet, stdout = old.stdout, stderr = old.stderr,
      status = old.status, is_lost = old.is_lost, starts_again = old.starts_again, birth = old.birth,
    }
    return sim.state.processes[id]
  end
end

---@param sim dejavm.world.Sim
---@param index integer
---@param id integer of one of the node's own commands
function processes.start_again_once_ended(sim, index, id)
  assert(changeable(sim, index, id)).starts_again = true
end

---@param sim dejavm.world.Sim
---@param index integer
---@param time_ns integer
---@param id integer
---@param stream "stdout"|"stderr"
---@param bytes string
function processes.take_output(sim, index, time_ns, id, stream, bytes)
  local process = changeable(sim, index, id)
  if process then
    process[stream] = log.add_output(sim, {
      kind = "output", time_ns = time_ns, node = sim.plan.names[index], process = id, name = process.name,
      stream = stream, bytes = bytes,
    }, process[stream])
  end
end

---@param sim dejavm.world.Sim
---@param index integer
---@param time_ns integer
---@param id integer
---@param status integer
function processes.take_end(sim, index, time_ns, id, status)
  local running = sim.state.nodes[index].running
  for at = 1, #running do
    local process = running[at] == id and changeable(sim, index, table.remove(running, at))
    if process then
      process.status = status
      if process.starts_again then -- after this quantum, which other nodes may have finished
        local quantum_ns = sim.plan.quantum_ns
        states.add_to_agenda(sim.state, { at = time_ns - time_ns % quantum_ns + quantum_ns, revives = id })
      end
      return not process.is_quiet and log.add(sim, {
        kind = "end", time_ns = time_ns, node = sim.plan.names[index], process = id, name = process.name,
        status = status,
      })
    end
  end
end

---@param sim dejavm.world.Sim
---@param index integer of a node that has gone down
function processes.lose_all(sim, index)
  local node = sim.state.nodes[index]
  for _, id in ipairs(node.running) do
    local process = assert(changeable(sim, index, id))
    process.status, process.is_lost = KILLED, true
  end
  node.running, node.mail = {}, {}
end

return processes
