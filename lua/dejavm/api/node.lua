-- The methods of one node. A single machine has them too, since it is its own only node. docs/lua.md and
-- docs/worlds.md are the reference.
local actions = require "dejavm.sim.actions"
local comparing = require "dejavm.sim.comparing"
local configs = require "dejavm.sim.config"
local core = require "dejavm.core"
local disks = require "dejavm.sim.disks"
local journal = require "dejavm.sim.journal"
local kinds = require "dejavm.sim.faults.kinds"
local nodes = require "dejavm.sim.nodes"
local objects = require "dejavm.api.objects"
local observers = require "dejavm.sim.observers"
local places = require "dejavm.image.places"
local probed = require "dejavm.probes.process"
local probing = require "dejavm.sim.probing"
local process = require "dejavm.api.process"
local processes = require "dejavm.sim.processes"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"
local waiting = require "dejavm.sim.waiting"

---@class dejavm.AnyNode
local Node = {}

---@param sim dejavm.Simulation
---@param index integer
local function fail_as_off(sim, index)
  validate.fail("%s is off; %s:is_up() tells", processes.describe_node(sim, index), sim.config.is_single and "vm"
    or "node")
end

---A single machine can still be looked at after its power is cut, as it can after any other end.
---@param node any
---@return dejavm.core.Machine
local function handle_of(node)
  local sim, index = objects.node(node)
  return sim.machines[index] or sim.config.is_single and nodes.last_machine(sim, index) or fail_as_off(sim, index)
end

---@param node any
---@param address any
---@param wanted any a process
---@return integer address
---@return dejavm.probes.Process? owner
---@return integer? size
local function resolve(node, address, wanted)
  return probing.resolve((objects.node(node)), handle_of(node), kinds.check_address(address, "an address"), wanted)
end

---Changes the node's machine through its journal.
---@param node any
---@param entry dejavm.Entry checked
local function enter(node, entry)
  local sim, index = objects.node(node)
  if not sim.machines[index] then
    fail_as_off(sim, index)
  end
  entry.time_ns = sim.now_ns
  observers.announce(entry.kind, entry)
  actions.perform(sim, { kind = "enter", node = index, entry = entry })
end

---The address and size of a symbol.
---@param name string
---@param wanted? string|integer the process; here and below, the likeliest by default
---@return integer address
---@return integer size
function Node:symbol(name, wanted)
  local address, _, size = resolve(self, validate.text(name, "a symbol's name"), wanted)
  return address, assert(size)
end

---@param address integer|string
---@param wanted? string|integer
---@return dejavm.core.Place
function Node:locate(address, wanted)
  return places.locate(handle_of(self), resolve(self, address, wanted))
end

---@param address integer|string
---@param size integer|string
---@param wanted? string|integer
---@return string
function Node:read(address, size, wanted)
  local start, owner = resolve(self, address, wanted)
  size = units.size(size, "the size")
  return owner and probing.read(owner, start, size) or handle_of(self):read(start, size)
end

---Reads memory at the addresses that snapshot:diff gives, which for Linux are physical.
---@param address integer
---@param size integer|string
---@return string
function Node:read_physical(address, size)
  local snapshot <close> = handle_of(self):snapshot()
  return comparing.read(snapshot, address, size)
end

---@param address integer|string
---@param bytes string
---@param wanted? string|integer
function Node:write(address, bytes, wanted)
  local start, owner = resolve(self, address, wanted)
  bytes = validate.bytes(bytes, "bytes")
  if not owner then
    return enter(self, { kind = "write", address = start, bytes = bytes })
  end
  for _, piece in ipairs(probing.prepare_write(objects.node(self), owner, start, #bytes)) do
    local part = bytes:sub(piece.offset + 1, piece.offset + piece.size)
    enter(self, { kind = "write", address = piece.address, bytes = part })
  end
end

---@param wanted? string|integer
---@return dejavm.Frame[] frames the innermost first; none if no process runs
function Node:backtrace(wanted)
  local view = probing.candidates(objects.node(self), handle_of(self), wanted)[1]
  return view and view:backtrace() or {}
end

---The user's processes, the oldest first.
---@return { pid: integer, name: string, parent: integer, threads: integer[] }[]
function Node:processes()
  local list = {}
  for i, view in ipairs(probed.list(handle_of(self))) do
    list[i] = { pid = view.pid, name = view.name, parent = view.parent, threads = {} }
    for j, thread in ipairs(view.threads) do
      list[i].threads[j] = thread.thread
    end
  end
  return list
end

---Registers of up to 64 bits are integers, and wider ones are strings.
---@param thread? integer
---@return table<string, integer|string>
function Node:registers(thread)
  local registers = handle_of(self):registers(thread and validate.integer(1)(thread, "the thread"))
  for name, bytes in pairs(registers) do
    registers[name] = #bytes <= 8 and string.unpack("<I" .. #bytes, bytes) or bytes
  end
  return registers
end

---@param name string
---@param value integer
---@param thread? integer
function Node:set_register(name, value, thread)
  local threads, current = handle_of(self):threads()
  thread = thread or current and threads[current].number or 1
  local entry = { kind = "register", time_ns = 0, name = name, value = value, thread = thread }
  enter(self, journal.check(entry, "register"))
end

---@return integer time_ns of the simulation
---@return integer exits
---@return integer? instructions of the node's present life
function Node:time()
  local _, exits, instructions = handle_of(self):clock()
  return objects.node(self).now_ns, exits, instructions
end

---@return dejavm.Entry[] entries of the node's present life
function Node:journal()
  return journal.read(handle_of(self))
end

---The end of what the kernel has printed. A static program that runs alone has none, nor has a world's node that is
---off.
---@return string?
function Node:console()
  local sim, index = objects.node(self)
  return (sim.machines[index] or sim.config.is_single) and handle_of(self):console() or nil
end

---@return boolean
function Node:is_up()
  local sim, index = objects.node(self)
  return sim.machines[index] ~= nil
end

---@param command string|table a line for the shell, or a list of words
---@return dejavm.Process
function Node:start(command)
  local sim, index = objects.node(self)
  return process.wrap(sim, waiting.start(sim, index, configs.check_command(command, "the command")))
end

---Writes a file and syncs it, making its folders. The simulation runs meanwhile.
---@param path string
---@param bytes string
---@param mode? string in octal, as "755"
function Node:put(path, bytes, mode)
  local sim, index = objects.node(self)
  if mode and not validate.text(mode, "the mode"):find "^[0-7][0-7][0-7][0-7]?$" then
    validate.fail("the mode must be in octal, as \"755\", not %s", validate.show(mode))
  end
  local _, problem = waiting.copy(sim, index, "put", { validate.text(path, "the path"), mode and tostring(mode) },
    validate.bytes(bytes, "the content"))
  if problem then
    validate.fail("cannot write %s", problem)
  end
end

---Reads a file. The simulation runs meanwhile, unless the node is off and the file comes from its disk.
---@param path string
---@return string? bytes
---@return string? problem
function Node:get(path)
  local sim, index = objects.node(self)
  path = validate.text(path, "the path")
  if not sim.machines[index] and sim.config.nodes[index].disk then
    return waiting.get_while_off(sim, index, path)
  end
  return waiting.copy(sim, index, "get", { path })
end

---How many writes a power cut would now put at risk, which are those in the disk's cache.
---@return integer
function Node:unflushed_writes()
  local sim, index = objects.node(self)
  return sim.machines[index] and sim.machines[index]:cached_writes() or 0
end

---@param node any
---@return dejavm.core.Machine handle that holds the disk, whether the node is on or off
---@return integer size
local function disk_of(node)
  local sim, index = objects.node(node)
  local disk = sim.config.nodes[index].disk
    or validate.fail("%s has no disk; give it disk = true", processes.describe_node(sim, index))
  return assert(nodes.last_machine(sim, index)), disk.size
end

---@param offset integer|string
---@param size integer|string
---@return string
function Node:read_disk(offset, size)
  local handle, disk_size = disk_of(self)
  offset, size = units.size(offset, "the offset"), units.size(size, "the size")
  if size > disk_size - offset then
    validate.fail("%d bytes at offset %d pass the end of the disk, which has %d", size, offset, disk_size)
  end
  local snapshot <close> = handle:snapshot()
  return comparing.read(snapshot, core.disk_address() + offset, size)
end

---Writes the disk to a file of the host, as a raw image.
---@param path string
function Node:save_disk(path)
  local handle, size = disk_of(self)
  disks.export(handle, size, validate.text(path, "the path"))
end

return { methods = Node, handle_of = handle_of, enter = enter }
