-- What faults do as they strike and heal. Those that last are in `state.active`, and a node's settings are
-- worked out from that list, so faults may overlap and outlive a restart.
local faults = require "dejavm.world.faults"
local log = require "dejavm.world.log"
local nodes = require "dejavm.world.nodes"
local processes = require "dejavm.world.processes"

local effects = {}

local MILLION, PAGE_BYTES = 1000000, 4096

local CONTROLS = { "pause", "slow", "disk_latency", "read_errors", "write_errors", "clock_rate" }

---@param sim dejavm.world.Sim
---@param index integer
---@return table<string, integer> settings the controls, and "is_off"
local function wanted_by_faults(sim, index)
  local wanted = { is_off = 0 }
  for _, control in ipairs(CONTROLS) do
    wanted[control] = 0
  end
  local function raise(key, value) wanted[key] = math.max(wanted[key], value) end
  for _, fault in ipairs(sim.state.active) do
    local kind = faults.names_node(fault.node, sim.plan.names[index]) and fault.kind
    if kind == "pause" or kind == "power_cut" then
      raise(kind == "pause" and "pause" or "is_off", nodes.NEVER - 1)
    elseif kind == "slow" then
      raise("slow", fault.factor - 1)
    elseif kind == "disk_latency" then
      raise("disk_latency", fault.by)
    elseif kind == "disk_errors" then
      raise("read_errors", fault.operations ~= "write" and math.ceil(fault.probability * MILLION) or 0)
      raise("write_errors", fault.operations ~= "read" and math.ceil(fault.probability * MILLION) or 0)
    elseif kind == "clock_skew" then
      wanted.clock_rate = math.floor(fault.rate * MILLION + 0.5)
    end
  end
  return wanted
end

---@param sim dejavm.world.Sim
---@param index integer
---@param step_ns integer
local function change_clock(sim, index, step_ns)
  local node = sim.state.nodes[index]
  node.wall_offset_ns = node.wall_offset_ns + step_ns
  if sim.machines[index] then
    processes.post(sim, index, "clock", string.pack("<i8", step_ns))
  end
end

---@param sim dejavm.world.Sim
---@param index integer
local function refresh(sim, index)
  local node, wanted = sim.state.nodes[index], wanted_by_faults(sim, index)
  for i, control in ipairs(sim.machines[index] and CONTROLS or {}) do
    if wanted[control] ~= (node.controls[i] or 0) then
      nodes.control(sim, index, control, wanted[control])
    end
    node.controls[i] = wanted[control]
  end
  local skew_ppm = wanted.clock_rate > 0 and wanted.clock_rate - MILLION or 0
  if skew_ppm ~= node.skew_ppm then
    nodes.settle_clock(sim, index)
    node.skew_ppm = skew_ppm
  end
end

---Flips bits at `offset`, in each copy of `text`, or else in pages that hold anything.
---@param sim dejavm.world.Sim
---@param index integer
---@param fault dejavm.Fault
local function rot(sim, index, fault)
  local below = nodes.random(sim, index, "rot")
  local places = fault.offset and { fault.offset } or sim.machines[index]:search_disk(fault.text or "")
  local size, flipped = fault.offset and 1 or fault.text and math.max(#fault.text, 1) or PAGE_BYTES, {}
  for i = 1, places[1] and (fault.text and #places or 1) * math.min(fault.bits, 8 * size) or 0 do
    local bit
    repeat
      bit = 8 * places[(fault.text and i % #places or below(#places)) + 1] + below(8 * size)
    until not flipped[bit]
    flipped[bit] = true
    nodes.control(sim, index, "disk_flip", bit)
  end
  if not places[1] then
    log.add(sim, {
      kind = "notice", time_ns = sim.state.now_ns, node = sim.plan.names[index],
      text = "bit rot found nothing to change",
    })
  end
end

---@param sim dejavm.world.Sim
---@param index integer of a node that is off
function effects.start_node(sim, index)
  local node = sim.state.nodes[index]
  nodes.turn_on(sim, index)
  for _, fault in ipairs(node.rot) do
    rot(sim, index, fault)
  end
  node.rot = {}
  refresh(sim, index)
  processes.start_services(sim, index)
end

---@param sim dejavm.world.Sim
---@param index integer
---@param fault dejavm.Fault
local function cut_power(sim, index, fault)
  if not sim.machines[index] then
    return
  end
  local cut, unflushed = nodes.random(sim, index, "power")(#faults.CUTS), sim.machines[index]:cached_writes()
  for number, name in ipairs(faults.CUTS) do
    cut = name == fault.writes and number - 1 or cut
  end
  nodes.control(sim, index, "power_cut", cut)
  nodes.retire(sim, index)
  log.add(sim, {
    kind = "power", time_ns = sim.state.now_ns, node = sim.plan.names[index], is_on = false,
    text = unflushed > 0 and ("%s, of %d unflushed writes"):format(faults.CUTS[cut + 1], unflushed) or nil,
  })
end

---@alias dejavm.world.Effect fun(sim: dejavm.world.Sim, index: integer, fault: dejavm.Fault)

---@type dejavm.world.Effect
local function restore_power(sim, index)
  if not sim.machines[index] and wanted_by_faults(sim, index).is_off == 0 then
    effects.start_node(sim, index)
  end
end

---@param sim dejavm.world.Sim
---@param name string
local function forget_power_cuts(sim, name)
  for at, fault in ipairs(sim.state.active) do
    if fault.kind == "power_cut" and faults.names_node(fault.node, name) then
      local rest = { kind = fault.kind, at = fault.at, duration = fault.duration, writes = fault.writes, node = {} }
      for _, other in ipairs(fault.node) do
        rest.node[#rest.node + 1] = other ~= name and other or nil
      end
      rest.original, sim.state.active[at] = fault.original or fault, rest
    end
  end
end

-- What happens to each node of a fault, besides the change in its settings.
---@type table<string, dejavm.world.Effect>
local on_strike = {
  power_cut = cut_power,
  restart = function(sim, index, fault)
    cut_power(sim, index, fault)
    forget_power_cuts(sim, sim.plan.names[index])
    restore_power(sim, index, fault)
  end,
  kill = function(sim, index, fault)
    if sim.machines[index] then
      processes.signal(sim, index, fault.process, fault.signal)
    end
  end,
  clock_jump = function(sim, index, fault) change_clock(sim, index, fault.by) end,
  bit_rot = function(sim, index, fault)
    if sim.machines[index] then
      rot(sim, index, fault)
    else
      table.insert(sim.state.nodes[index].rot, fault)
    end
  end,
}

---@type table<string, dejavm.world.Effect>
local on_heal = {
  power_cut = restore_power,
  kill = function(sim, index, fault)
    if sim.machines[index] and fault.signal == "SIGSTOP" then
      processes.signal(sim, index, fault.process, "SIGCONT")
    elseif sim.machines[index] then
      processes.start_services(sim, index)
    end
  end,
  clock_jump = function(sim, index, fault) change_clock(sim, index, -fault.by) end,
}

---@param sim dejavm.world.Sim
---@param fault dejavm.Fault
---@param effect? dejavm.world.Effect
local function apply(sim, fault, effect)
  sim.link_faults = {}
  for _, name in ipairs(faults.kinds[fault.kind].target ~= "link" and fault.node or {}) do
    local index = sim.plan.index[name]
    nodes.advance(sim, index, sim.state.now_ns)
    if effect then
      effect(sim, index, fault)
    end
    refresh(sim, index)
  end
end

---@param sim dejavm.world.Sim
---@param fault dejavm.Fault which may have healed already
local function heal(sim, fault)
  for at, active in ipairs(sim.state.active) do
    if (active.original or active) == fault then
      table.remove(sim.state.active, at)
      log.add(sim, { kind = "heal", time_ns = sim.state.now_ns, fault = fault })
      return apply(sim, active, on_heal[fault.kind])
    end
  end
end

---@param sim dejavm.world.Sim
---@param item { at: integer, fault: dejavm.Fault, heals?: boolean }
local function add_to_agenda(sim, item)
  local agenda = sim.state.agenda
  local at = #agenda
  while at > 0 and agenda[at].at > item.at do
    at = at - 1
  end
  table.insert(agenda, at + 1, item)
end

---@param sim dejavm.world.Sim
---@param fault dejavm.Fault
local function strike(sim, fault)
  local active = sim.state.active
  log.add(sim, { kind = "fault", time_ns = sim.state.now_ns, fault = fault })
  while fault.kind == "heal" and active[1] do
    heal(sim, active[1].original or active[1])
  end
  active[#active + 1] = not faults.kinds[fault.kind].is_instant and fault or nil
  if fault.duration then
    add_to_agenda(sim, { at = math.min(fault.at + fault.duration, nodes.NEVER), fault = fault, heals = true })
  end
  apply(sim, fault, on_strike[fault.kind])
end

---Strikes and heals what is due at the present time.
---@param sim dejavm.world.Sim
function effects.catch_up(sim)
  local agenda = sim.state.agenda
  while agenda[1] and agenda[1].at <= sim.state.now_ns do
    local item = table.remove(agenda, 1)
    local act = item.heals and heal or strike
    act(sim, item.fault)
  end
end

---@param sim dejavm.world.Sim
---@param schedule dejavm.Fault[] checked
function effects.schedule(sim, schedule)
  for _, fault in ipairs(schedule) do
    add_to_agenda(sim, { at = fault.at, fault = fault })
  end
  effects.catch_up(sim)
end

return effects
