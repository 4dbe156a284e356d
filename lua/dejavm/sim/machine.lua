-- Machines and snapshots as scripts see them. docs/lua.md is the reference.
local alarm = require "dejavm.sim.alarm"
local boot = require "dejavm.image.boot"
local core = require "dejavm.core"
local faults = require "dejavm.sim.machine_faults"
local journal = require "dejavm.sim.journal"
local observers = require "dejavm.sim.observers"
local overwriting = require "dejavm.util.overwriting"
local places = require "dejavm.image.places"
local properties = require "dejavm.sim.properties"
local recipe = require "dejavm.sim.recipe"
local settings = require "dejavm.util.settings"
local stops = require "dejavm.sim.stops"
local tables = require "dejavm.util.tables"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

local perf_map = os.getenv "DEJAVM_PERF_MAP" and require "dejavm.sim.perf_map"

---@class dejavm.Machine
local Machine = {}

---@class dejavm.Snapshot
local Snapshot = {}

-- Objects are empty tables, which scripts may hang their own fields on.
local handles = setmetatable({}, { __mode = "k" })
local attachments = setmetatable({}, { __mode = "k" }) -- how each runs in this process, for branches to inherit

---@param name string
---@param methods table
---@return fun(handle: userdata, attachment: table): any wrap
---@return fun(object: any): any unwrap
local function class(name, methods)
  local metatable = { __name = "dejavm." .. name, __index = methods }
  function metatable.__close(object) methods.close(object) end
  local function wrap(handle, attachment)
    local object = setmetatable({}, metatable)
    handles[object], attachments[object] = handle, attachment
    return object
  end
  local function unwrap(object)
    if getmetatable(object) ~= metatable then
      validate.fail("expected a %s, not %s; methods are called with a colon", name, validate.show(object))
    end
    return handles[object]
  end
  return wrap, unwrap
end

local wrap_machine, machine_handle = class("machine", Machine)
local wrap_snapshot, snapshot_handle = class("snapshot", Snapshot)

---The address and size of a symbol.
---@param name string
---@return integer address
---@return integer size
function Machine:symbol(name)
  local handle = machine_handle(self)
  local address, size = places.symbol(handle, validate.text(name, "a symbol's name"))
  if not address then
    local known = places.symbol_names(handle)
    if handle:identity().boot then
      validate.fail("unknown symbol '%s': a Linux guest has only the kernel's, such as '%s'; for a program's own, link "
        .. "it with -static, so that it runs alone", name, validate.nearest(name, known))
    elseif #known == 0 then
      validate.fail("unknown symbol '%s': the program is stripped", name)
    end
    validate.unknown("symbol", name, known)
  end
  ---@cast address integer
  ---@cast size integer
  return address, size
end

---@param vm dejavm.Machine
---@param address any
---@return integer
local function resolve(vm, address)
  address = faults.check_address(address, "an address")
  return type(address) == "string" and vm:symbol(address) or address
end

---@param vm dejavm.Machine
---@param entry dejavm.Entry
local function enter(vm, entry)
  local handle = machine_handle(vm)
  entry.time_ns = handle:clock()
  entry = journal.check(entry, entry.kind)
  if entry.fault and entry.fault.address then
    entry.fault.address = resolve(vm, entry.fault.address)
  end
  observers.announce(entry.kind, entry)
  journal.enter(handle, entry)
end

local run_keys = {
  time = units.duration, at = units.duration, exits = validate.integer(0, 1 << 62), output = validate.filled,
  mark = properties.check_name, event = properties.check_name, setup = validate.boolean, failure = validate.boolean,
  instructions = validate.integer(0, 1 << 62), boot = validate.boolean,
}

---A run that awaits output does not pause, since the text could lie across the pause.
---@param vm dejavm.Machine
---@param handle dejavm.core.Machine
---@param limits table<string, any>
---@return dejavm.Stop
local function run_with_pauses(vm, handle, limits)
  local observer, deadline_ns = settings.observer, limits.deadline_ns
  while true do
    local pause_ns = not limits.output and alarm.pause_ns(vm) or deadline_ns
    limits.deadline_ns = math.min(deadline_ns, pause_ns)
    local stop = handle:run(limits, observer and observer.next_checkpoint and function()
      observer.checkpoint(handle)
      return observer.next_checkpoint(handle)
    end)
    observers.notify("checkpoint", handle)
    if stop.reason ~= "time" or pause_ns >= deadline_ns or stop.time_ns >= deadline_ns then
      return stop
    end
    coroutine.yield()
  end
end

---Runs until the first of the conditions holds, or to the end.
---@param conditions? table<string, any> any of time, at, exits, instructions, output, mark, boot, event, setup, failure
---@return dejavm.Stop
function Machine:run(conditions)
  local handle = machine_handle(self)
  local limits = validate.options(conditions, run_keys, "vm:run")
  observers.announce("run", limits)
  local now_ns, exits, instructions = handle:clock()
  if limits.instructions and not instructions then
    validate.fail "instructions have not been counted, as the kvm engine cannot; make the machine with engine = 'soft'"
  end
  limits.instruction_limit = limits.instructions and instructions + limits.instructions
  limits.deadline_ns = math.min(limits.time and now_ns + limits.time or math.maxinteger, limits.at or math.maxinteger,
    alarm.hang_ns or math.maxinteger)
  limits.exit_limit = limits.exits and exits + limits.exits
  local name_report = properties.watch(limits)
  local stop
  if instructions == 0 and not attachments[self].cold and handle:identity().boot then
    observers.notify("checkpoint", handle)
    stop = boot.skip(handle, limits)
    if stop then
      observers.notify("checkpoint", handle)
    end
  end
  stop = stop or run_with_pauses(self, handle, limits)
  stops.check_kernel_not_needed(stop)
  alarm.check_hang(stop.time_ns)
  if perf_map then
    perf_map.extend(handle)
  end
  return stops.complete(handle, name_report and name_report(stop) or stop)
end

---Adds a fault to the schedule. Without `at` it strikes now.
---@param fault dejavm.Fault
function Machine:inject(fault)
  enter(self, { kind = "fault", fault = fault })
end

---@param address integer|string
---@param bytes string
function Machine:write(address, bytes)
  enter(self, { kind = "write", address = resolve(self, address), bytes = bytes })
end

---@param name string
---@param value integer
---@param thread? integer
function Machine:set_register(name, value, thread)
  local threads, current = machine_handle(self):threads()
  thread = thread or current and threads[current].number or 1
  enter(self, { kind = "register", name = name, value = value, thread = thread })
end

---Draws all randomness from here on, the scheduler's included, from another seed.
---@param seed integer
function Machine:reseed(seed)
  enter(self, { kind = "seed", seed = seed })
end

---@param vm dejavm.Machine
---@param message_type string
---@param bytes string
local function tell_terminal(vm, message_type, bytes)
  if not require("dejavm.image").has_terminal(machine_handle(vm)) then
    validate.fail "the machine has no terminal; make it with tty = true"
  end
  enter(vm, { kind = "message", type = message_type, bytes = bytes })
end

---Types at the guest's terminal. The guest sees the keys when it next runs.
---@param keys string
function Machine:type(keys)
  tell_terminal(self, "keys", validate.bytes(keys, "the text"))
end

---@param columns integer
---@param rows integer
function Machine:resize(columns, rows)
  local check = validate.integer(1, 0xffff)
  tell_terminal(self, "window", string.pack("<I2I2", check(columns, "the columns"), check(rows, "the rows")))
end

---@param address integer|string
---@param size integer|string
---@return string
function Machine:read(address, size)
  return machine_handle(self):read(resolve(self, address), units.size(size, "the size"))
end

---Registers of up to 64 bits are integers, and wider ones strings.
---@param thread? integer
---@return table<string, integer|string>
function Machine:registers(thread)
  local registers = machine_handle(self):registers(thread and validate.integer(1)(thread, "the thread"))
  for name, bytes in pairs(registers) do
    registers[name] = #bytes <= 8 and string.unpack("<I" .. #bytes, bytes) or bytes
  end
  return registers
end

---@return { number: integer, name: string, status: string }[]
function Machine:threads()
  return (machine_handle(self):threads())
end

---@param address integer|string
---@return dejavm.core.Place
function Machine:locate(address)
  return places.locate(machine_handle(self), resolve(self, address))
end

---@return integer time_ns
---@return integer exits
---@return integer? instructions
function Machine:time()
  return machine_handle(self):clock()
end

---@return string
function Machine:engine()
  return machine_handle(self):identity().engine
end

---The hash of the guest's files: the program and `with`, or Linux's kernel, disk and command.
---@return string
function Machine:image()
  return machine_handle(self):identity().image
end

---The end of what the kernel has printed; nil for a program guest.
---@return string?
function Machine:console()
  return machine_handle(self):console()
end

---All that the guest has written in this history.
---@param stream? "stdout"|"stderr"
---@return string
function Machine:output(stream)
  stream = validate.one_of("stream", { "stdout", "stderr" })(stream or "stdout", "the stream")
  return table.concat(machine_handle(self):history(stream))
end

---@return dejavm.Properties
function Machine:properties()
  return properties.indexed(properties.sightings(machine_handle(self)))
end

---@return dejavm.Event[]
function Machine:events()
  return properties.events(properties.sightings(machine_handle(self)))
end

---@return dejavm.Entry[]
function Machine:journal()
  return journal.read(machine_handle(self))
end

---@return { state: string, memory: string, registers: string }
function Machine:hash()
  local state, memory, registers = machine_handle(self):hashes()
  return { state = state, memory = memory, registers = registers }
end

---@return dejavm.Snapshot
function Machine:snapshot()
  return wrap_snapshot(machine_handle(self):snapshot(), attachments[self])
end

---@param snapshot dejavm.Snapshot
function Machine:restore(snapshot)
  local handle, saved = machine_handle(self), snapshot_handle(snapshot)
  observers.announce("restore", { snapshot = observers.handler "call" and saved:hash() })
  handle:restore(saved)
  observers.notify("restored", handle, saved)
end

function Machine:close()
  machine_handle(self):close()
end

---Runs the rest of a machine's making, and closes it if that fails.
---@param vm dejavm.Machine
---@param finish fun()
---@return dejavm.Machine
local function complete(vm, finish)
  observers.notify("begin", machine_handle(vm))
  local done, problem = pcall(finish)
  if not done then
    vm:close()
    error(problem, 0)
  end
  observers.notify("checkpoint", machine_handle(vm))
  return vm
end

---@param vm dejavm.Machine
---@param schedule? dejavm.Fault[]
local function inject_all(vm, schedule)
  for _, fault in ipairs(schedule or {}) do
    vm:inject(fault)
  end
end

local branch_keys = {
  seed = validate.integer(), faults = validate.list(faults.check),
  engine = recipe.check_engine, echo = validate.boolean,
}

---A new machine in this state. Without a seed or faults it has the same future.
---@param options? { seed?: integer, faults?: dejavm.Fault[], engine?: string, echo?: boolean }
---@return dejavm.Machine
function Snapshot:branch(options)
  local handle, inherited = snapshot_handle(self), attachments[self]
  local given = validate.options(options, branch_keys, "snapshot:branch")
  local attachment = setmetatable({ engine = given.engine, echo = given.echo }, { __index = inherited })
  observers.announce("branch", { snapshot = observers.handler "call" and handle:hash(), seed = given.seed })
  local vm = wrap_machine(handle:branch(attachment), attachment)
  return complete(vm, function()
    observers.notify("restored", machine_handle(vm), handle)
    if given.seed then
      vm:reseed(given.seed)
    end
    inject_all(vm, given.faults)
  end)
end

---@param other dejavm.Snapshot
---@return { pages: integer[], fields: string[] }
function Snapshot:diff(other)
  local a, b = snapshot_handle(self), snapshot_handle(other)
  return { pages = a:changed_pages(b), fields = tables.differing_keys(a:fields(), b:fields()) }
end

---Writes a file that holds all that is needed to go on, in any process.
---@param path string
function Snapshot:save(path)
  snapshot_handle(self):save(validate.text(path, "the path"))
end

function Snapshot:close()
  snapshot_handle(self):close()
end

---@param vm dejavm.Machine
---@param entries dejavm.Entry[]
local function replay(vm, entries)
  machine_handle(vm):follow(journal.pack_leaks(entries, 1))
  for i, entry in ipairs(entries) do
    if entry.kind ~= "input" and entry.kind ~= "leak" then
      local stop = vm:run { at = entry.time_ns }
      if entry.instructions and stop.instructions and entry.instructions > stop.instructions then
        stop = vm:run { instructions = entry.instructions - stop.instructions }
      end
      if stop.time_ns ~= entry.time_ns then
        validate.fail("journal[%d] does not fit this machine: it is for %d ns, and the run stopped at %d ns (%s)",
          i, entry.time_ns, stop.time_ns, stop.reason)
      end
      enter(vm, entry)
      machine_handle(vm):follow(journal.pack_leaks(entries, i + 1))
    end
  end
end

---@param options table<string, any>
---@param node? dejavm.linux.NodeContents
---@return dejavm.Machine
---@return table<string, any> recipe
local function make(options, node)
  local made, given = recipe.make(options, node)
  local handle = core.machine(made)
  observers.announce("machine", {
    program = made.path, args = made.arguments, env = made.environment, with = made.with, stdin = made.input,
    seed = made.seed, memory = made.memory, ["content of the files"] = handle:identity().image,
  })
  local vm = wrap_machine(handle, {
    engine = made.engine, echo = made.echo, console = made.console, folds = made.folds, cold = made.cold or made.folds,
  })
  return complete(vm, function()
    if given.journal then -- which holds the faults too
      return replay(vm, given.journal)
    end
    inject_all(vm, given.faults)
  end), made
end

---@param options table<string, any>
---@return dejavm.Machine
local function create(options)
  return (make(options))
end

---Makes the machine that the nodes of one image are branches of.
---@param options table<string, any>
---@param contents dejavm.linux.NodeContents
---@return dejavm.Machine
---@return dejavm.core.Attachment
---@return dejavm.linux.Job
local function for_node(options, contents)
  local vm, made = make(options, contents)
  return vm, attachments[vm], made.linux.plain_job
end

---@param path string
---@return dejavm.Snapshot
local function load(path)
  overwriting.check_named(validate.text(path, "the path"), "a snapshot that is loaded")
  local handle = select(2, core.load_bundle(path))[1]
  return wrap_snapshot(handle, {
    engine = settings.engine, console = settings.console, folds = settings.exact, cold = settings.exact,
  })
end

return { create = create, for_node = for_node, load = load, handle_of = machine_handle }
