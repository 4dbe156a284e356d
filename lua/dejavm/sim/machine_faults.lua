-- Faults as plain tables: checked, packed for the machine, unpacked from its journal, or generated.
local core = require "dejavm.core"
local names = require "dejavm.util.names"
local settings = require "dejavm.util.settings"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

local faults = {}

---@alias dejavm.Fault table<string, any>

local LAYOUT = "<i8i8i8i8i8" -- struct fault

---@type dejavm.Checker
function faults.check_address(value, name)
  return type(value) == "string" and value or validate.integer()(value, name)
end

---@type dejavm.Checker
local function check_short_call(value, name)
  local transfers = { "read", "readv", "pread64", "write", "writev", "getrandom" }
  return validate.one_of("system call that can be short:", transfers)(value, name)
end

---@param kind string
---@return dejavm.Checker
local function named(kind)
  return function(value, name)
    return names[kind].check(value, name)
  end
end

---@class dejavm.FaultKind
---@field keys table<string, dejavm.Checker>
---@field defaults table<string, any> a key with no default is required
---@field pack fun(fault: dejavm.Fault): integer, integer the target and the amount
---@field unpack fun(target: integer, amount: integer, count: integer): dejavm.Fault

---@type table<string, dejavm.FaultKind>
local kinds = {
  clock_jump = {
    keys = { by = units.signed_duration, clock = validate.one_of("clock", { "wall", "all" }) },
    defaults = { clock = "wall" },
    pack = function(fault)
      if fault.clock == "all" and fault.by < 0 then
        validate.fail "the monotonic clock cannot jump back; leave out clock = 'all'"
      end
      return fault.clock == "all" and 1 or 0, fault.by
    end,
    unpack = function(all, by) return { by = by, clock = all == 1 and "all" or "wall" } end,
  },
  flip = {
    keys = { address = faults.check_address, bit = validate.integer(0, 63) },
    defaults = { bit = 0 },
    pack = function(fault) return fault.address, fault.bit end,
    unpack = function(address, bit) return { address = address, bit = bit } end,
  },
  fail = {
    keys = { syscall = named "syscall", errno = named "errno", count = validate.integer(1) },
    defaults = { errno = "EIO", count = 1 },
    pack = function(fault) return names.syscall.number[fault.syscall], names.errno.number[fault.errno] end,
    unpack = function(call, errno, count)
      return { syscall = names.syscall.name[call], errno = names.errno.name[errno], count = count }
    end,
  },
  short = {
    keys = { syscall = check_short_call, bytes = units.size, count = validate.integer(1) },
    defaults = { bytes = 1, count = 1 },
    pack = function(fault) return names.syscall.number[fault.syscall], fault.bytes end,
    unpack = function(call, bytes, count)
      return { syscall = names.syscall.name[call], bytes = bytes, count = count }
    end,
  },
  pause = {
    keys = { thread = validate.integer(1), duration = units.duration },
    defaults = {},
    pack = function(fault) return fault.thread, fault.duration end,
    unpack = function(thread, duration) return { thread = thread, duration = duration } end,
  },
  kill = {
    keys = { thread = validate.integer(0), signal = named "signal" },
    defaults = { thread = 0, signal = "SIGKILL" },
    pack = function(fault) return fault.thread, names.signal.number[fault.signal] end,
    unpack = function(thread, signal) return { thread = thread, signal = names.signal.name[signal] } end,
  },
}

for _, kind in pairs(kinds) do
  kind.keys.kind, kind.keys.at, kind.defaults.at = validate.text, units.duration, 0
end

---Returns a copy with its defaults filled in and its quantities as numbers.
---@type dejavm.Checker
function faults.check(fault, name)
  if validate.table(fault, name).kind == nil then
    validate.fail("%s needs a kind: one of %s", name, table.concat(names.fault.list, ", "))
  end
  local kind = kinds[names.fault.check(fault.kind, name)]
  local checked = validate.options(fault, kind.keys, ("a %s fault"):format(fault.kind))
  for key in pairs(kind.keys) do
    checked[key] = checked[key] or kind.defaults[key] or validate.fail("a %s fault needs '%s'", fault.kind, key)
  end
  return checked
end

---@param fault dejavm.Fault checked, and with its address as a number
---@return string
function faults.pack(fault)
  local target, amount = kinds[fault.kind].pack(fault)
  return LAYOUT:pack(fault.at, names.fault.number[fault.kind], target, amount, fault.count or 0)
end

---@param packed string
---@return dejavm.Fault
function faults.unpack(packed)
  local at, kind, target, amount, count = LAYOUT:unpack(packed)
  local fault = kinds[names.fault.name[kind]].unpack(target, amount, count)
  fault.at, fault.kind = at, names.fault.name[kind]
  return fault
end

local plan_keys = {
  seed = validate.integer(), count = validate.integer(0, 16384), from = units.duration, to = units.duration,
  kinds = validate.list(named "fault"), addresses = validate.list(faults.check_address),
  syscalls = validate.list(named "syscall"), errnos = validate.list(named "errno"), threads = validate.integer(1),
}

---@param plan table<string, any>
---@param below fun(limit: integer): integer
---@return table<string, fun(): dejavm.Fault>
local function generators(plan, below)
  local function pick(list) return list[below(#list) + 1] end
  local span = plan.to - plan.from + 1
  return {
    clock_jump = function() return { by = pick { -1, 1 } * (1000000 << below(27)) } end, -- 1 ms to 19 h
    flip = function() return { address = pick(plan.addresses), bit = below(8) } end,
    fail = function() return { syscall = pick(plan.syscalls), errno = pick(plan.errnos) } end,
    short = function() return { syscall = pick { "read", "write" }, bytes = 1 + below(16) } end,
    pause = function() return { thread = 1 + below(plan.threads), duration = 1 + below(span) } end,
    kill = function() return {} end,
  }
end

---A schedule drawn from a seed, in order of time.
---@param options? table<string, any>
---@return dejavm.Fault[]
function faults.generate(options)
  local plan = validate.options(options, plan_keys, "dejavm.random_faults")
  local defaults = {
    seed = settings.seed, count = 3, from = 0, to = (plan.from or 0) + 10000000, threads = 1,
    syscalls = { "read", "write" }, errnos = { "EIO", "EINTR", "EAGAIN", "ENOSPC" },
    kinds = { "clock_jump", "fail", "short", "pause", plan.addresses and "flip" },
  }
  for key, default in pairs(defaults) do
    plan[key] = plan[key] or default
  end
  for _, key in ipairs { "kinds", "addresses", "syscalls", "errnos" } do
    if plan[key] and #plan[key] == 0 then
      validate.fail("%s cannot be empty", key)
    end
  end
  if plan.to < plan.from then
    validate.fail "'to' cannot be before 'from'"
  end
  for _, kind in ipairs(plan.kinds) do
    if kind == "flip" and not plan.addresses then
      validate.fail "flip faults need 'addresses': a list of symbols or numbers"
    end
  end
  local below = core.random_stream(plan.seed, "faults")
  local generate, schedule = generators(plan, below), {}
  for i = 1, plan.count do
    local kind = plan.kinds[below(#plan.kinds) + 1]
    schedule[i] = generate[kind]()
    schedule[i].kind, schedule[i].at = kind, plan.from + below(plan.to - plan.from + 1)
  end
  table.sort(schedule, function(a, b) return a.at < b.at end)
  return schedule
end

return faults
