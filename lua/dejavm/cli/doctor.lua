-- `dejavm doctor`: finds out what this host can do by trying it on guest/doctor.c.
local cache = require "dejavm.util.cache"
local core = require "dejavm.core"
local dejavm = require "dejavm"
local subject = require "dejavm.launch.subject"

local SIGILL, SIGSEGV = 4, 11

---Each trial returns what it found, or raises an error if the engine cannot be trusted on this host.
---@type { name: string, try: fun(start: fun(trial: string): dejavm.Machine): string }[]
local trials = {
  { name = "system calls", try = function(start)
    local vm <close>, count = start "calls", 2000
    local began = core.host_time()
    assert(vm:run { exits = count }.reason == "exits", "a loop of system calls stops early")
    return ("%.1f µs each"):format((core.host_time() - began) / count * 1e6)
  end },
  { name = "snapshots", try = function(start)
    local vm <close> = start "calls"
    local base <close>, before = vm:snapshot(), vm:read("counter", 8)
    vm:run { exits = 10 }
    local after = vm:hash().state
    vm:restore(base)
    assert(vm:read("counter", 8) == before, "a write by the guest was not tracked")
    vm:run { exits = 10 }
    assert(vm:hash().state == after, "a restored machine goes another way")
    return "writes are tracked " .. (vm:engine() == "kvm" and "by the dirty " .. core.kvm_tracking() or "in software")
  end },
  { name = "protection", try = function(start)
    local vm <close> = start "protect"
    assert(vm:run().signal == SIGSEGV, "a page stays writable after mprotect")
    return "a page that loses a right faults at once"
  end },
  { name = "generated RDTSC", try = function(start)
    local vm <close> = start "tsc"
    return vm:run().status == 0 and "trapped" or "leaks on this host; `dejavm check` locates it"
  end },
  { name = "AVX", try = function(start)
    local vm <close> = start "avx"
    return vm:run().signal == SIGILL and "refused with --cpu x86-64-v2, which has none"
      or "runs on this host even with --cpu x86-64-v2; snapshots keep its registers"
  end },
}

---@param verdict "ok"|"note"|"FAIL"
---@param name string
---@param text string
local function show(verdict, name, text)
  print(("%-4s  %-18s %s"):format(verdict, name, text))
end

---@param engine string
---@param program string
---@return boolean is_well
local function try_engine(engine, program)
  local function start(trial)
    local vm = dejavm.machine { program = program, args = { trial }, engine = engine, cpu = "x86-64-v2" }
    assert(vm:run { mark = "ready" }.reason == "mark", "a small program does not start")
    return vm
  end
  local is_well = true
  for _, trial in ipairs(trials) do
    local done, text = pcall(trial.try, start)
    show(done and "ok" or "FAIL", "  " .. trial.name, text)
    is_well = is_well and done
  end
  return is_well
end

local function show_kernel()
  local release = require("dejavm.image.kernel").cached_release()
  if release then
    show("ok", "kernel", ("%s is in %s"):format(release, cache.directory()))
  else
    show("note", "kernel", ("none is in %s yet; the first Linux guest fetches Debian's"):format(cache.directory()))
  end
end

---@param request dejavm.Request
---@return integer status
return function(request)
  subject.configure(request)
  local cores = #core.cores()
  show("ok", "dejavm", ("%s, with %s"):format(dejavm.version, _VERSION))
  show("ok", "cores", cores .. (cores > 1 and "" or ", so `check` cannot see what differs between cores"))
  show_kernel()

  local program = os.tmpname()
  assert(assert(io.open(program, "wb")):write((require "guest.doctor"))):close()
  show("ok", "soft", "needs no device")
  local soft_works = try_engine("soft", program)
  local has_kvm, problem = core.kvm_tracking()
  show(has_kvm and "ok" or "note", "kvm", problem or "the device opens")
  local kvm_works = has_kvm and try_engine("kvm", program)
  os.remove(program)

  print(("The soft engine %s on this host. %s"):format(soft_works and "works" or "does not work",
    kvm_works and "The kvm engine works."
    or has_kvm and "The kvm engine does not work, but only --engine kvm uses it."
    or "There is no KVM, which only --engine kvm needs."))
  return soft_works and (kvm_works or not has_kvm) and 0 or 1
end
