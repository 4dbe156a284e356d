-- A script under exploration. It returns a table: how to set up a world or a machine, which faults may
-- strike it, and a test. The set-up is made once, and every run starts from its snapshot with a plan.
local alarm = require "dejavm.sim.alarm"
local core = require "dejavm.core"
local dejavm = require "dejavm"
local failures = require "dejavm.tools.explore.failures"
local host = require "dejavm.util.host"
local plans = require "dejavm.tools.explore.plans"
local printing = require "dejavm.recording.printing"
local settings = require "dejavm.util.settings"
local subject = require "dejavm.launch.subject"
local tables = require "dejavm.util.tables"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

---@class dejavm.explore.Scenario: dejavm.explore.Target
---@field given table<string, any> what the script returned
---@field base? any the snapshot of the set-up
---@field start_ns integer
---@field take_printed fun(): string
---@field thread? thread the run, which the alarm suspends
---@field seed? integer for math.random, when the run goes on
---@field is_testing? boolean the thread has state that no snapshot holds
---@field failure? dejavm.explore.Failure
local Scenario = {}
Scenario.__index = Scenario

local DEFAULT_LIMIT_NS = 3600 * 1000000000

local keys = {
  setup = validate.callable, test = validate.callable, duration = units.duration, limit = units.duration,
  faults = function(value, name) return type(value) == "function" and value or validate.table(value, name) end,
}

---@param given table<string, any>
---@return any subject
local function set_up(given)
  math.randomseed(settings.seed)
  local made = given.setup()
  local class = type(made) == "table" and (getmetatable(made) or {}).__name
  if class ~= "dejavm.world" and class ~= "dejavm.machine" then
    validate.fail("setup must return a world or a machine, not %s", validate.show(made))
  end
  return made
end

---@param request dejavm.Request
---@return dejavm.explore.Scenario
function Scenario.new(request)
  local returned = subject.load_script(request)(table.unpack(request.args))
  if type(returned) ~= "table" or not returned.setup then
    validate.fail("to be explored, %s must return a table with a function 'setup'", request.script)
  end
  local given = validate.options(returned, keys, "the script's table")
  local made = set_up(given)
  local self = setmetatable({
    kind = "script", given = given, subject = made, base = made:snapshot(), start_ns = made:time(),
    identity = made:hash().state .. core.hash(table.concat(request.args, "\0") .. (host.read(request.script) or "")),
    command = { request.script, table.unpack(request.args) },
    take_printed = printing.start(), start_up = 0,
  }, Scenario)
  self:begin { seed = settings.seed, schedule = "fair", position = 0, run = 0 }
  self:finish()
  self.length = self:position()
  return self
end

---@param draw dejavm.explore.Draw
---@return integer
function Scenario.draw_seed(_, draw)
  return draw(plans.SEEDS)
end

---@param self dejavm.explore.Scenario
---@param draw dejavm.explore.Draw
---@return dejavm.Fault[]
local function draw_schedule(self, draw)
  local allowed = self.given.faults
  if type(allowed) ~= "table" then
    return validate.list(validate.table)(allowed and allowed(draw) or {}, "what the function 'faults' returns")
  end
  local options = tables.merged(allowed)
  if self.subject.nodes and not options.nodes then
    options.nodes = {}
    for i, node in ipairs(self.subject.nodes) do
      options.nodes[i] = node.name
    end
  end
  local most = validate.integer(0)(options.count or 3, "the count of the faults")
  options.seed, options.count = draw(plans.SEEDS), most > 0 and 1 + draw(most) or 0
  return dejavm.random_faults(options)
end

---@param draw dejavm.explore.Draw
---@return dejavm.Fault[] faults with positions for their times
function Scenario:draw_faults(draw)
  local faults = {}
  for i, fault in ipairs(draw_schedule(self, draw)) do
    faults[i] = plans.placed(fault, units.duration(fault.at or 0, "the time of a fault"))
  end
  return faults
end

---@return any? snapshot
function Scenario:save()
  return not self.is_testing and self.subject:snapshot() or nil
end

---@param snapshot any
function Scenario:load(snapshot)
  if self.thread then
    coroutine.close(self.thread)
  end
  self.thread, self.is_testing, self.failure = nil, nil, nil
  self.subject:restore(snapshot)
end

---@param turn dejavm.explore.Turn
function Scenario:begin(turn)
  if self.base then
    self:load(self.base)
  end
  self:turn(turn)
end

---@param turn dejavm.explore.Turn
function Scenario:turn(turn)
  self.subject:reseed(turn.seed)
  self.seed = turn.seed
end

---@return integer
function Scenario:position()
  return self.subject:time() - self.start_ns
end

---@param fault dejavm.Fault
function Scenario:inject(fault)
  self.subject:inject(plans.placed(fault, math.max(self.start_ns + fault.at, (self.subject:time()))))
end

function Scenario.hold()
  validate.fail "holds and surveys are for a program; a script has faults"
end

Scenario.survey = Scenario.hold

---@param self dejavm.explore.Scenario
---@return dejavm.explore.Failure?
local function play(self)
  local given, made = self.given, self.subject
  local stop = (given.duration or not given.test)
    and made:run { at = given.duration and self.start_ns + given.duration }
  if stop and stop.reason ~= "time" and (stop.reason ~= "exit" or (stop.status or 0) ~= 0) then
    return failures.make(stop.reason,
      (stop.node and stop.node .. ": " or "") .. (stop.message or ("status %s"):format(stop.status)))
  elseif given.test then
    self.is_testing = true
    given.test(made)
  end
end

---@param self dejavm.explore.Scenario
---@param position integer
local function resume(self, position)
  local limit_ns = (self.given.duration or 0) + (self.given.limit or DEFAULT_LIMIT_NS)
  if self.seed then
    math.randomseed(self.seed)
  end
  alarm.subject, alarm.thread, alarm.hang_ns = self.subject, self.thread, self.start_ns + limit_ns
  alarm.due_ns, printing.is_muted, self.seed = self.start_ns + math.min(position, limit_ns + 1), true, nil
  local done, result = coroutine.resume(self.thread, self)
  local has_hung = alarm.has_hung
  if has_hung or not done then
    coroutine.close(self.thread)
  end
  alarm.subject, alarm.thread, alarm.hang_ns, alarm.has_hung, printing.is_muted = nil, nil, nil, nil, false
  if not settings.observer then
    self.take_printed()
  end
  if has_hung then
    self.failure = failures.make("hang", "no end after " .. units.show_duration(limit_ns))
  elseif coroutine.status(self.thread) == "dead" then
    self.failure = failures.of_assertions(self.subject) or not done and failures.make("test", tostring(result))
      or result
  end
end

---@param position integer
---@return boolean is_running
function Scenario:advance(position)
  self.thread = self.thread or coroutine.create(play)
  while coroutine.status(self.thread) ~= "dead" and self:position() < position do
    resume(self, position)
  end
  return coroutine.status(self.thread) ~= "dead"
end

---@return dejavm.explore.Failure?
function Scenario:finish()
  self:advance(math.maxinteger)
  return self.failure
end

---@param watch fun(options: dejavm.RecorderOptions)
---@return dejavm.explore.Scenario
function Scenario:anew(watch)
  self.take_printed()
  watch { take_printed = self.take_printed }
  printing.is_muted = true
  return setmetatable({
    given = self.given, subject = set_up(self.given), start_ns = self.start_ns, take_printed = self.take_printed,
  }, Scenario)
end

---@return dejavm.explore.Ending
function Scenario:describe()
  local made = self.subject
  return {
    recording = {
      is_script = true, printed = self.take_printed(), status = 1, reason = "error",
      message = self.failure and self.failure.message,
    },
    preemptions = {}, output = made.log and made:log() or failures.last_output(made --[[@as dejavm.Machine]]),
  }
end

return Scenario
