-- One replay, in a process of its own. It sends the checker a line for each event:
--
--   call JSON            the script did something to a machine
--   state AT NS HASH CLOCK  a checkpoint, at so many exits or instructions
--   state AT NS HASH node   one of a world's node, at the world's time
--   state 0 NS HASH world   a world has stopped
--   restore JSON         a snapshot did not hold its machine, or a restore did not bring it back
--   end STATUS
--   trouble JSON
--
-- What follows a tab is a remark, and is not compared. A replica that is told an event to stop at
-- takes orders from there on (orders.lua), or else leaves a recording of its run up to there.
local core = require "dejavm.core"
local json = require "dkjson"
local node = require "dejavm.api.node"
local observers = require "dejavm.sim.observers"
local restores = require "dejavm.checker.restores"
local settings = require "dejavm.util.settings"
local simulation = require "dejavm.sim"
local sources = require "dejavm.checker.sources"
local stops = require "dejavm.sim.stops"
local subject = require "dejavm.launch.subject"
local verdict = require "dejavm.checker.verdict"

-- A checkpoint at every exit up to twice this many, and then this many for each doubling.
local CHECKPOINTS_PER_DOUBLING = 4096
-- Where instructions move time, they start close together, and settle where hashing costs little: the more
-- pages changed before one, the further away is the next.
local FEWEST_INSTRUCTIONS, USUAL_INSTRUCTIONS, INSTRUCTIONS_PER_PAGE = 1 << 16, 1 << 25, 100000

local LONGEST_SHOWN, ERROR_BYTES = 60, 1024

local exit = os.exit -- before the script gets its own

---Adds { key, value } for each value in `details`, in a fixed order, as text that JSON keeps whole.
---@param details table
---@param prefix string
---@param flat string[][]
---@return string[][]
local function flatten(details, prefix, flat)
  for key, value in pairs(details) do
    local name = type(key) == "number" and ("%s[%d]"):format(prefix, key)
      or prefix .. (prefix == "" and "" or ".") .. key
    if type(value) == "table" then
      flatten(value, name, flat)
    elseif type(value) == "string" and (#value > LONGEST_SHOWN or value:find "[^ -~]") then
      flat[#flat + 1] = { name, ("%d bytes with hash %s"):format(#value, core.hash(value)) }
    else
      flat[#flat + 1] = { name, tostring(value) }
    end
  end
  return flat
end

---@param handle dejavm.core.Machine
---@param clock string
---@param interval? integer
---@return integer exits
---@return integer? instructions
local function next_checkpoint(handle, clock, interval)
  local _, exits, instructions = handle:clock()
  local next_exit = exits + math.max(1, exits // CHECKPOINTS_PER_DOUBLING)
  if clock == "exits" then
    return interval and exits + interval or next_exit
  elseif interval and clock == "both" then
    return exits + interval
  elseif interval then
    return math.maxinteger, instructions + interval
  end
  local settled = math.max(USUAL_INSTRUCTIONS, handle:take_changed_count() * INSTRUCTIONS_PER_PAGE)
  return next_exit, instructions + math.max(FEWEST_INSTRUCTIONS, math.min(instructions // 2, settled))
end

---@param request dejavm.Request
---@return integer status
return function(request)
  local from_checker, to_checker, shared_answers = core.join_checker()
  local function send(line)
    assert(to_checker:write(line, "\n"):flush())
  end
  local plan, events = json.decode(from_checker:read "l"), 0
  local recorder = plan.recording and require("dejavm.recording.recorder").start { is_passive = true }
  local function leave_recording()
    local ending = { status = 0, reason = "exit", is_script = true, command = { request.script } }
    require("dejavm.recording").save(recorder:finish(ending, true), plan.recording)
    send "saved"
    exit(0)
  end
  local function event(line)
    events = events + 1
    send(line)
    if recorder and (events == plan.stop_at or line:match "^end ") then
      leave_recording()
    end
  end
  local function tell_of(found)
    return found and send("restore " .. json.encode(found))
  end

  local function clock_of(handle)
    return plan.by_count and "instructions" or handle:identity().clock
  end

  subject.configure(request)
  sources.watch()
  settings.shared_answers = request.program and shared_answers -- A script may itself write the files, each time anew.
  settings.cold = settings.cold or plan.by_count -- or one engine's boot would serve both
  settings.is_start_steady = plan.is_start_steady
  settings.engine = plan.engine or settings.engine
  settings.forgetful = request.program and not plan.stop_at
  observers.add {
    call = function(name, details)
      local file, line = core.script_line()
      local call = { name, flatten(details, "", {}), file or json.null, line or json.null }
      event(("call %s\t%s"):format(json.encode(call), json.encode { sources.take() }))
    end,
    restored = plan.tests_restores and function(handle, from) tell_of(restores.after(handle, from)) end or nil,
    world = function(sim)
      event(("state 0 %d %s world"):format(sim.now_ns, simulation.hash(sim).state))
    end,
    checkpoint = function(handle, sim)
      local clock, time_ns, exits, instructions = clock_of(handle), handle:clock()
      local hash = handle:hashes() .. (settings.exact and ("%016x"):format(handle:fold()) or "")
      event(("state %d %d %s %s"):format(clock == "exits" and exits or instructions,
        sim and sim.now_ns or time_ns, hash, sim and "node" or clock))
      if events == plan.stop_at then
        require("dejavm.checker.orders").serve(handle, from_checker, send)
      elseif plan.tests_restores then
        tell_of(restores.at_checkpoint(handle))
      end
    end,
    next_checkpoint = function(handle) return next_checkpoint(handle, clock_of(handle), request.interval) end,
  }
  local ending = { failures = {} } ---@type dejavm.Ending
  require "dejavm.launch.assertions"(function(format, ...)
    table.insert(ending.failures, format:format(...))
  end)
  local function finish(status)
    ending.status = status
    local remark = {
      sources.take() or false, sources.has_read_clock or core.clock_was_read(),
      verdict.ending(request.script and "The script" or "The guest", ending),
    }
    event(("end %d\t%s"):format(status, json.encode(remark)))
  end
  core.set_timeout(plan.timeout_ns, function() end)
  local done, problem = pcall(function()
    if request.script then
      subject.run_script(request, finish)
    else
      local stop, vm = subject.run_program(request, false)
      ending.message, ending.errors = stop.message, node.handle_of(vm):last_output("stderr", ERROR_BYTES)
      finish(stops.status(stop))
    end
  end)
  if not done then
    send("trouble " .. json.encode { tostring(problem) })
  end
  return 0
end
