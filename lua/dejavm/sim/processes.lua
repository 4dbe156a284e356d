-- Starts and signals commands on nodes by sending messages to init, and keeps track of the output and the exit statuses
-- that init sends back.
local job = require "dejavm.image.job"
local journal = require "dejavm.sim.journal"
local log = require "dejavm.sim.log"
local names = require "dejavm.util.names"
local states = require "dejavm.sim.state"
local tables = require "dejavm.util.tables"
local validate = require "dejavm.util.validate"

local processes = {}

local MESSAGE_BYTES, KILLED = 64 << 10, 137
local KERNEL_BYTES = 64 << 20 -- An idle node needs about this much memory for itself.

---@param sim dejavm.Simulation
---@param index integer
---@return string words for a message
function processes.describe_node(sim, index)
  return sim.config.is_single and "the machine" or ("the node '%s'"):format(sim.config.names[index])
end

---Moves waiting messages into the machine's mailbox, as many as it has room for.
---@param sim dejavm.Simulation
---@param index integer
function processes.deliver_mail(sim, index)
  local mail, handle = sim.state.nodes[index].mail, sim.machines[index]
  while mail[1] and handle:has_room(#mail[1].bytes) do
    local message = table.remove(mail, 1)
    handle:enter(names.entry.number.message, message.type, message.bytes)
  end
end

---@param sim dejavm.Simulation
---@param index integer of a node that is on, and at the world's time
---@param message_type string
---@param bytes string
function processes.post(sim, index, message_type, bytes)
  table.insert(sim.state.nodes[index].mail, { type = journal.MESSAGES[message_type], bytes = bytes })
  processes.deliver_mail(sim, index)
  sim.due[index] = sim.now_ns
end

---@param sim dejavm.Simulation
---@param index integer
---@param command dejavm.sim.Command
---@param mode? "terminal"|"put"|"get"|"export" the words of the last three are a path, and perhaps one more
---@return integer id
function processes.start(sim, index, command, mode)
  local state, node = sim.state, sim.config.nodes[index]
  local defaults, id, input = job.decode(sim.machines[index]:job()), #state.past.processes + 1, command.stdin or ""
  local is_copy = mode == "put" or mode == "get" or mode == "export"
  local start = string.pack("<i8", state.id_base + id) .. job.encode {
    mode = mode or "run", directory = command.directory or defaults.directory, program = command.words[1],
    arguments = is_copy and { command.words[2] } or command.words,
    variables = tables.merged(defaults.variables, command.env), user = command.user or defaults.user,
  }
  if #start > MESSAGE_BYTES then
    validate.fail "a command's words and variables take at most 64 KiB; give it more as its stdin"
  elseif node.memory and #input > math.max(node.memory - KERNEL_BYTES, 0) then
    validate.fail("%d bytes of input do not fit in the memory of %s; give it more, or use 'files'", #input,
      processes.describe_node(sim, index))
  end
  for at = 1, #input, MESSAGE_BYTES do
    processes.post(sim, index, "input", input:sub(at, at + MESSAGE_BYTES - 1))
  end
  processes.post(sim, index, "start", start)
  state.past.processes[id] = { node = index, name = command.name, is_quiet = is_copy or nil, birth = {} }
  table.insert(state.nodes[index].running, id)
  if not is_copy then
    log.add(sim, {
      kind = "start", time_ns = sim.now_ns, node = node.name, process = id, name = command.name,
      words = command.words,
    })
  end
  return id
end

---Starts those of a node's own commands that are not running.
---@param sim dejavm.Simulation
---@param index integer
---@param is_wanted? fun(command: dejavm.sim.Command, last: integer): boolean
function processes.start_services(sim, index, is_wanted)
  local services = sim.state.nodes[index].services
  for i, command in ipairs(sim.config.nodes[index].commands) do
    local has_ended = not services[i] or sim.state.past.processes[services[i]].status
    if has_ended and (not is_wanted or is_wanted(command, services[i])) then
      services[i] = processes.start(sim, index, command)
    end
  end
end

---@param sim dejavm.Simulation
---@param index integer
---@param target integer|string a command's number, or the name of processes
---@param signal string
function processes.signal(sim, index, target, signal)
  local is_name = type(target) == "string"
  processes.post(sim, index, "signal",
    string.pack("<i8i8z", is_name and 0 or sim.state.id_base + target, names.signal.number[signal],
      is_name and target:sub(1, 255) or ""))
end

---Returns a record of a process that may be changed. Records are shared with snapshots, so this replaces the record
---with a copy. It returns nil for an id that the guest has made up.
---@param sim dejavm.Simulation
---@param index integer
---@param id integer
---@return dejavm.sim.Process?
local function changeable(sim, index, id)
  local old = sim.state.past.processes[id]
  if old and old.node == index then
    sim.state.past.processes[id] = {
      node = index, name = old.name, is_quiet = old.is_quiet, stdout = old.stdout, stderr = old.stderr,
      status = old.status, is_lost = old.is_lost, starts_again = old.starts_again, birth = old.birth,
    }
    return sim.state.past.processes[id]
  end
end

---@param sim dejavm.Simulation
---@param index integer
---@param id integer of one of the node's own commands
function processes.start_again_once_ended(sim, index, id)
  assert(changeable(sim, index, id)).starts_again = true
end

---@param sim dejavm.Simulation
---@param index integer
---@param time_ns integer
---@param id integer
---@param stream "stdout"|"stderr"
---@param bytes string
function processes.take_output(sim, index, time_ns, id, stream, bytes)
  local process = changeable(sim, index, id)
  if process then
    process[stream] = log.add_output(sim, {
      kind = "output", time_ns = time_ns, node = sim.config.names[index], process = id, name = process.name,
      stream = stream, bytes = bytes,
    }, process[stream])
  end
end

---@param sim dejavm.Simulation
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
      -- It starts again in the next quantum, because other nodes may already have finished this one.
      if process.starts_again then
        local quantum_ns = sim.config.quantum_ns
        states.add_to_agenda(sim.state, { at = time_ns - time_ns % quantum_ns + quantum_ns, revives = id })
      end
      return not process.is_quiet and log.add(sim, {
        kind = "end", time_ns = time_ns, node = sim.config.names[index], process = id, name = process.name,
        status = status,
      })
    end
  end
end

---@param sim dejavm.Simulation
---@param index integer of a node that has gone down
function processes.lose_all(sim, index)
  local node = sim.state.nodes[index]
  for _, id in ipairs(node.running) do
    local process = assert(changeable(sim, index, id))
    process.status, process.is_lost = KILLED, true
  end
  node.running, node.mail = {}, {}
end

---@param sim dejavm.Simulation of a single machine, whose main command init knows as command 1
function processes.kill_main_command(sim)
  processes.post(sim, 1, "signal", string.pack("<i8i8z", 1, names.signal.number.SIGKILL, ""))
end

return processes
