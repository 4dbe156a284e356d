-- Worlds and their snapshots as scripts see them. docs/worlds.md is the reference.
local assertions = require "dejavm.sim.assertions"
local core = require "dejavm.core"
local effects = require "dejavm.sim.effects"
local faults = require "dejavm.sim.faults"
local log = require "dejavm.sim.log"
local loop = require "dejavm.sim.loop"
local node = require "dejavm.sim.node"
local nodes = require "dejavm.sim.nodes"
local objects = require "dejavm.sim.objects"
local observers = require "dejavm.sim.observers"
local plan = require "dejavm.sim.config"
local properties = require "dejavm.sim.properties"
local state = require "dejavm.sim.state"
local switch = require "dejavm.sim.switch"
local template = require "dejavm.sim.template"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"
local views = require "dejavm.sim.views"

---@class dejavm.World
---@field nodes table<integer|string, dejavm.Node> in order, and also by name
local World = {}

---@class dejavm.WorldSnapshot
local Snapshot = {}

local wrap_world, sim_of = objects.class("world", World)
local wrap_snapshot, saved_of = objects.class("world snapshot", Snapshot)

---@param made dejavm.world.Plan
---@param echo? boolean
---@return dejavm.World
---@return dejavm.world.Sim
local function new_world(made, echo)
  local sim = {
    plan = made, state = state.new(made), machines = {}, due = {}, link_faults = {}, echo = echo,
    checkpoints = setmetatable({}, { __mode = "k" }),
  }
  local members = {}
  for index, name in ipairs(made.names) do
    members[index], sim.due[index] = node.node_of(sim, index), 0
    members[name] = members[index]
  end
  sim.world = wrap_world(sim, { nodes = members })
  return sim.world, sim
end

---@param name string
---@return dejavm.Node
function World:node(name)
  local sim = sim_of(self)
  return node.node_of(sim, sim.plan.index[validate.one_of("node", sim.plan.names)(name, "the node")])
end

---A command by its `id`, which is the same in a branch.
---@param id integer
---@return dejavm.Process
function World:process(id)
  return node.process_of(sim_of(self), validate.integer(1)(id, "the command's id"))
end

---@class dejavm.WorldStop
---@field reason "time"|"output"|"unflushed"|"mark"|"event"|"setup"|"failure"|"exit"|"crash"|"deadlock"
---@field time_ns integer
---@field node? string
---@field mark? string
---@field name? string of an event or a property
---@field kind? string
---@field details? any
---@field message? string
---@field console? string

---@param limits table<string, any>
---@return fun(entry: dejavm.world.LogEntry): table? test gives the stop that an entry is a reason for
local function stop_test(limits)
  local tails = {} -- the text may span two writes
  return function(entry)
    if entry.kind == "crash" then
      return { reason = "crash", node = entry.node, message = entry.text, console = entry.bytes }
    elseif (limits.node or entry.node) ~= entry.node then
      return nil
    elseif entry.report then
      return properties.stop_at(limits, entry --[[@as dejavm.Sighting]])
    elseif entry.mark and (limits.mark == "" or limits.mark == entry.mark) then
      return { reason = "mark", node = entry.node, mark = entry.mark }
    elseif entry.kind == "output" and limits.output then
      local key = entry.process .. entry.stream
      local text = (tails[key] or "") .. entry.bytes
      tails[key] = text:sub(-#limits.output)
      return text:find(limits.output, 1, true) and { reason = "output", node = entry.node } or nil
    end
  end
end

---@param sim dejavm.world.Sim
---@return table? stop if no fault is to come, and each command has ended or is on a paused node
local function find_end(sim)
  local reason = "exit"
  for index, own in ipairs(sim.state.nodes) do
    if own.running[1] and not nodes.is_paused(sim, index) then
      return nil
    end
    reason = own.running[1] and "deadlock" or reason
  end
  return not sim.state.agenda[1] and { reason = reason } or nil
end

---@param sim dejavm.world.Sim
---@param name? string of the one node to look at
---@return table? stop
local function find_unflushed(sim, name)
  for index, own in ipairs(sim.plan.names) do
    if (name or own) == own and sim.machines[index] and sim.machines[index]:cached_writes() > 0 then
      return { reason = "unflushed", node = own }
    end
  end
end

---Runs until the first of the conditions holds or a node crashes; with none, until all commands have ended.
---@param conditions? table<string, any> any of time, at, output, unflushed, mark, event, setup, failure and node
---@return dejavm.WorldStop
function World:run(conditions)
  local sim = sim_of(self)
  local limits = validate.options(conditions, {
    time = units.duration, at = units.duration, output = validate.filled, unflushed = validate.boolean,
    mark = properties.check_name, event = properties.check_name, setup = validate.boolean, failure = validate.boolean,
    node = validate.one_of("node", sim.plan.names),
  }, "world:run")
  observers.announce("run", limits)
  local deadline_ns = math.min(limits.time and sim.state.now_ns + limits.time or nodes.NEVER, limits.at or nodes.NEVER)
  local test, stop = stop_test(limits), nil
  sim.watch = function(entry) stop = stop or test(entry) end
  local _ <close> = setmetatable({}, { __close = function() sim.watch = nil end })
  local has_moved = loop(sim, deadline_ns, function()
    stop = stop or limits.unflushed and find_unflushed(sim, limits.node) or nil
    stop = stop or deadline_ns == nodes.NEVER and find_end(sim) or nil
    return stop
  end)
  stop = stop or { reason = has_moved and "time" or "deadlock" }
  stop.time_ns = sim.state.now_ns
  return stop
end

---Adds a fault, or a list of them, to the schedule. One without `at` strikes now.
---@param fault dejavm.Fault|dejavm.Fault[]
function World:inject(fault)
  local sim = sim_of(self)
  local is_list = validate.table(fault, "the fault")[1] ~= nil or next(fault) == nil
  local schedule = is_list and faults.check_all(sim.plan, fault, sim.state.now_ns)
    or { faults.check(sim.plan, fault, "the fault", sim.state.now_ns) }
  observers.announce("inject", schedule)
  effects.schedule(sim, schedule)
end

---Ends every fault that is in force.
function World:heal()
  self:inject { kind = "heal" }
end

---Draws all randomness from here on, in the network, the disks and the kernels, from another seed.
---@param seed integer
function World:reseed(seed)
  local sim = sim_of(self)
  sim.state.seed = validate.integer()(seed, "the seed")
  observers.announce("reseed", { seed = seed })
  switch.reseed(sim)
  for index in pairs(sim.machines) do
    nodes.reseed(sim, index)
  end
end

---@return integer time_ns
function World:time()
  return sim_of(self).state.now_ns
end

---@return { frames: integer, writes: integer } counts of frames under way, and of writes that no flush has made safe
function World:in_flight()
  local sim, counts = sim_of(self), { frames = 0, writes = 0 }
  for index, own in ipairs(sim.state.nodes) do
    counts.frames = counts.frames + #own.inbox
    counts.writes = counts.writes + (sim.machines[index] and sim.machines[index]:cached_writes() or 0)
  end
  return counts
end

---@return dejavm.Properties
function World:properties()
  return properties.indexed(sim_of(self).state.assertions)
end

---@return dejavm.Event[]
function World:events()
  return properties.events(assertions.events(sim_of(self)))
end

---Puts a line of the script's own into the log.
---@param text string
function World:note(text)
  local sim = sim_of(self)
  log.add(sim, { kind = "note", time_ns = sim.state.now_ns, text = validate.bytes(text, "the text") })
end

---@return string text one line for each thing that has happened, frames aside
function World:log()
  return views.log(sim_of(self))
end

---@param kind? string
---@return dejavm.world.LogEntry[]
function World:history(kind)
  return views.history(sim_of(self), kind)
end

---@param path string
function World:save_log(path)
  views.save_log(sim_of(self), path)
end

---@param path string
function World:save_pcap(path)
  views.save_pcap(sim_of(self), path)
end

---@param path string
function World:save_timeline(path)
  views.save_timeline(sim_of(self), path)
end

---@return { state: string, memory: string, registers: string, nodes: table<string, string> }
function World:hash()
  local sim, states, memories, registers, by_node = sim_of(self), {}, {}, {}, {}
  for index, name in ipairs(sim.plan.names) do
    states[index], memories[index], registers[index] = "off", "off", "off"
    if sim.machines[index] then
      states[index], memories[index], registers[index] = sim.machines[index]:hashes()
      by_node[name] = states[index]
    end
  end
  return {
    state = core.hash(table.concat(states) .. state.hash(sim.state)), memory = core.hash(table.concat(memories)),
    registers = core.hash(table.concat(registers)), nodes = by_node,
  }
end

---@return dejavm.WorldSnapshot
function World:snapshot()
  local sim, machines = sim_of(self), {}
  for index, handle in pairs(sim.machines) do
    machines[index] = handle:snapshot()
  end
  return wrap_snapshot { plan = sim.plan, state = state.copy(sim.state), machines = machines, echo = sim.echo }
end

---@param sim dejavm.world.Sim
---@param saved { state: dejavm.world.State, machines: table<integer, dejavm.core.Snapshot> }
local function restore(sim, saved)
  log.close(sim.state.log)
  sim.state, sim.link_faults = state.copy(saved.state), {}
  for index, own in ipairs(sim.plan.nodes) do
    local handle, snapshot = sim.machines[index], saved.machines[index]
    if handle and snapshot then
      handle:restore(snapshot)
      sim.checkpoints[handle] = nil
    elseif handle then
      handle:close()
      sim.machines[index] = nil
    elseif snapshot then
      sim.machines[index] = snapshot:branch(assert(own.template).attachment)
    end
    nodes.find_due(sim, index, sim.state.now_ns)
  end
  observers.notify("world", sim)
end

---@param snapshot dejavm.WorldSnapshot
function World:restore(snapshot)
  local sim, saved = sim_of(self), saved_of(snapshot)
  if saved.plan ~= sim.plan then
    validate.fail "the snapshot is of another world; use snapshot:branch() to get a world for it"
  end
  observers.announce("restore", { time_ns = saved.state.now_ns })
  restore(sim, saved)
end

---@param inside { state: dejavm.world.State, machines: table<integer, { close: function }>, is_closed?: boolean }
local function close(inside)
  for _, machine in pairs(inside.machines) do
    machine:close()
  end
  log.close(inside.state.log)
  inside.machines, inside.is_closed = {}, true
end

function World:close()
  local sim = sim_of(self, true)
  if sim.before_closing then
    sim.before_closing()
  end
  close(sim)
end

function Snapshot:close()
  close(saved_of(self, true))
end

local branch_keys = { seed = validate.integer(), faults = validate.table, echo = validate.boolean }

---A new world in this state. Without a seed or faults it has the same future.
---@param options? { seed?: integer, faults?: dejavm.Fault[], echo?: boolean }
---@return dejavm.World
function Snapshot:branch(options)
  local saved, given = saved_of(self), validate.options(options, branch_keys, "snapshot:branch")
  local schedule = faults.check_all(saved.plan, given.faults, saved.state.now_ns)
  observers.announce("branch", { time_ns = saved.state.now_ns })
  local world, sim = new_world(saved.plan, given.echo or given.echo == nil and saved.echo)
  restore(sim, saved)
  if given.seed then
    world:reseed(given.seed)
  end
  world:inject(schedule)
  return world
end

---@param options table<string, any>
---@return dejavm.World
return function(options)
  local made = plan.make(options)
  observers.announce("world", { seed = made.seed, nodes = made.names, delay = made.delay_ns, faults = made.faults })
  template.boot_all(made)
  local world, sim = new_world(made, made.echo)
  switch.reseed(sim)
  for index, own in ipairs(made.nodes) do
    observers.announce("node", { name = own.name, address = own.address, commands = own.commands })
    effects.start_node(sim, index)
  end
  effects.schedule(sim, made.faults)
  observers.notify("world", sim)
  return world
end
