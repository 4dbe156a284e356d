-- `dejavm doctor`: finds out what this host can do by trying it on guest/doctor.c.
local core = require "dejavm.core"
local dejavm = require "dejavm"
local subject = require "dejavm.cli.subject"

local SIGILL, SIGSEGV = 4, 11

---@param program string
---@param trial string
---@return dejavm.Machine
local function start(program, trial)
  local vm = dejavm.machine { program = program, args = { trial }, engine = "kvm" }
  assert(vm:run { mark = "ready" }.reason == "mark", "a small program does not start")
  return vm
end

---Each returns what it found, or raises an error if the engine cannot be trusted here.
---@type { name: string, try: fun(program: string): string }[]
local trials = {
  { name = "system calls", try = function(program)
    local vm <close>, count = start(program, "calls"), 2000
    local began = core.host_time()
    assert(vm:run { exits = count }.reason == "exits", "a loop of system calls stops early")
    return ("%.0f µs each"):format((core.host_time() - began) / count * 1e6)
  end },
  { name = "snapshots", try = function(program)
    local vm <close> = start(program, "calls")
    local base <close>, before = vm:snapshot(), vm:read("counter", 8)
    vm:run { exits = 10 }
    local after = vm:hash().state
    vm:restore(base)
    assert(vm:read("counter", 8) == before, "a write by the guest was not tracked")
    vm:run { exits = 10 }
    assert(vm:hash().state == after, "a restored machine goes another way")
    return "writes are tracked by the dirty " .. core.kvm_tracking()
  end },
  { name = "protection", try = function(program)
    local vm <close> = start(program, "protect")
    assert(vm:run().signal == SIGSEGV, "a page stays writable after mprotect")
    return "a page that loses a right faults at once"
  end },
  { name = "generated RDTSC", try = function(program)
    local vm <close> = start(program, "tsc")
    return vm:run().status == 0 and "trapped" or "leaks on this host; `dejavm check` locates it"
  end },
  { name = "AVX", try = function(program)
    local vm <close> = start(program, "avx")
    return vm:run().signal == SIGILL and "refused, as the CPU model has none"
      or "runs on this host, though the CPU model has none; snapshots keep its registers"
  end },
}

---@param is_well boolean
---@param name string
---@param text string
---@return boolean is_well
local function show(is_well, name, text)
  print(("%-4s  %-16s %s"):format(is_well and "ok" or "FAIL", name, text))
  return is_well
end

---@return boolean
local function try_kvm()
  local tracking, problem = core.kvm_tracking()
  if not show(tracking ~= nil, "kvm", problem or "the device opens") then
    return false
  end
  local program, is_well = os.tmpname(), true
  assert(assert(io.open(program, "wb")):write((require "guest.doctor"))):close()
  for _, trial in ipairs(trials) do
    local done, text = pcall(trial.try, program)
    is_well = show(done, trial.name, text) and is_well
  end
  os.remove(program)
  return is_well
end

---@param request dejavm.Request
---@return integer status
return function(request)
  subject.configure(request)
  local cores = #core.cores()
  show(true, "dejavm", ("%s, with %s"):format(dejavm.version, _VERSION))
  show(true, "cores", cores .. (cores > 1 and "" or ", so `check` cannot see what differs between cores"))
  local is_well = try_kvm()
  print(is_well and "The kvm engine works on this host." or "The kvm engine does not work on this host.")
  return is_well and 0 or 1
end
