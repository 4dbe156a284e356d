-- Runs a single machine, with the probes that a script has asked for. docs/probes.md is the reference.
local loop = require "dejavm.sim.loop"
local names = require "dejavm.util.names"
local node = require "dejavm.api.node"
local nodes = require "dejavm.sim.nodes"
local objects = require "dejavm.api.objects"
local observers = require "dejavm.sim.observers"
local probing = require "dejavm.sim.probing"
local process = require "dejavm.probes.process"
local properties = require "dejavm.sim.properties"
local stops = require "dejavm.sim.stops"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

local perf_map = os.getenv "DEJAVM_PERF_MAP" and require "dejavm.sim.perf_map"

---@class dejavm.Runner
local Runner = {}

local run_keys = {
  time = units.duration, at = units.duration, exits = validate.integer(0, 1 << 62), output = validate.filled,
  mark = properties.check_name, event = properties.check_name, setup = validate.boolean, failure = validate.boolean,
  instructions = validate.integer(0, 1 << 62), boot = validate.boolean, unflushed = validate.boolean,
  call = function(value, name) return type(value) == "string" and value or validate.integer()(value, name) end,
  syscall = function(value, name) return names.syscall.check(value, name) end, process = process.check_name,
}

-- The functions and the processes that some run has found, by the image and the name.
local seen = {} ---@type table<string, true>

---@param sim dejavm.Simulation
---@param limits table<string, any>
---@param wishes dejavm.probes.Wishes
---@return dejavm.probes.Tracer?
local function make_tracer(sim, limits, wishes)
  if not (limits.call or limits.syscall or wishes.calls or wishes.profiler) then
    return limits.process and validate.fail "'process' needs 'call' or 'syscall', which say where to stop in it"
  end
  local handle = assert(nodes.last_machine(sim, 1))
  if not select(3, handle:clock()) then
    validate.fail "probes need counted instructions, which the kvm engine cannot give; use engine = 'soft'"
  elseif type(limits.call) == "string" and not sim.config.is_linux then
    probing.resolve(sim, handle, limits.call)
  end
  wishes.call, wishes.syscall, wishes.process, wishes.passed = limits.call, limits.syscall, limits.process, sim.focus
  return require("dejavm.probes.tracer").new(wishes)
end

---In Linux a function may be in a program or a library that is loaded later. So a wrong name shows only at the end.
---@param handle dejavm.core.Machine
---@param tracer dejavm.probes.Tracer
---@param stop dejavm.Stop
local function check_probed(handle, tracer, stop)
  local name, wanted, last = tracer.wishes.call, tracer.wishes.process, tracer.last_process
  local function is_missing(kind, own_name, is_seen)
    local key = type(own_name) == "string" and handle:identity().image .. kind .. own_name
    if key then
      seen[key] = seen[key] or is_seen or nil
    end
    return key and not seen[key] and stop.reason == "exit"
  end
  local lacks_process = is_missing("process", wanted, tracer.has_seen_process)
  local lacks_function = is_missing("function", name, tracer.has_seen_function)
  if stop.status and handle:identity().boot and not handle:tasks() then
    validate.fail "probes need Linux 6.1 or later, built with CONFIG_DEBUG_INFO_BTF"
  elseif last and lacks_process and not (tracer.wishes.calls or {})[1] then
    validate.fail("the run has ended, and no process was named '%s'; the last was '%s'", wanted, last.name)
  elseif last and lacks_function then
    local known = last:symbol_names()
    validate.fail("the run has ended, and no process had a function '%s'%s", name,
      known[1] and ("; the nearest in %s is '%s'"):format(last.name, validate.nearest(tostring(name), known)) or "")
  end
end

---@param vm any
---@param conditions any
---@param name string of the method
---@param wishes fun(limits: table<string, any>): dejavm.probes.Wishes
---@param finish? fun(tracer: dejavm.probes.Tracer): any
---@return dejavm.Stop
---@return any result of `finish`
local function run(vm, conditions, name, wishes, finish)
  local sim = objects.simulation(vm)
  local limits = validate.options(conditions, run_keys, name)
  observers.announce("run", limits)
  local goal = loop.goal(sim, limits, 1)
  local tracer <close> = make_tracer(sim, limits, wishes(limits))
  goal.limits, limits.tracer = limits, tracer
  local name_report = properties.watch(limits)
  local stop = loop.run(sim, goal)
  local handle = sim.machines[1]
  stops.check_kernel_not_needed(stop)
  if perf_map and handle then
    perf_map.extend(handle)
  end
  handle = handle or assert(nodes.last_machine(sim, 1))
  stop = stops.complete(handle, name_report and name_report(stop) or stop)
  probing.note_stop(sim, stop)
  if tracer then
    check_probed(handle, tracer, stop)
  end
  return stop, tracer and finish and finish(tracer)
end

local NO_WISHES = function() return {} end

---Runs until the first of the conditions holds, or to the end.
---@param conditions? table<string, any> see run_keys
---@return dejavm.Stop
function Runner:run(conditions)
  return (run(self, conditions, "vm:run", NO_WISHES))
end

---Runs as vm:run does, and lists the system calls on the way.
---@param conditions? table<string, any>
---@return dejavm.SystemCall[]
---@return dejavm.Stop
function Runner:trace(conditions)
  local calls = {}
  return calls, (run(self, conditions, "vm:trace", function() return { calls = calls } end))
end

---Runs as vm:run does, and counts the instructions of each function on the way.
---@param conditions? table<string, any>
---@return dejavm.Profile
---@return dejavm.Stop
function Runner:profile(conditions)
  local stop, profile = run(self, conditions, "vm:profile",
    function(limits) return { profiler = require("dejavm.probes.profiler").new(limits.process) } end,
    function(tracer) return assert(tracer.wishes.profiler):finish(tracer.bound) end)
  return profile, stop
end

---Makes the function at whose first instruction the machine stands return at once, with this value.
---@param value? integer by default 0
function Runner:force_return(value)
  value = validate.integer()(value or 0, "the value")
  local vm, handle = self --[[@as dejavm.Machine]], node.handle_of(self)
  local view, is_in_ring_3 = process.running(handle)
  local registers = vm:registers()
  local place = view and is_in_ring_3 and view:locate(registers.rip --[[@as integer]])
  local focus = objects.simulation(vm).focus
  if not view or not place or place.offset ~= 0 and (place.symbol or not focus or focus.reason ~= "call") then
    return validate.fail "force_return needs the machine at the first instruction of a function; run with call first"
  end
  vm:set_register("rax", value)
  vm:set_register("rip", (string.unpack("<i8", probing.read(view, registers.rsp --[[@as integer]], 8))))
  vm:set_register("rsp", registers.rsp + 8)
  objects.simulation(vm).focus = { reason = "return" }
end

return Runner
