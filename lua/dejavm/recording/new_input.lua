-- Replays a recording with other standard input. Two machines run side by side: `old` has the recorded input, and `new`
-- has the other. The new run "fits" the recording as long as the same number of instructions brings both to the same
-- time, exit and address. Until it stops fitting, it is given the recorded journal entries.
local Cursor = require "dejavm.recording.cursor"
local recording = require "dejavm.recording"
local stops = require "dejavm.sim.stops"
local validate = require "dejavm.util.validate"

-- The runs are compared at distances that double, because most new input makes them diverge at once. From the long
-- stride on, the new run is compared with the recording's checkpoints, so that the old one need not be repeated.
local FIRST_STRIDE, LONG_STRIDE = 16, 1 << 22

---A step is an instruction. If the starting state was recorded on kvm, which counts none, a step is an exit.
---@param handle dejavm.core.Machine
---@return integer
local function steps_of(handle)
  local _, exits, instructions = handle:clock()
  return instructions or exits
end

---@param handle dejavm.core.Machine
---@param steps integer
---@return string place It is equal for two machines that are at the same step, time, exit and address.
---@return boolean has_ended
local function go_to(handle, steps)
  local counts_instructions = recording.position(handle).instructions ~= nil
  local stop = handle:run(counts_instructions and { instruction_limit = steps } or { exit_limit = steps })
  local time_ns, exits = handle:clock()
  return string.pack("<i8i8i8", steps_of(handle), time_ns, exits) .. handle:registers().rip, stops.status(stop) ~= nil
end

---Finds by bisection the last step before `apart` at which the machines are in the same place, and leaves them there.
---@param old dejavm.core.Machine
---@param new dejavm.core.Machine
---@param apart integer
local function bisect(old, new, apart)
  while apart - steps_of(new) > 1 do
    local middle, old_state, new_state = (steps_of(new) + apart) // 2, old:snapshot(), new:snapshot()
    local place, has_ended = go_to(new, middle)
    if place ~= go_to(old, middle) or has_ended then
      apart = middle
      old:restore(old_state)
      new:restore(new_state)
    end
    old_state:close()
    new_state:close()
  end
end

---Runs the new machine through the recording's checkpoints, and leaves it at the last one whose place it matches.
---@param history dejavm.History
---@param new dejavm.core.Machine
local function pass_checkpoints(history, new)
  for _, interval in ipairs(history.intervals) do
    if recording.position(new).instructions and (interval.instructions or 0) > steps_of(new) then
      local state, place = new:snapshot(), string.pack("<i8i8i8i8", interval.instructions, interval.time_ns,
        interval.exits, interval.rip)
      local fits = go_to(new, interval.instructions) == place
      if not fits then
        new:restore(state)
      end
      state:close()
      if not fits then
        return
      end
    end
  end
end

---@param history dejavm.History
---@param old dejavm.core.Machine
---@param new dejavm.core.Machine
---@return boolean fits Whether the new run fits up to the end of the recording.
local function follow_while_fitting(history, old, new)
  local last, stride = history.intervals[#history.intervals], FIRST_STRIDE
  local finish = last.exits
  if recording.position(new).instructions then
    finish = last.instructions or math.maxinteger
  end
  while steps_of(new) < finish do
    go_to(old, steps_of(new))
    local goal, old_state, new_state = math.min(steps_of(new) + stride, finish), old:snapshot(), new:snapshot()
    local place, has_ended = go_to(new, goal)
    if place ~= go_to(old, goal) then
      old:restore(old_state)
      new:restore(new_state)
      bisect(old, new, goal)
      return false
    end
    old_state:close()
    new_state:close()
    if has_ended then
      break
    elseif stride == LONG_STRIDE then
      pass_checkpoints(history, new)
    end
    stride = stride * 2
  end
  return true
end

---@class dejavm.Fit
---@field start dejavm.Position
---@field parting? dejavm.Position Where the new run stops fitting, or nil if it fits all of the recording.
---@field rip? integer The address of the instruction after which the two runs are in different places.

---Gives a machine that has run on the new input for as long as that fits, and follows the recording no more. None of
---its output has been shown yet.
---@param rec dejavm.Recording
---@param input string
---@param attachment dejavm.core.Attachment
---@return dejavm.core.Machine
---@return dejavm.Fit
return function(rec, input, attachment)
  if rec.is_script then
    validate.fail("%s is of a script, and --input needs the recording of a program", rec.path)
  end
  local history = recording.history(rec)
  local start = history.intervals[1]
  for _, interval in ipairs(history.intervals) do
    if interval.is_before_input then
      start = interval
    end
  end
  local quiet = { engine = attachment.engine, forgets_output = true }
  local recorded <close> = Cursor.new(history, quiet, start.state, start)
  local changed <close> = Cursor.new(history, attachment --[[@as dejavm.CursorOptions]], start.state, start)
  local old, new, mismatch = recorded.handle, changed.handle, recorded:verify(start)
  if mismatch or old:streams() > 0 then
    validate.fail("%s is damaged: %s", rec.path, mismatch or "its state before the input has read some")
  end
  recorded:follow()
  changed:follow()
  new:vary { input = input }
  local fit = { start = start }
  if not follow_while_fitting(history, old, new) then
    fit.parting, fit.rip = recording.position(new), string.unpack("<i8", new:registers().rip)
  end
  local _, time_ns, instructions = new:entries()
  if time_ns then
    fit.parting, fit.rip = { time_ns = time_ns, instructions = instructions }, nil
  end
  return changed:fork(attachment), fit
end
