-- The network switch of a world. What happens to a frame is decided when it is sent, by the faults on its link. Each
-- link has its own random stream, so traffic on one link does not change the random choices on another.
local core = require "dejavm.core"
local faults = require "dejavm.sim.faults"
local log = require "dejavm.sim.log"

local switch = {}

local SECOND, QUEUE_BYTES = 1000000000, 1 << 20
-- Corruption never touches the Ethernet header, because the switch has already used it.
local HEADER_BYTES = 14

---@param sim dejavm.Simulation
function switch.reseed(sim)
  local names = sim.config.names
  for from, sender in ipairs(names) do
    for to, receiver in ipairs(names) do
      local below = core.random_stream(sim.state.seed, ("link %s %s"):format(sender, receiver))
      sim.state.link_random[(from - 1) * #names + to] = below(math.maxinteger)
    end
  end
end

---Frames under way keep their times, but those sent after a fault has healed do not wait behind them.
---@param sim dejavm.Simulation
---@param fault dejavm.Fault
function switch.heal(sim, fault)
  local state, names = sim.state, sim.config.names
  if fault.kind ~= "delay" and fault.kind ~= "jitter" and fault.kind ~= "bandwidth" then
    return
  end
  for from, sender in ipairs(names) do
    for to, receiver in ipairs(names) do
      local link = (from - 1) * #names + to
      if faults.is_on_link(fault, sender, receiver) then
        state.link_last_ns[link] = math.min(state.link_last_ns[link], sim.now_ns)
        if fault.kind == "bandwidth" then
          state.link_free_ns[link] = math.min(state.link_free_ns[link], sim.now_ns)
        end
      end
    end
  end
end

---The SplitMix64 generator, as in vmm/base/random.c.
---@param sim dejavm.Simulation
---@param link integer
---@param limit integer
---@return integer
local function draw(sim, link, limit)
  local value = sim.state.link_random[link] + 0x9e3779b97f4a7c15
  sim.state.link_random[link] = value
  value = (value ~ value >> 30) * 0xbf58476d1ce4e5b9
  value = (value ~ value >> 27) * 0x94d049bb133111eb
  return ((value ~ value >> 31) >> 1) % limit
end

---@class dejavm.sim.Passage
---@field bytes string
---@field rate integer
---@field delay_ns integer
---@field late_ns integer by which it may be overtaken
---@field copies integer
---@field fate? string

---@type table<string, fun(passage: dejavm.sim.Passage, fault: dejavm.Fault, below: fun(limit: integer): integer)>
local effects = {
  delay = function(passage, fault) passage.delay_ns = passage.delay_ns + fault.by end,
  jitter = function(passage, fault, below) passage.delay_ns = passage.delay_ns + below(fault.by + 1) end,
  bandwidth = function(passage, fault) passage.rate = math.min(passage.rate, fault.rate) end,
  loss = function(passage) passage.copies = 0 end,
  partition = function(passage) passage.copies = 0 end,
  duplication = function(passage) passage.copies = passage.copies + 1 end,
  reordering = function(passage, fault, below) passage.late_ns = passage.late_ns + 1 + below(fault.by + 1) end,
  corruption = function(passage, _, below)
    local bytes = passage.bytes
    local at = math.min(HEADER_BYTES + 1 + below(math.max(#bytes - HEADER_BYTES, 1)), #bytes)
    passage.bytes = bytes:sub(1, at - 1) .. string.char(bytes:byte(at) ~ 1 << below(8)) .. bytes:sub(at + 1)
  end,
}

---@param sim dejavm.Simulation
---@param link integer
---@param from integer
---@param to integer
---@return dejavm.Fault[]
local function faults_on(sim, link, from, to)
  if not sim.link_faults[link] then
    local found = {}
    for _, fault in ipairs(sim.state.active) do
      found[#found + 1] = faults.is_on_link(fault, sim.config.names[from], sim.config.names[to]) and fault or nil
    end
    sim.link_faults[link] = found
  end
  return sim.link_faults[link]
end

---Inserts a frame in order of arrival. Frames that arrive at the same time are ordered by their senders' numbers, so
---the order does not depend on which node was run first.
---@param inbox dejavm.sim.Frame[]
---@param frame dejavm.sim.Frame
local function put_in_order(inbox, frame)
  local at = #inbox
  while at > 0 and (inbox[at].arrival_ns > frame.arrival_ns
      or inbox[at].arrival_ns == frame.arrival_ns and inbox[at].from > frame.from) do
    at = at - 1
  end
  table.insert(inbox, at + 1, frame)
end

---@param sim dejavm.Simulation
---@param link integer
---@param from integer
---@param to integer
---@param bytes string
---@return dejavm.sim.Passage
local function decide(sim, link, from, to, bytes)
  local passage = { bytes = bytes, rate = sim.config.bandwidth, delay_ns = sim.config.delay_ns, late_ns = 0,
    copies = 1 }
  for _, fault in ipairs(faults_on(sim, link, from, to)) do
    if passage.copies > 0 and (not fault.probability or draw(sim, link, SECOND) < fault.probability * SECOND) then
      effects[fault.kind](passage, fault, function(limit) return draw(sim, link, limit) end)
      passage.fate = (fault.probability or passage.copies == 0) and fault.kind or passage.fate
    end
  end
  return passage
end

---@param sim dejavm.Simulation
---@param from integer
---@param to integer
---@param time_ns integer
---@param bytes string
local function carry(sim, from, to, time_ns, bytes)
  local state, names, link = sim.state, sim.config.names, (from - 1) * #sim.config.names + to
  local passage, waiting_ns = decide(sim, link, from, to, bytes), math.max(state.link_free_ns[link] - time_ns, 0)
  local arrival_ns
  if passage.copies > 0 and waiting_ns / SECOND * passage.rate > QUEUE_BYTES then
    passage.copies, passage.fate = 0, "bandwidth"
  elseif passage.copies > 0 then
    state.link_free_ns[link] = time_ns + waiting_ns + #bytes * SECOND // passage.rate
    state.link_last_ns[link] = math.max(state.link_last_ns[link], state.link_free_ns[link] + passage.delay_ns)
    arrival_ns = state.link_last_ns[link] + passage.late_ns
    sim.due[to] = math.min(sim.due[to], arrival_ns)
  end
  for _ = 1, math.max(passage.copies, 1) do
    if arrival_ns then
      put_in_order(state.nodes[to].inbox, { arrival_ns = arrival_ns, from = from, bytes = passage.bytes })
    end
    log.add(sim, {
      kind = "frame", time_ns = time_ns, node = names[from], to = names[to], bytes = passage.bytes,
      arrival_ns = arrival_ns, fate = passage.fate,
    })
  end
end

---@param sim dejavm.Simulation
---@param from integer
---@param time_ns integer
---@param bytes string
function switch.send(sim, from, time_ns, bytes)
  local card, is_for_all = bytes:sub(1, 6), bytes:byte() & 1 == 1
  for to, node in ipairs(sim.config.nodes) do
    if to ~= from and (is_for_all or node.card == card) then
      carry(sim, from, to, time_ns, bytes)
    end
  end
end

return switch
