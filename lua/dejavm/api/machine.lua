-- A single machine as scripts see it. It has the methods of common.lua and node.lua, and these. docs/lua.md is the
-- reference.
local Common = require "dejavm.api.common"
local image = require "dejavm.image"
local loop = require "dejavm.sim.loop"
local node = require "dejavm.api.node"
local nodes = require "dejavm.sim.nodes"
local objects = require "dejavm.api.objects"
local observers = require "dejavm.sim.observers"
local properties = require "dejavm.sim.properties"
local stops = require "dejavm.sim.stops"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

local perf_map = os.getenv "DEJAVM_PERF_MAP" and require "dejavm.sim.perf_map"

---@class dejavm.Machine: dejavm.Common, dejavm.AnyNode
local Machine = {}

local run_keys = {
  time = units.duration, at = units.duration, exits = validate.integer(0, 1 << 62), output = validate.filled,
  mark = properties.check_name, event = properties.check_name, setup = validate.boolean, failure = validate.boolean,
  instructions = validate.integer(0, 1 << 62), boot = validate.boolean, unflushed = validate.boolean,
}

---Runs until the first of the conditions holds, or to the end.
---@param conditions? table<string, any> see run_keys
---@return dejavm.Stop
function Machine:run(conditions)
  local sim = objects.simulation(self)
  local limits = validate.options(conditions, run_keys, "vm:run")
  observers.announce("run", limits)
  local goal = loop.goal(sim, limits, 1)
  goal.limits = limits
  local name_report = properties.watch(limits)
  local stop = loop.run(sim, goal)
  local handle = sim.machines[1]
  stops.check_kernel_not_needed(stop)
  if perf_map and handle then
    perf_map.extend(handle)
  end
  return stops.complete(handle or assert(nodes.last_machine(sim, 1)), name_report and name_report(stop) or stop)
end

---@param vm dejavm.Machine
---@param message_type string
---@param bytes string
local function tell_terminal(vm, message_type, bytes)
  if not image.has_terminal(node.handle_of(vm)) then
    validate.fail "the machine has no terminal; make it with tty = true"
  end
  node.enter(vm, { kind = "message", type = message_type, bytes = bytes })
end

---Types at the guest's terminal. The guest sees the keys when it next runs.
---@param keys string
function Machine:type(keys)
  tell_terminal(self, "keys", validate.bytes(keys, "the text"))
end

---@param columns integer
---@param rows integer
function Machine:resize(columns, rows)
  local check = validate.integer(1, 0xffff)
  tell_terminal(self, "window", string.pack("<I2I2", check(columns, "the columns"), check(rows, "the rows")))
end

---@return { number: integer, name: string, status: string }[]
function Machine:threads()
  return (node.handle_of(self):threads())
end

---@return string
function Machine:engine()
  return node.handle_of(self):identity().engine
end

---The hash of the guest's files: the program and `with`, or Linux's kernel, disk and command.
---@return string
function Machine:image()
  return node.handle_of(self):identity().image
end

---All that the main command has written in this history, through any restarts.
---@param stream? "stdout"|"stderr"
---@return string
function Machine:output(stream)
  stream = validate.one_of("stream", { "stdout", "stderr" })(stream or "stdout", "the stream")
  return (objects.simulation(self).state.past[stream] or "") .. table.concat(node.handle_of(self):history(stream))
end

objects.define("machine", Common, node.methods, Machine)
