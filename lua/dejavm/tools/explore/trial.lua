-- A trial is one run as a strategy sees it. All that the strategy does to it is added to its plan. docs/explorer.md is
-- the reference.
local core = require "dejavm.core"
local Lookout = require "dejavm.tools.explore.lookout"
local plans = require "dejavm.tools.explore.plans"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

---@class dejavm.explore.Task
---@field run integer
---@field stream string names its random stream
---@field from? { plan: dejavm.explore.Plan, position: integer } the place in an earlier run at which it starts
---@field known? dejavm.explore.Knowledge if it is to look out for more

---@class dejavm.explore.Result
---@field plan dejavm.explore.Plan
---@field length integer
---@field failure? dejavm.explore.Failure
---@field properties { kind: string, name: string, reached: boolean, holds: boolean, failed: boolean }[]
---@field sightings? dejavm.explore.Sighting[]

---@class dejavm.explore.Trial
---@field kind "program"|"linux"|"script"
---@field length integer
---@field is_long boolean
---@field draw dejavm.explore.Draw
---@field target dejavm.explore.Target
---@field plan dejavm.explore.Plan
---@field known? dejavm.explore.Knowledge
---@field turn? dejavm.explore.Turn until it has been made
---@field start integer
---@field lookout? dejavm.explore.Lookout
local Trial = {}
Trial.__index = Trial

local check_position = validate.integer(0)
local check_schedule = validate.one_of("schedule", { "fair", "slices", "priorities" })

---Applies the run's new seed, if that is still to be done. It is put off until now so that the strategy can first
---choose a thread schedule.
---@param self dejavm.explore.Trial
---@return dejavm.explore.Target
local function ready(self)
  local target, turn, turns = self.target, self.turn, self.plan.turns
  if turn then
    (turns[1] and target.turn or target.begin)(target, turn)
    turns[#turns + 1], self.turn, self.start = turn, nil, target:position()
    self.lookout = self.known and Lookout.new(target, self.known)
  end
  return target
end

---@param schedule string
function Trial:schedule(schedule)
  if not self.turn then
    validate.fail "trial:schedule must come first"
  end
  self.turn.schedule = self.kind == "program" and check_schedule(schedule, "the schedule") or "fair"
end

---@return integer
function Trial:position()
  return ready(self):position()
end

---@param position integer
---@return boolean is_running
function Trial:advance(position)
  local target = ready(self)
  return (self.lookout or target):advance(check_position(position, "the position"))
end

local check_address = validate.integer()

---@param word? integer
---@return dejavm.explore.Place?
function Trial:survey(word)
  local place = ready(self):survey(self.draw(1 << 62), { word = word and check_address(word, "the word") })
  if self.lookout then
    core.drop_edges()
  end
  return place
end

local place_keys = {
  position = check_position, thread = validate.integer(1), address = check_address, word = check_address,
}

---@param place { position?: integer, thread?: integer, address?: integer, word?: integer }
---@param duration? integer|string without one the thread is put last in priority
---@return boolean is_held
function Trial:hold(place, duration)
  local hold = plans.hold_at(validate.options(place, place_keys, "trial:hold"),
    units.duration(duration or 0, "the duration"))
  hold.position = math.max(hold.position or 0, self:position())
  local is_running = self:advance(hold.position)
  local is_held = self.target:hold(hold)
  self.plan.holds[#self.plan.holds + 1] = is_held and hold or nil
  if is_running and self.lookout then
    self.lookout.last = hold.position + 1
  end
  return is_held
end

---@return dejavm.Fault[] faults of those that the script allows, without any that lie in the past
function Trial:draw_faults()
  local now = self:position()
  return plans.filter(self.target:draw_faults(self.draw), function(fault) return fault.at >= now end)
end

---@param faults dejavm.Fault[]
function Trial:inject(faults)
  if self.kind ~= "script" or self:position() > self.start then
    validate.fail "trial:inject is for a script, and must come before the run has advanced"
  end
  for _, given in ipairs(validate.list(validate.table)(faults, "the faults")) do
    local fault = plans.placed(given, math.max(units.duration(given.at or 0, "the time of a fault"), self.start))
    self.plan.faults[#self.plan.faults + 1] = fault
    self.target:inject(fault)
  end
end

---@param subject dejavm.Machine|dejavm.World
---@return table[]
local function list_properties(subject)
  local list = {}
  for i, own in ipairs(subject:properties()) do
    list[i] = { kind = own.kind, name = own.name, reached = own.reached, holds = own.holds, failed = own.failed }
  end
  return list
end

---@param cache dejavm.explore.SnapshotCache
---@param strategy dejavm.explore.Strategy
---@param task dejavm.explore.Task
---@param draw dejavm.explore.Draw
---@return dejavm.explore.Result
return function(cache, strategy, task, draw)
  local target, from = cache.target, task.from
  local plan = from and plans.cut(from.plan, from.position) or { turns = {}, holds = {}, faults = {} }
  local self = setmetatable({
    kind = target.kind, length = target.length, is_long = target.is_long or false, draw = draw, target = target,
    plan = plan, known = task.known,
  }, Trial)
  if not (from and plan.turns[1]) then
    self.turn = { position = 0, seed = target:draw_seed(draw, task.run), schedule = "fair", run = task.run }
  elseif cache:enter(plan, from.position) then
    self.turn = { position = target:position(), seed = draw(plans.SEEDS), schedule = "fair", run = task.run }
  end
  if self.turn then
    strategy.run(self)
    self:advance(math.maxinteger)
  end
  return {
    plan = plan, failure = target:finish(), length = target:position(), properties = list_properties(target.subject),
    sightings = self.lookout and self.lookout.sightings,
  }
end
