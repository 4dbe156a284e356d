-- A script under exploration. It returns a table: how to set up a world or a machine, which faults may
-- strike it, and a test. The set-up is made once, and every run starts from its snapshot with a plan.
local dejavm = require "dejavm"
local failures = require "dejavm.explore.failures"
local printing = require "dejavm.recording.printing"
local settings = require "dejavm.settings"
local subject = require "dejavm.cli.subject"
local units = require "dejavm.units"
local validate = require "dejavm.validate"

---@class dejavm.explore.Scenario: dejavm.explore.Target
---@field given table<string, any> what the script returned
---@field subject any a world or a machine
---@field base any its snapshot
---@field start_ns integer
---@field take_printed fun(): string
local Scenario = {}
Scenario.__index = Scenario

local DEFAULT_LIMIT_NS = 3600 * 1000000000

---@type dejavm.Checker
local function check_function(value, name)
  return type(value) == "function" and value
    or validate.fail("%s must be a function, not %s", name, validate.show(value))
end

local keys = {
  setup = check_function, test = check_function, limit = units.duration,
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
  return setmetatable({
    given = given, subject = made, base = made:snapshot(), start_ns = made:time(), identity = made:hash().state,
    command = { request.script, table.unpack(request.args) }, take_printed = printing.start(),
  }, Scenario)
end

---The times in a schedule are counted from the end of the set-up.
---@param below dejavm.explore.Draw
---@return dejavm.Fault[]
function Scenario:draw_faults(below)
  local allowed, options = self.given.faults, {}
  if type(allowed) ~= "table" then
    return validate.list(validate.table)(allowed and allowed(below) or {}, "what the function 'faults' returns")
  end
  for key, value in pairs(allowed) do
    options[key] = value
  end
  if self.subject.nodes and not options.nodes then
    options.nodes = {}
    for i, node in ipairs(self.subject.nodes) do
      options.nodes[i] = node.name
    end
  end
  options.seed, options.count = below(failures.SEEDS), 1 + below(math.max(options.count or 3, 1))
  return dejavm.random_faults(options)
end

---@param made any
---@return dejavm.explore.Failure?
local function run_to_end(made)
  local stop = made:run()
  if stop.reason == "exit" and (stop.status or 0) == 0 then
    return nil
  end
  return failures.make(stop.reason,
    (stop.node and stop.node .. ": " or "") .. (stop.message or ("status %s"):format(stop.status)))
end

---@param plan dejavm.explore.Plan
---@param made? any a new subject, in place of our own
---@return dejavm.explore.Failure?
function Scenario:try(plan, made)
  if not made then
    made = self.subject
    made:restore(self.base)
  end
  made:reseed(plan.seed)
  math.randomseed(plan.seed)
  for _, fault in ipairs(plan.faults) do
    local moved = {}
    for key, value in pairs(fault) do
      moved[key] = value
    end
    moved.at = self.start_ns + units.duration(fault.at or 0, "the time of a fault")
    made:inject(moved)
  end
  local limit_ns = self.given.limit or DEFAULT_LIMIT_NS
  settings.hang_ns, printing.is_muted = self.start_ns + limit_ns, true
  local done, result = pcall(self.given.test or run_to_end, made)
  settings.hang_ns, printing.is_muted = nil, false
  if not settings.observer then
    self.take_printed()
  end
  if result == settings.HANG then
    return failures.make("hang", "no end after " .. units.show_duration(limit_ns))
  end
  return failures.of_assertions(made) or not done and failures.make("test", tostring(result))
    or not self.given.test and result or nil
end

---@param below dejavm.explore.Draw
---@return dejavm.explore.Plan
---@return dejavm.explore.Failure?
function Scenario:run(below)
  local plan = { seed = below(failures.SEEDS), holds = {}, faults = self:draw_faults(below) }
  return plan, self:try(plan)
end

---@param plan dejavm.explore.Plan
---@param watch fun(options: dejavm.RecorderOptions)
---@return dejavm.explore.Failure?
---@return table<string, any> ending
function Scenario:perform(plan, watch)
  self.take_printed()
  watch { take_printed = self.take_printed }
  printing.is_muted = true
  local made <close> = set_up(self.given)
  local failure = self:try(plan, made)
  return failure, {
    is_script = true, printed = self.take_printed(), status = 1, reason = "error",
    message = failure and failure.message,
  }
end

return Scenario
