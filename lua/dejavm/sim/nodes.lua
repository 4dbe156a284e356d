-- A node's machine: turning it on and off, and moving it to a time. Idle machines are left behind until
-- something happens to them; `sim.due` says when that is.
local assertions = require "dejavm.sim.assertions"
local core = require "dejavm.core"
local journal = require "dejavm.sim.journal"
local log = require "dejavm.sim.log"
local names = require "dejavm.util.names"
local observers = require "dejavm.sim.observers"
local processes = require "dejavm.sim.processes"
local settings = require "dejavm.util.settings"
local stops = require "dejavm.sim.stops"
local switch = require "dejavm.sim.switch"
local template = require "dejavm.sim.template"

local nodes = {}

nodes.NEVER = 1 << 62
local WALL_START_NS = 1577836800 * 1000000000
-- Recording and replay hold in memory the frames that reach a node between two checkpoints.
local MOST_ENTRIES_BETWEEN_CHECKPOINTS = 2048
local FRAME = names.entry.number.frame

---@param sim dejavm.world.Sim
---@param index integer
---@param control string
---@param value integer
function nodes.control(sim, index, control, value)
  journal.enter(sim.machines[index], { kind = "control", name = control, value = value })
  sim.due[index] = sim.state.now_ns
end

---@param sim dejavm.world.Sim
---@param index integer
---@return boolean
function nodes.is_paused(sim, index)
  return sim.machines[index] ~= nil and (sim.state.nodes[index].controls[1] or 0) > 0 -- the first of effects.lua's
end

---@param sim dejavm.world.Sim
---@param index integer
---@return integer time_ns at which it was last turned on
function nodes.turned_on_ns(sim, index)
  return sim.state.nodes[index].offset_ns + sim.plan.nodes[index].template.time_ns
end

---A paused node makes no room for its mail, so its quanta can be skipped.
---@param sim dejavm.world.Sim
---@param index integer
---@return boolean
local function awaits_mail(sim, index)
  return sim.state.nodes[index].mail[1] ~= nil and not nodes.is_paused(sim, index)
end

---Shows a machine to the recorder or the checker: at once, or only if it has run as far as they asked.
---@param sim dejavm.world.Sim
---@param handle dejavm.core.Machine
---@param only_if_due? boolean
function nodes.checkpoint(sim, handle, only_if_due)
  local observer = settings.observer
  if not observer then
    return
  end
  local due = only_if_due and sim.checkpoints[handle]
  if not due or select(3, handle:clock()) >= due.instructions or handle:entries() >= due.entries then
    observer.checkpoint(handle, sim)
    sim.checkpoints[handle] = observer.next_checkpoint and {
      instructions = select(2, observer.next_checkpoint(handle)) or nodes.NEVER,
      entries = handle:entries() + MOST_ENTRIES_BETWEEN_CHECKPOINTS,
    } or { instructions = nodes.NEVER, entries = nodes.NEVER }
  end
end

---@param sim dejavm.world.Sim
---@param index integer
---@param purpose string
---@return fun(limit: integer): integer below a stream for this node, purpose and moment alone
function nodes.random(sim, index, purpose)
  local state = sim.state
  return core.random_stream(state.seed,
    ("%s %s %d %d"):format(sim.plan.names[index], purpose, state.nodes[index].boots, state.now_ns))
end

---@param sim dejavm.world.Sim
---@param index integer
function nodes.reseed(sim, index)
  local below = nodes.random(sim, index, "seed")
  local function draw() return below(nodes.NEVER) end
  journal.enter(sim.machines[index], { kind = "seed", seed = draw() })
  nodes.control(sim, index, "disk_seed", draw())
  processes.post(sim, index, "seed", string.pack("<i8i8i8i8", draw(), draw(), draw(), draw()))
end

---Brings `wall_offset_ns` up to the present.
---@param sim dejavm.world.Sim
---@param index integer
function nodes.settle_clock(sim, index)
  local node, now_ns = sim.state.nodes[index], sim.state.now_ns
  node.wall_offset_ns = node.wall_offset_ns + (now_ns - node.skewed_since_ns) // 1000000 * node.skew_ppm
  node.skewed_since_ns = now_ns
end

---The node has no faults and no commands yet.
---@param sim dejavm.world.Sim
---@param index integer
function nodes.turn_on(sim, index)
  local plan, node, now_ns = sim.plan.nodes[index], sim.state.nodes[index], sim.state.now_ns
  local booted, disk = assert(plan.template), plan.disk
  local handle = booted.state:branch(booted.attachment)
  handle:interval(0) -- each life of a node is an origin in a recording
  if disk then
    handle:insert_disk(node.medium or template.blank_disk(disk), disk.size)
  end
  sim.machines[index], node.medium, node.controls = handle, nil, {}
  node.boots, node.offset_ns = node.boots + 1, now_ns - handle:clock()
  observers.notify("begin", handle, { node = plan.name, life = node.boots, offset_ns = node.offset_ns })
  log.add(sim, { kind = "power", time_ns = now_ns, node = plan.name, is_on = true })
  nodes.reseed(sim, index)
  nodes.settle_clock(sim, index)
  processes.post(sim, index, "setup", string.pack("zzzzzz", plan.name, plan.address, sim.plan.hosts,
    math.max(WALL_START_NS + now_ns + node.wall_offset_ns, handle:clock() + 1000000000),
    disk and (disk.mount or "raw") or "", disk and disk.options or ""))
end

---Keeps the disk of a machine that has ended, and drops the rest.
---@param sim dejavm.world.Sim
---@param index integer
function nodes.retire(sim, index)
  local handle = sim.machines[index]
  nodes.checkpoint(sim, handle)
  sim.state.nodes[index].medium = sim.plan.nodes[index].disk and handle:snapshot()
  sim.machines[index], sim.checkpoints[handle] = nil, nil
  handle:close()
  processes.lose_all(sim, index)
end

---By enum event_kind.
---@type table<integer, fun(sim: dejavm.world.Sim, index: integer, time_ns: integer, target: integer, bytes: string)>
local receivers = {
  [0] = function(sim, index, time_ns, _, bytes) switch.send(sim, index, time_ns, bytes) end,
  function(sim, index, time_ns, id, bytes) processes.take_output(sim, index, time_ns, id, "stdout", bytes) end,
  function(sim, index, time_ns, id, bytes) processes.take_output(sim, index, time_ns, id, "stderr", bytes) end,
  function(sim, index, time_ns, id, bytes) processes.take_end(sim, index, time_ns, id, bytes:byte() or 0) end,
  function(sim, index, time_ns, _, bytes)
    log.add(sim, { kind = "notice", time_ns = time_ns, node = sim.plan.names[index], text = bytes })
  end,
  assertions.take,
}

local limits = { mark = "" } -- used again, as there are ten thousand runs to a busy second

---@param sim dejavm.world.Sim
---@param index integer
---@param time_ns integer
---@return dejavm.core.Machine? handle unless the node is off, or has now gone down
local function run_to(sim, index, time_ns)
  local handle, offset_ns = sim.machines[index], sim.state.nodes[index].offset_ns
  if not handle then
    return nil
  end
  limits.deadline_ns = time_ns - offset_ns
  local stop, events = handle:run(limits), handle:take_events()
  for at = 1, events and #events or 0, 4 do
    ---@cast events -nil
    receivers[events[at + 1]](sim, index, events[at] + offset_ns, events[at + 2], events[at + 3])
  end
  if stop.reason == "time" then
    return handle
  elseif stop.reason == "mark" then
    assertions.take_mark(sim, index, stop.time_ns + offset_ns, stop.mark)
    return run_to(sim, index, time_ns)
  end
  stops.complete(handle, stop)
  nodes.retire(sim, index)
  log.add(sim, {
    kind = "crash", time_ns = stop.time_ns + offset_ns, node = sim.plan.names[index],
    text = stop.message or stop.reason, bytes = stop.console,
  })
end

---@param sim dejavm.world.Sim
---@param index integer
---@param now_ns integer
function nodes.find_due(sim, index, now_ns)
  local node, handle = sim.state.nodes[index], sim.machines[index]
  sim.due[index] = math.min(handle and handle:wake_time() + node.offset_ns or nodes.NEVER,
    node.inbox[1] and node.inbox[1].arrival_ns or nodes.NEVER,
    awaits_mail(sim, index) and now_ns + -now_ns % sim.plan.quantum_ns or nodes.NEVER)
end

---@param sim dejavm.world.Sim
---@param index integer
---@param until_ns integer
local function deliver_frames(sim, index, until_ns)
  local inbox = sim.state.nodes[index].inbox
  while inbox[1] and inbox[1].arrival_ns < until_ns do
    local frame = table.remove(inbox, 1)
    local handle = run_to(sim, index, frame.arrival_ns)
    if handle then
      handle:enter(FRAME, 0, frame.bytes)
    end
  end
end

---Waiting mail is offered at the start of each quantum, and not whenever the world happens to stop.
---@param sim dejavm.world.Sim
---@param index integer
---@param until_ns integer in the quantum in which the node is next due, or before
function nodes.advance(sim, index, until_ns)
  local quantum_start_ns = (until_ns - 1) // sim.plan.quantum_ns * sim.plan.quantum_ns
  local is_mail_due = awaits_mail(sim, index) and quantum_start_ns >= sim.state.now_ns
  if is_mail_due and run_to(sim, index, quantum_start_ns) then
    processes.deliver_mail(sim, index)
  end
  deliver_frames(sim, index, until_ns)
  local handle = run_to(sim, index, until_ns)
  if handle then
    nodes.checkpoint(sim, handle, true)
  end
  nodes.find_due(sim, index, until_ns)
end

return nodes
