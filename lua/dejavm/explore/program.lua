-- A program under exploration. It is made once, and every run starts from that state with a plan.
local core = require "dejavm.core"
local dejavm = require "dejavm"
local failures = require "dejavm.explore.failures"
local machine = require "dejavm.machine"
local names = require "dejavm.names"
local report = require "dejavm.cli.report"
local stops = require "dejavm.stops"
local strategies = require "dejavm.explore.strategies"
local units = require "dejavm.units"
local validate = require "dejavm.validate"

---@class dejavm.explore.Program: dejavm.explore.Target
---@field strategy dejavm.explore.Strategy
---@field options table<string, any> for dejavm.machine
---@field vm dejavm.Machine
---@field base dejavm.Snapshot
---@field started? dejavm.Snapshot
---@field started_seed? integer
---@field is_linux boolean
---@field start integer instructions before the first run's first
---@field length integer instructions in a plain run
---@field most_instructions integer
---@field most_ns integer
local Program = {}
Program.__index = Program

local HANG_STATUS, HOUR = 124, 3600 * 1000000000
-- The first run may take this long. Any other hangs if it takes so many times as long as that did.
local FIRST_INSTRUCTIONS, FIRST_NS, HANG_FACTOR, LEAST_INSTRUCTIONS = 20000000000, 1000 * HOUR, 20, 200000000
-- Long enough that no short test is preempted unless its plan says so.
local FAIR_SLICE_NS = 4000000
local RUNS_PER_LINUX_SEED = 16

---@param options table<string, any>
---@return dejavm.Machine vm ready for a plan
local function start_machine(options)
  local vm = dejavm.machine(options)
  if machine.handle_of(vm):identity().boot then
    vm:run { boot = true } -- the seed is asked for just after
  end
  return vm
end

---Workers cannot share our standard input. So if a plain run reads it, all of it is read now.
---@param request dejavm.Request
---@return dejavm.explore.Program
function Program.new(request)
  local strategy = validate.one_of("strategy", validate.sorted_keys(strategies))(request.strategy or "mixed", "")
  local options = { program = request.program, args = request.args, stdin = true }
  local vm = start_machine(options)
  local self = setmetatable({
    options = options, vm = vm, base = vm:snapshot(), is_linux = machine.handle_of(vm):identity().boot ~= nil,
    start = select(3, vm:time()), most_instructions = FIRST_INSTRUCTIONS, most_ns = FIRST_NS,
    strategy = strategies[strategy], command = { request.program, table.unpack(request.args) },
  }, Program)
  self:begin({ seed = dejavm.seed(), holds = {}, faults = {} }, vm)
  local stop, handle = self:run_on(), machine.handle_of(vm)
  local input = handle:first_read() and handle:input() .. (io.stdin:read "a" or "") or ""
  options.stdin = input
  self.length = stop.instructions - self.start
  self.most_instructions = self.start + math.max(LEAST_INSTRUCTIONS, stop.status and HANG_FACTOR * self.length or 0)
  self.most_ns = math.max(HOUR, stop.status and HANG_FACTOR * stop.time_ns or 0)
  self.vm:restore(self.base)
  handle:vary { input = input }
  self.base, self.identity = vm:snapshot(), vm:hash().state .. vm:image() .. core.hash(input)
  return self
end

---In Linux most of a short run is its start-up. So runs share seeds, and each starts from a snapshot of when
---the command first has a second thread or process.
---@param seed integer
function Program:skip_start_up(seed)
  local vm = self.vm
  if self.started_seed ~= seed then
    vm:restore(self.base)
    vm:reseed(seed)
    local seeded <close> = vm:snapshot()
    local _, instruction = machine.handle_of(vm):survey(0, 1, function() return self:run_on() end)
    vm:restore(seeded)
    self:run_on(instruction or 0)
    if self.started then
      self.started:close()
    end
    self.started, self.started_seed = vm:snapshot(), seed
  end
  vm:restore(self.started)
end

---@param plan dejavm.explore.Plan its holds are left to the caller
---@param vm? dejavm.Machine from start_machine, in place of our own
function Program:begin(plan, vm)
  if not vm and self.is_linux then
    return self:skip_start_up(plan.seed)
  elseif not vm then
    vm = self.vm
    vm:restore(self.base)
  end
  vm:reseed(plan.seed)
  if not self.is_linux and not plan.is_sliced then
    machine.handle_of(vm):enter(names.entry.number.control, names.control.number.time_slice,
      string.pack("<i8", FAIR_SLICE_NS))
  end
end

---@param instruction? integer to stop before; by default the run goes to its end, or until it hangs
---@param vm? dejavm.Machine
---@return dejavm.Stop
function Program:run_on(instruction, vm)
  vm = vm or self.vm
  local goal = math.min(instruction or self.most_instructions, self.most_instructions)
  return vm:run { instructions = math.max(goal - select(3, vm:time()), 0), at = self.most_ns }
end

---Linux is not told. Its CPU stands still, and it then sees that the thread has had all that time to
---itself: so it preempts it at once, and lets the others catch up first.
---@param hold dejavm.explore.Hold
---@param vm? dejavm.Machine
---@return boolean is_held false if the run has ended before
function Program:hold(hold, vm)
  vm = vm or self.vm
  if self:run_on(hold.instruction, vm).reason ~= "instructions" then
    return false
  elseif self.is_linux then
    machine.handle_of(vm):enter(names.entry.number.control, names.control.number.pause,
      string.pack("<i8", vm:time() + hold.duration_ns))
    return true
  end
  for _, thread in ipairs(vm:threads()) do
    if thread.number == hold.thread and thread.status ~= "ended" then
      vm:inject { kind = "pause", thread = hold.thread, duration = hold.duration_ns }
      return true
    end
  end
  return false
end

---@param vm dejavm.Machine
---@return string line the last that the guest wrote, as a clue to why it failed
local function last_words(vm)
  local text = vm:output "stderr"
  text = (text ~= "" and text or vm:output()):sub(-400)
  return text:match "([^\n]*)\n*$"
end

---@param stop dejavm.Stop
---@param vm? dejavm.Machine
---@return dejavm.explore.Failure?
function Program:judge(stop, vm)
  vm = vm or self.vm
  local status, assertion = stops.status(stop), failures.of_assertions(vm)
  if assertion or status == 0 then
    return assertion
  elseif not status then
    return failures.make("hang", ("no end after %d instructions or %s"):format(self.most_instructions - self.start,
      units.show_duration(self.most_ns)))
  elseif stop.reason == "deadlock" then
    return failures.make("deadlock", stop.message, "")
  elseif stop.thread then
    return failures.make("crash", ("%s%s: %s"):format(stop.signal_name, report.place(stop), stop.message))
  end
  local words = last_words(vm)
  local failure = failures.make(stop.reason,
    (stop.message or ("status " .. status)) .. (words ~= "" and ": " .. words or ""))
  failure.cause = failure.cause .. " " .. status
  return failure
end

---@param plan dejavm.explore.Plan
---@return dejavm.explore.Failure?
function Program:try(plan)
  self:begin(plan)
  for _, hold in ipairs(plan.holds) do
    self:hold(hold)
  end
  return self:judge(self:run_on())
end

---@param below dejavm.explore.Draw
---@param run integer
---@return dejavm.explore.Plan
---@return dejavm.explore.Failure?
function Program:run(below, run)
  local shared = self.is_linux and core.random_stream(dejavm.seed(), "seed " .. run // RUNS_PER_LINUX_SEED)
  local plan = { seed = (shared or below)(failures.SEEDS), holds = {}, faults = {} }
  return plan, self.strategy(self, plan, below)
end

---@param plan dejavm.explore.Plan
---@param watch fun(options: dejavm.RecorderOptions)
---@return dejavm.explore.Failure?
---@return table<string, any> ending
---@return table[] preemptions
function Program:perform(plan, watch)
  watch { is_program = true, keeps_output = true }
  local vm <close>, preemptions = start_machine(self.options), {}
  self:begin(plan, vm)
  for _, hold in ipairs(plan.holds) do
    if self:hold(hold, vm) then
      local rip = vm:registers(hold.thread).rip --[[@as integer]]
      local place = vm:locate(rip)
      preemptions[#preemptions + 1] = {
        instruction = hold.instruction, duration_ns = hold.duration_ns, rip = report.hex(rip), text = place.text,
        symbol = place.symbol, file = place.file, line = place.line, object = place.object,
      }
    end
  end
  local stop = self:run_on(nil, vm)
  local status = stops.status(stop)
  local ending = { status = status or HANG_STATUS, reason = status and stop.reason or "timeout" }
  return self:judge(stop, vm), ending, preemptions
end

return Program
