-- Decides which process a script means, and reads and changes its memory. Linux may not have paged that memory in, or
-- may share it with another process, so a change can need a page fault first.
local actions = require "dejavm.sim.actions"
local loop = require "dejavm.sim.loop"
local nodes = require "dejavm.sim.nodes"
local observers = require "dejavm.sim.observers"
local places = require "dejavm.image.places"
local process = require "dejavm.probes.process"
local validate = require "dejavm.util.validate"

local probing = {}

local PAGE_BYTES, PAGE_IN_NS, MAY_WRITE = 4096, 10000000000, 2

-- After a stop for one of these reasons, the script is interested in the process that is running.
local IN_PROCESS = { call = true, syscall = true, mark = true, event = true, failure = true, instructions = true }

---@param sim dejavm.Simulation of a single machine
---@param stop dejavm.Stop
function probing.note_stop(sim, stop)
  sim.focus = IN_PROCESS[stop.reason] and { reason = stop.reason, instructions = stop.instructions } or nil
end

---Lists the processes that a script may mean, the likeliest first: the one that a run has stopped in, and then the
---oldest, which is the command.
---@param sim dejavm.Simulation
---@param handle dejavm.core.Machine
---@param wanted? any the script's own choice of a name or an id
---@return dejavm.probes.Process[]
function probing.candidates(sim, handle, wanted)
  wanted = wanted and process.check_name(wanted, "the process")
  local list, running, known = {}, sim.focus and handle:running_task() or {}, {}
  for i, view in ipairs(process.list(handle)) do
    known[i] = view.name
    for _, thread in ipairs(wanted and view.threads or {}) do
      if thread.thread == wanted then
        view.task, view.thread = thread.task, thread.thread
      end
    end
    if process.is_named(view, wanted) then
      table.insert(list, view.pid == running.pid and 1 or #list + 1, view)
    end
  end
  if wanted and not list[1] then
    validate.fail("no process is %s now; %s", validate.show(wanted),
      known[1] and "there are " .. table.concat(known, ", ") or "none is running")
  end
  return list
end

---Finds an address, which may be given as a symbol, and the process that has it.
---@param sim dejavm.Simulation
---@param handle dejavm.core.Machine
---@param address integer|string
---@param wanted? any
---@return integer address
---@return dejavm.probes.Process? owner nil for an address of the kernel's, or in a program guest
---@return integer? size of a symbol
function probing.resolve(sim, handle, address, wanted)
  local is_symbol = type(address) == "string"
  local views = (wanted or sim.config.is_linux and (is_symbol or address >= 0))
    and probing.candidates(sim, handle, wanted) or {}
  for _, view in ipairs(sim.config.is_linux and views or {}) do
    if type(address) == "string" then
      local found, size = view:symbol(address)
      if found then
        return found, view, size
      end
    elseif wanted or handle:translate(view.task, address) or view:mapping_at(address) then
      return address, view
    end
  end
  if is_symbol and not sim.config.is_linux and not handle:symbol(address --[[@as string]]) then
    local found, size = assert(process.running(handle)):symbol(address --[[@as string]]) -- It may be mangled.
    if found then
      return found, nil, size
    end
  end
  if is_symbol then
    local found, size = places.find_symbol(handle, address --[[@as string]], views[1])
    return found, nil, size
  end
  return address --[[@as integer]]
end

---@param owner dejavm.probes.Process
---@param verb string
---@param address integer
---@param size integer
---@param missing integer
---@return any
local function fail_unmapped(owner, verb, address, size, missing)
  return validate.fail("cannot %s %d bytes at address 0x%x: the memory of %s is not mapped at 0x%x", verb, size,
    address, owner.name, missing)
end

---@param owner dejavm.probes.Process
---@param address integer
---@param size integer
---@return string
function probing.read(owner, address, size)
  local bytes = owner:read(address, size)
  return #bytes == size and bytes or fail_unmapped(owner, "read", address, size, address + #bytes)
end

---@param sim dejavm.Simulation
---@param entry dejavm.Entry
local function enter(sim, entry)
  entry.time_ns = sim.now_ns
  observers.announce(entry.kind, entry)
  actions.perform(sim, { kind = "enter", node = 1, entry = entry })
end

---Sets or clears the right to write, which is the same bit in a mapping's flags and in an entry of a page table.
---@param sim dejavm.Simulation
---@param address integer in the kernel
---@param is_allowed boolean
local function allow_writing(sim, address, is_allowed)
  local byte = sim.machines[1]:read(address, 1):byte() & ~MAY_WRITE
  enter(sim, { kind = "write", address = address, bytes = string.char(is_allowed and byte | MAY_WRITE or byte) })
end

---Makes the running thread take the page fault that a write would cause, and runs until it is back. A read-only mapping
---is writable meanwhile, so that the process gets a copy of the page, as it does for a debugger.
---@param sim dejavm.Simulation
---@param owner dejavm.probes.Process
---@param mapping dejavm.core.MemoryMapping
---@param address integer
local function page_in(sim, owner, mapping, address)
  local running, is_in_ring_3 = process.running(owner.handle)
  local is_read_only = not mapping.rights:find "w"
  if is_read_only and mapping.rights:find "s" then
    return validate.fail("cannot write at 0x%x: that memory is shared, and read-only", address)
  elseif not (sim.config.is_single and running and running.pid == owner.pid and is_in_ring_3) then
    return validate.fail("cannot write at 0x%x yet: %s has no page of its own there, and gets one only while it "
      .. "runs; stop in it first, with call or syscall", address, owner.name)
  elseif is_read_only then
    allow_writing(sim, mapping.flags, true)
  end
  enter(sim, { kind = "control", name = "page_in", value = address })
  local rip = string.unpack("<i8", owner.handle:registers().rip)
  local tracer <close> = require("dejavm.probes.tracer").new { call = rip, retrying = running.thread }
  local stop = loop.run(sim, { deadline_ns = math.min(sim.now_ns + PAGE_IN_NS, nodes.NEVER),
    limits = { tracer = tracer } })
  if stop.reason ~= "call" then
    validate.fail("cannot write at 0x%x: the run stopped (%s) while Linux paged that in", address, stop.reason)
  elseif is_read_only then
    allow_writing(sim, mapping.flags, false)
    allow_writing(sim, select(3, owner.handle:translate(owner.task, address)), false)
  end
  sim.focus = { reason = sim.focus and sim.focus.reason or "call", instructions = stop.instructions }
end

---Returns where to write each piece of a range of a process's memory, as addresses that the CPU can use now.
---@param sim dejavm.Simulation
---@param owner dejavm.probes.Process
---@param address integer
---@param size integer
---@return { address: integer, offset: integer, size: integer }[]
function probing.prepare_write(sim, owner, address, size)
  local handle, pieces, offset = owner.handle, {}, 0
  while offset < size do
    local at = address + offset
    local mapping = owner:mapping_at(at) or fail_unmapped(owner, "write", address, size, at)
    if not select(2, handle:translate(owner.task, at)) then
      page_in(sim, owner, mapping, at)
    end
    pieces[#pieces + 1] = {
      address = handle:translate(owner.task, at) or validate.fail("cannot write at 0x%x: no page can be had there", at),
      offset = offset, size = math.min(size - offset, PAGE_BYTES - at % PAGE_BYTES),
    }
    offset = offset + pieces[#pieces].size
  end
  local running = handle:running_task()
  return running and running.pid == owner.pid and { { address = address, offset = 0, size = size } } or pieces
end

---Aims a flip that is for a process's memory at the page that holds it.
---@param sim dejavm.Simulation
---@param fault dejavm.Fault checked
function probing.aim_flip(sim, fault)
  for _, name in ipairs(fault.kind == "flip" and sim.config.is_linux and (fault.node or sim.config.names) or {}) do
    local handle = sim.machines[sim.config.index[name]]
    local is_now = fault.at <= sim.now_ns and #(fault.node or {}) <= 1
    local address, owner
    if handle and (is_now or type(fault.address) == "string") then
      address, owner = probing.resolve(sim, handle, fault.address)
    end
    if owner and not is_now then
      validate.fail("a flip of '%s' in a process cannot wait for its time; run until then, and inject it on one node",
        fault.address)
    elseif owner then
      fault.address = probing.prepare_write(sim, owner, address + fault.bit // 8, 1)[1].address - fault.bit // 8
    end
  end
end

return probing
