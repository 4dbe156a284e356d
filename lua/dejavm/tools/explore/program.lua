-- A program under exploration. It is made once, and every run starts from that state with a plan.
local core = require "dejavm.core"
local dejavm = require "dejavm"
local failures = require "dejavm.tools.explore.failures"
local journal = require "dejavm.sim.journal"
local machine = require "dejavm.sim.machine"
local plans = require "dejavm.tools.explore.plans"
local report = require "dejavm.util.report"
local stops = require "dejavm.sim.stops"
local units = require "dejavm.util.units"

---@class dejavm.explore.Program: dejavm.explore.Target
---@field options table<string, any> for dejavm.machine
---@field subject dejavm.Machine
---@field base dejavm.Snapshot
---@field started? dejavm.Snapshot
---@field started_seed? integer
---@field start integer instructions before position 0
---@field most_instructions integer
---@field most_ns integer
---@field held_ns integer by which the run's holds have put off those limits
---@field held_at table<dejavm.Snapshot, integer> what that was
---@field stop? dejavm.Stop once the run has ended
---@field preemptions? table[] of the run that is recorded
local Program = {}
Program.__index = Program

local HANG_STATUS, HOUR = 124, 3600 * 1000000000
-- The first run may take this long. Any other hangs if it takes so many times as long as that did.
local FIRST_INSTRUCTIONS, FIRST_NS, HANG_FACTOR, LEAST_INSTRUCTIONS = 20000000000, 1000 * HOUR, 20, 200000000
-- Long enough that no short test is preempted unless its plan says so.
local FAIR_SLICE_NS = 4000000
local RUNS_PER_LINUX_SEED = 16
-- A survey looks at each instruction, so of a long run it sees only a stretch.
local SURVEYED_STEPS, SURVEY_PIECE = 2000000, 500000
-- Enough for a survey to find some place just after the second thread has started.
local FIRST_THREADED_STEPS = 64
-- Linux keeps its own priorities, so there a thread is put last by a long hold.
local LINUX_DEMOTION_NS = 256000000
-- After a hold Linux gives as much time to each other thread. So many may spend it spinning, and not seem to hang.
local LINUX_SPINNERS = 4

---@param options table<string, any>
---@return dejavm.Machine vm ready for a plan
local function start_machine(options)
  local vm = dejavm.machine(options)
  if machine.handle_of(vm):identity().boot then
    vm:run { boot = true } -- the seed is asked for just after
  end
  return vm
end

---@param self dejavm.explore.Program
---@param name string
---@param value integer
local function control(self, name, value)
  journal.enter(machine.handle_of(self.subject), { kind = "control", name = name, value = value })
end

---@param self dejavm.explore.Program
---@param seed integer
---@param steps integer
---@param wanted { address?: integer, word?: integer }
---@return boolean is_full
---@return dejavm.explore.Place?
local function look_ahead(self, seed, steps, wanted)
  local is_full, instruction, thread, address, word = machine.handle_of(self.subject):survey(seed, steps,
    function() return self:advance(self:position() + SURVEY_PIECE) end, wanted.address, wanted.word)
  return is_full, instruction
    and { position = instruction - self.start, thread = thread, address = address, word = word ~= 0 and word or nil }
end

---Looks ahead, and comes back.
---@param self dejavm.explore.Program
---@param seed integer
---@param steps integer
---@param wanted table
---@return dejavm.explore.Place?
local function peek(self, seed, steps, wanted)
  local here <close> = self:save()
  local _, place = look_ahead(self, seed, steps, wanted)
  self:load(here)
  return place
end

---Workers cannot share our standard input. So if a plain run reads it, all of it is read now.
---@param request dejavm.Request
---@return dejavm.explore.Program
function Program.new(request)
  local options = { program = request.program, args = request.args, stdin = true }
  local vm = start_machine(options)
  local handle = machine.handle_of(vm)
  local self = setmetatable({
    options = options, subject = vm, base = vm:snapshot(), kind = handle:identity().boot and "linux" or "program",
    start = select(3, vm:time()), most_instructions = FIRST_INSTRUCTIONS, most_ns = FIRST_NS,
    command = { request.program, table.unpack(request.args) },
    held_ns = 0, held_at = setmetatable({}, { __mode = "k" }),
  }, Program)
  local plain = { seed = dejavm.seed(), schedule = "fair", position = 0, run = 0 }
  self:turn(plain)
  self.is_long = look_ahead(self, 0, SURVEYED_STEPS, {})
  self:advance(math.maxinteger)
  local stop = assert(self.stop)
  local input = handle:first_read() and handle:input() .. core.read_rest_of_input() or ""
  self.length = self:position()
  self.most_instructions = self.start + math.max(LEAST_INSTRUCTIONS, stop.status and HANG_FACTOR * self.length or 0)
  self.most_ns = math.max(HOUR, stop.status and HANG_FACTOR * stop.time_ns or 0)
  self:load(self.base)
  self.options.stdin = input
  handle:vary { input = input }
  self.base, self.identity = vm:snapshot(), vm:hash().state .. vm:image() .. core.hash(input)
  self:begin(plain)
  self.start_up = self:position()
  local company = self.kind == "program" and peek(self, 0, FIRST_THREADED_STEPS, {})
  self.threads_start = company and company.position or nil
  return self
end

---@return dejavm.Snapshot
function Program:save()
  local snapshot = self.subject:snapshot()
  self.held_at[snapshot] = self.held_ns
  return snapshot
end

---@param snapshot dejavm.Snapshot
function Program:load(snapshot)
  self.subject:restore(snapshot)
  self.stop, self.held_ns = nil, self.held_at[snapshot] or 0
end

---@param draw dejavm.explore.Draw
---@param run integer
---@return integer
function Program:draw_seed(draw, run)
  local shared = self.kind == "linux" and core.random_stream(dejavm.seed(), "seed " .. run // RUNS_PER_LINUX_SEED)
  return (shared or draw)(plans.SEEDS)
end

---@return dejavm.Fault[]
function Program.draw_faults()
  return {}
end

---In Linux most of a short run is its start-up. So runs share seeds, and each starts from a snapshot of when
---the command first has a second thread or process.
---@param turn dejavm.explore.Turn
function Program:skip_start_up(turn)
  if self.started_seed ~= turn.seed then
    self:load(self.base)
    self:turn(turn)
    local company = peek(self, 0, 1, {})
    self:advance(company and company.position or 0)
    if self.started then
      self.started:close()
    end
    self.started, self.started_seed = self:save(), turn.seed
  end
  self:load(self.started)
end

---@param turn dejavm.explore.Turn
function Program:begin(turn)
  if self.preemptions then
    self:turn(turn)
  elseif self.kind == "linux" then
    self:skip_start_up(turn)
  else
    self:load(self.base)
    self:turn(turn)
  end
end

---@param turn dejavm.explore.Turn
function Program:turn(turn)
  self.subject:reseed(turn.seed)
  if self.kind == "program" then
    control(self, "time_slice", turn.schedule == "slices" and 0 or FAIR_SLICE_NS)
    control(self, "priorities", turn.schedule == "priorities" and FAIR_SLICE_NS or 0)
  end
end

---@return integer
function Program:position()
  return select(3, self.subject:time()) - self.start
end

---A thread may spin for as long as another is held, at an instruction a nanosecond. That is no hang.
---@param position integer
---@return boolean is_running
function Program:advance(position)
  local last = self.most_instructions - self.start + self.held_ns
  local count = math.min(position, last) - self:position()
  if not self.stop and count > 0 then
    local stop = self.subject:run { instructions = count, at = self.most_ns + self.held_ns }
    self.stop = (stop.reason ~= "instructions" or position >= last) and stop or nil
  end
  return not self.stop
end

---@param seed integer
---@param wanted table
---@return dejavm.explore.Place?
function Program:survey(seed, wanted)
  return not self.stop and peek(self, seed, SURVEYED_STEPS, wanted) or nil
end

---Linux is not told. Its CPU stands still, and it then sees that the thread has had all that time to
---itself: so it preempts it at once, and lets the others catch up first.
---@param hold dejavm.explore.Hold without a thread it is given the one that runs
---@return boolean is_held
function Program:hold(hold)
  local vm = self.subject
  if not self:advance(hold.position) then
    return false
  end
  local threads, current = machine.handle_of(vm):threads()
  hold.thread = hold.thread or current and threads[current].number or 1
  if self.kind == "linux" then
    hold.duration_ns = hold.duration_ns > 0 and hold.duration_ns or LINUX_DEMOTION_NS
    control(self, "pause", vm:time() + hold.duration_ns)
  elseif not plans.filter(threads, function(own) return own.number == hold.thread and own.status ~= "ended" end)[1] then
    return false
  elseif hold.duration_ns > 0 then
    vm:inject { kind = "pause", thread = hold.thread, duration = hold.duration_ns }
  else
    control(self, "demotion", hold.thread)
  end
  self.held_ns = self.held_ns + hold.duration_ns * (self.kind == "linux" and LINUX_SPINNERS or 1)
  if self.preemptions then
    local rip = vm:registers(hold.thread).rip --[[@as integer]]
    local place = vm:locate(rip)
    self.preemptions[#self.preemptions + 1] = {
      instruction = self.start + hold.position, duration_ns = hold.duration_ns, rip = report.hex(rip),
      text = place.text, symbol = place.symbol, file = place.file, line = place.line, object = place.object,
    }
  end
  return true
end

local LAST_WORDS_BYTES = 400

---@param vm dejavm.Machine
---@return string line the last that the guest wrote, as a clue to why it failed
local function last_words(vm)
  local handle = machine.handle_of(vm)
  local text = handle:last_output("stderr", LAST_WORDS_BYTES)
  text = text ~= "" and text or handle:last_output("stdout", LAST_WORDS_BYTES)
  return text:match "([^\n]*)\n*$"
end

---@return dejavm.explore.Failure?
function Program:finish()
  self:advance(math.maxinteger)
  local vm, stop = self.subject, assert(self.stop)
  local status, assertion = stops.status(stop), failures.of_assertions(vm)
  if assertion or status == 0 then
    return assertion
  elseif not status then
    return failures.make("hang", ("no end after %d instructions or %s"):format(self.most_instructions - self.start,
      units.show_duration(self.most_ns)))
  elseif stop.reason == "deadlock" then
    return failures.make("deadlock", stop.message, "")
  end
  local words = last_words(vm)
  if stop.thread then
    -- Every abort is at one place in the C library, and only its output tells which assertion failed.
    local reason = stop.signal_name == "SIGABRT" and words ~= "" and words or stop.message
    return failures.make("crash", ("%s%s: %s"):format(stop.signal_name, report.place(stop), reason))
  end
  local failure = failures.make(stop.reason,
    (stop.message or ("status " .. status)) .. (words ~= "" and ": " .. words or ""))
  failure.cause = failure.cause .. " " .. status
  return failure
end

---@param watch fun(options: dejavm.RecorderOptions)
---@return dejavm.explore.Program
function Program:anew(watch)
  watch { is_program = true, keeps_output = true }
  self.stop = nil
  return setmetatable({ subject = start_machine(self.options), preemptions = {}, held_ns = 0 }, { __index = self })
end

---@return dejavm.explore.Ending
function Program:describe()
  local stop = assert(self.stop)
  local status = stops.status(stop)
  return {
    recording = { status = status or HANG_STATUS, reason = status and stop.reason or "timeout" },
    preemptions = self.preemptions, output = failures.last_output(self.subject),
  }
end

return Program
