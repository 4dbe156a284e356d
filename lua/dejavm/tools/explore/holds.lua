-- Preemptions of a program's threads. A survey looks ahead in a run for a place where stopping a thread might matter,
-- and a hold stops the thread there.
local nodes = require "dejavm.sim.nodes"
local report = require "dejavm.util.report"
local validate = require "dejavm.util.validate"

local holds = {}

---@class dejavm.explore.Place
---@field position integer
---@field thread integer
---@field address integer of the instruction
---@field word? integer the aligned address that it uses

-- A survey examines every instruction, which is slow, so it covers only this much of a long run.
holds.SURVEYED_STEPS = 2000000
local SURVEY_PIECE = 500000
-- We cannot set priorities in Linux. There a hold of this length takes the place of giving a thread the lowest
-- priority.
local LINUX_DEMOTION_NS = 256000000
-- After a hold, Linux gives each other thread as much time as the hold took. Up to this many threads may spend that
-- time spinning before the run is taken for a hang.
local LINUX_SPINNERS = 4

---@param target dejavm.explore.Target
local function check_is_program(target)
  if target.kind == "script" then
    validate.fail "holds and surveys are for a program; a script has faults"
  end
end

---Runs on under a survey, and picks one of the places that it sees; see vmm/probes/survey.h.
---@param target dejavm.explore.Target
---@param seed integer
---@param steps integer
---@param wanted { address?: integer, word?: integer }
---@return boolean is_full it has seen that many steps
---@return dejavm.explore.Place?
function holds.look_ahead(target, seed, steps, wanted)
  local is_full, instruction, thread, address, word = target.sim.machines[1]:survey(seed, steps,
    function() return target:advance(target:position() + SURVEY_PIECE) end, wanted.address, wanted.word)
  return is_full, instruction
    and { position = instruction - target.start, thread = thread, address = address, word = word ~= 0 and word or nil }
end

---Does the same as look_ahead, and then restores the target to where it was.
---@param target dejavm.explore.Target
---@param seed integer
---@param steps integer
---@param wanted table
---@return dejavm.explore.Place?
function holds.peek(target, seed, steps, wanted)
  local here <close> = assert(target:save())
  local _, place = holds.look_ahead(target, seed, steps, wanted)
  target:load(here)
  return place
end

---Picks a place ahead, with the `address` or the `word` that is wanted, if any.
---@param target dejavm.explore.Target
---@param seed integer
---@param wanted table
---@return dejavm.explore.Place?
function holds.survey(target, seed, wanted)
  check_is_program(target)
  return target:advance(0) and holds.peek(target, seed, holds.SURVEYED_STEPS, wanted) or nil
end

---@param threads { number: integer, status: string }[]
---@param number integer
---@return boolean
local function is_alive(threads, number)
  for _, thread in ipairs(threads) do
    if thread.number == number then
      return thread.status ~= "ended"
    end
  end
  return false
end

---@param target dejavm.explore.Target
---@param hold dejavm.explore.Hold
---@return table # for the report
local function describe(target, hold)
  local rip = target.subject:registers(hold.thread).rip
  local place = target.subject:locate(rip)
  return {
    instruction = target.start + hold.position, duration_ns = hold.duration_ns, rip = report.hex(rip),
    text = place.text, symbol = place.symbol, file = place.file, line = place.line, object = place.object,
  }
end

---Runs to a hold's position, and stops its thread. Linux is not told of the hold. Instead its CPU stands still, and
---Linux then sees that the thread has had all that time to itself. So it preempts the thread at once, and lets the
---others catch up first.
---@param target dejavm.explore.Target
---@param hold dejavm.explore.Hold if it names no thread, it is given the one that runs
---@return boolean is_held
function holds.hold(target, hold)
  check_is_program(target)
  if not target:advance(hold.position) then
    return false
  end
  local sim = target.sim
  local threads, running = sim.machines[1]:threads()
  hold.thread = hold.thread or running and threads[running].number or 1
  if target.kind == "linux" then
    hold.duration_ns = hold.duration_ns > 0 and hold.duration_ns or LINUX_DEMOTION_NS
    nodes.control(sim, 1, "pause", sim.now_ns + hold.duration_ns)
  elseif not is_alive(threads, hold.thread) then
    return false
  elseif hold.duration_ns > 0 then
    nodes.hand_over_fault(sim, 1, { kind = "pause", at = 0, thread = hold.thread, duration = hold.duration_ns })
  else
    nodes.control(sim, 1, "demotion", hold.thread)
  end
  -- Another thread may spin for as long as this one is held, at one instruction a nanosecond. That must not count as a
  -- hang, so the limits are raised.
  target.held_ns = target.held_ns + hold.duration_ns * (target.kind == "linux" and LINUX_SPINNERS or 1)
  if target.preemptions then
    table.insert(target.preemptions, describe(target, hold))
  end
  return true
end

return holds
