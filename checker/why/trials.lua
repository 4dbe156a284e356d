-- A trial is one run of the command, with some sources varied. All trials start from one snapshot, and the sources that
-- a trial does not vary are held steady; see vmm/journal/sources.h.
local dejavm = require "dejavm"
local journal = require "dejavm.sim.journal"
local names = require "dejavm.util.names"
local node = require "dejavm.api.node"
local result = require "dejavm.checker.why.result"
local serial = require "dejavm.util.serial"
local stops = require "dejavm.sim.stops"
local validate = require "dejavm.util.validate"

-- A variation can make a program wait for ever. So a trial ends after ten times the first one's length, and some more.
local PATIENCE, MORE_NS, MORE_INSTRUCTIONS = 10, 10000000000, 2000000000

---The reads from `first` up to, but not including, `finish`. Without either, the source is varied as by --vary.
---@alias dejavm.why.Window { seed: integer, first?: integer, finish?: integer }

---@class dejavm.why.Plan
---@field varied table<string, dejavm.why.Window>
---@field is_clock_steady? boolean

---@class dejavm.why.Trial
---@field plan dejavm.why.Plan
---@field result dejavm.why.Result
---@field reads table<string, integer> how often each source was read
---@field stop dejavm.Stop

---@class dejavm.why.Trials
---@field program string
---@field vm dejavm.Machine
---@field handle dejavm.core.Machine
---@field origin dejavm.Snapshot
---@field done table<string, dejavm.why.Trial>
---@field count integer of runs so far
---@field has_read_schedule? boolean in some run, two threads could run at once
---@field limits table<string, integer>
local Trials = {}
Trials.__index = Trials

---@param request dejavm.Request
---@return dejavm.why.Trials
function Trials.new(request)
  local vm = dejavm.machine { program = request.program, args = request.args, stdin = true }
  local handle = node.handle_of(vm)
  if not select(3, handle:clock()) or handle:identity().clock == "exits" then
    validate.fail "why needs counted instructions; leave out --engine kvm and --clock exits"
  elseif handle:identity().boot then
    local stop = vm:run { boot = true }
    if stop.reason ~= "boot" then
      validate.fail("Linux did not boot: %s", stop.message or stop.reason)
    elseif not handle:tasks() then
      validate.fail "why needs Linux 6.1 or later, built with CONFIG_DEBUG_INFO_BTF"
    end
  end
  return setmetatable({
    program = request.program, vm = vm, handle = handle, origin = vm:snapshot(), done = {}, count = 0, limits = {},
  }, Trials)
end

---Puts the machine at the start of a trial.
---@param plan dejavm.why.Plan
function Trials:prepare(plan)
  self.vm:restore(self.origin)
  self.count = self.count + 1
  for _, source in ipairs(names.source.list) do
    local window = plan.varied[source] or { seed = 0, finish = 0 }
    journal.enter(self.handle, {
      kind = "vary", source = source, seed = window.seed, first_read = window.first, end_read = window.finish,
      steady = source ~= "clock" or plan.is_clock_steady,
    })
  end
end

---@return table<string, integer>
function Trials:count_reads()
  local snapshot, reads = self.handle:snapshot(), {}
  local counts = snapshot:fields()["sources.reads"]
  snapshot:close()
  for number, source in pairs(names.source.name) do
    reads[source] = string.unpack("<i8", counts, 8 * number + 1)
  end
  return reads
end

---@param plan dejavm.why.Plan
---@return dejavm.why.Trial
function Trials:run(plan)
  local key = serial.encode(plan)
  if not self.done[key] then
    self:prepare(plan)
    local stop = self.handle:run(self.limits)
    stops.check_kernel_not_needed(stop)
    self.limits.deadline_ns = self.limits.deadline_ns or PATIENCE * math.min(stop.time_ns, 1 << 58) + MORE_NS
    self.limits.instruction_limit = self.limits.instruction_limit or PATIENCE * stop.instructions + MORE_INSTRUCTIONS
    self.done[key] = { plan = plan, stop = stop, reads = self:count_reads(), result = result.of(self.handle, stop) }
    self.has_read_schedule = self.has_read_schedule or self.done[key].reads.schedule > 0
  end
  return self.done[key]
end

---Runs on until just after a read.
---@param source string
---@param number integer
---@return dejavm.Stop?
function Trials:run_to_read(source, number)
  local stop = self.handle:run {
    read_source = names.source.number[source], read_number = number, deadline_ns = self.limits.deadline_ns,
    instruction_limit = self.limits.instruction_limit,
  }
  return stop.reason == "read" and stop or nil
end

return Trials
