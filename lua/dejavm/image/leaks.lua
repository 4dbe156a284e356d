-- The leaks that can be opened for study. Each has a lesson in lab/. The leaks of a machine, unlike those of a script,
-- also have a name in vmm/journal/leak_kinds.h.
local core = require "dejavm.core"
local names = require "dejavm.util.names"
local validate = require "dejavm.util.validate"

local leaks = {}

---@class dejavm.Leak
---@field name string
---@field area "cpu"|"time"|"scheduling"|"devices"|"snapshots"|"script"
---@field summary string
---@field only? "program"|"linux" the one kind of guest that it reaches
---@field clock? "instructions" a clock to study it on, since it does not show on clock exits
---@field is_simulated? boolean the real one needs other hardware

---@type dejavm.Leak[]
leaks.all = {
  { name = "rdrand", area = "cpu", summary = "RDRAND and RDSEED give the host's randomness" },
  { name = "cpuid", area = "cpu", summary = "CPUID tells which host core is running" },
  { name = "rdpid", area = "cpu", only = "program", summary = "RDPID, LSL, RDTSCP and getcpu give the core's number" },
  { name = "fxsave", area = "cpu", only = "program", is_simulated = true,
    summary = "FXSAVE's reserved bytes depend on the host" },
  { name = "x87", area = "cpu", only = "program", is_simulated = true,
    summary = "the x87 instruction pointer is lost at random" },
  { name = "rcpps", area = "cpu", only = "program", is_simulated = true,
    summary = "RCPPS and RSQRTPS give the host's estimates" },
  { name = "flags", area = "cpu", only = "program", is_simulated = true,
    summary = "the flags after a division depend on the host" },
  { name = "trap-flag", area = "cpu", only = "program", is_simulated = true,
    summary = "PUSHF shows when the VMM single-steps" },
  { name = "tsc", area = "time", summary = "RDTSC and RDTSCP read the host's counter" },
  { name = "clock", area = "time", summary = "system calls and the RTC read the host's clocks" },
  { name = "rep", area = "time", only = "program", clock = "instructions", is_simulated = true,
    summary = "a long REP is counted again if the host interrupts it" },
  { name = "preempt", area = "scheduling", summary = "the host's clock picks threads and time slices" },
  { name = "interrupt", area = "scheduling", only = "linux", summary = "timer interrupts come up to 50 us late" },
  { name = "getrandom", area = "devices", summary = "getrandom, /dev/urandom and AT_RANDOM come from the host" },
  { name = "disk", area = "devices", only = "linux", summary = "the disk answers up to 50 us late" },
  { name = "mtime", area = "devices", only = "program", summary = "files get the host's time as their timestamp" },
  { name = "mxcsr", area = "snapshots", summary = "a restore forgets the SSE control register" },
  { name = "shadow", area = "snapshots", only = "linux", summary = "a restore forgets the interrupt shadow" },
  { name = "deadline", area = "snapshots", summary = "a restore sets timers before it sets the clock" },
  { name = "in-flight", area = "snapshots", only = "linux", summary = "a restore loses a pending disk request" },
  { name = "dirty", area = "snapshots", only = "program", summary = "dirty tracking misses the VMM's own writes" },
  { name = "pairs", area = "script", summary = "pairs and next visit keys in a random order" },
  { name = "math-random", area = "script", summary = "math.random is seeded by the host" },
  { name = "address", area = "script", summary = "tostring shows the addresses of objects" },
}

leaks.by_name = {} ---@type table<string, dejavm.Leak>
for _, leak in ipairs(leaks.all) do
  leaks.by_name[leak.name] = leak
end

---@param value any
---@return string name
function leaks.check(value)
  return leaks.by_name[value] and value
    or validate.fail("unknown leak %s; did you mean '%s'? `dejavm leaks` lists them", validate.show(value),
      validate.nearest(tostring(value), validate.sorted_keys(leaks.by_name)))
end

---@type dejavm.Checker
function leaks.check_of_machine(value)
  if leaks.by_name[leaks.check(value)].area == "script" then
    validate.fail("'%s' affects the Lua script and not a machine, so open it with --leak", value)
  end
  return value
end

---Picks the leak for a mystery. Each leak draws its own random number, and the lowest wins. So when a leak is added,
---most seeds still pick the same leak as before.
---@param seed integer
---@return dejavm.Leak
function leaks.mystery(seed)
  local chosen, lowest = leaks.all[1], math.huge
  for _, leak in ipairs(leaks.all) do
    local lot = core.random_stream(seed, "mystery " .. leak.name)(1 << 62)
    if lot < lowest then
      chosen, lowest = leak, lot
    end
  end
  return chosen
end

---@param open string[]
---@return integer bits of those that a machine has, as the core takes them
function leaks.pack(open)
  local bits = 0
  for _, name in ipairs(open) do
    local number = names.leak.number[name]
    bits = bits | (number and 1 << number or 0)
  end
  return bits
end

---@param bits integer
---@return string[] open
function leaks.unpack(bits)
  local open = {}
  for number, name in pairs(names.leak.name) do
    open[#open + 1] = bits >> number & 1 == 1 and name or nil
  end
  return open
end

---@param bits integer
---@return boolean
function leaks.spoil_snapshots(bits)
  for _, name in ipairs(leaks.unpack(bits)) do
    if leaks.by_name[name].area == "snapshots" then
      return true
    end
  end
  return false
end

---Returns the reason why a leak could have no effect on the program that the command line names, or nil if it can have
---one.
---@param name string
---@param is_linux boolean
---@param clock string
---@return string?
function leaks.obstacle(name, is_linux, clock)
  local leak = leaks.by_name[name]
  if leak.area == "script" then
    return "it only affects Lua scripts"
  elseif leak.only and (leak.only == "linux") ~= is_linux then
    return is_linux and "it does not affect a Linux guest" or "it needs --linux"
  end
  return leak.clock and clock == "exits" and "it has no effect with --clock exits" or nil
end

return leaks
