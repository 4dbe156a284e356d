-- Replay on new input. The new run fits the recording while, after the same number of instructions, it
-- is at the same time, exit and address. Until then it is given the recorded entries.
local Cursor = require "dejavm.recording.cursor"
local recording = require "dejavm.recording"
local stops = require "dejavm.sim.stops"
local validate = require "dejavm.util.validate"

-- Most new input parts from the recording at once. Past the long stride, the recording's own checkpoints
-- say where it was, and the recorded run need not be repeated.
local FIRST_STRIDE, LONG_STRIDE = 16, 1 << 22

---Instructions; or exits, after a start that was recorded on kvm.
---@param handle dejavm.core.Machine
---@return integer
local function steps_of(handle)
  local _, exits, instructions = handle:clock()
  return instructions or exits
end

---@param handle dejavm.core.Machine
---@param steps integer
---@return string place
---@return boolean has_ended
local function go_to(handle, steps)
  local stop = handle:run(select(3, handle:clock()) and { instruction_limit = steps } or { exit_limit = steps })
  local time_ns, exits = handle:clock()
  return string.pack("<i8i8i8", steps_of(handle), time_ns, exits) .. handle:registers().rip, stops.status(stop) ~= nil
end

---Leaves both machines at the last step at which they are seen together, which is before `apart`.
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

---@param history dejavm.History
---@param new dejavm.core.Machine
local function pass_checkpoints(history, new)
  for _, interval in ipairs(history.intervals) do
    if select(3, new:clock()) and (interval.instructions or 0) > steps_of(new) then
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
---@return boolean fits to the end of the recording
local function follow_while_fitting(history, old, new)
  local last, stride = history.intervals[#history.intervals], FIRST_STRIDE
  local finish = not select(3, new:clock()) and last.exits or last.instructions or math.maxinteger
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
---@field parting? dejavm.Position nil if the new run fits all of the recording
---@field rip? integer of the instruction after which the two runs are in different places

---Gives a machine on the new input that has left the recording behind. It has shown no output yet.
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
    start = interval.is_before_input and interval or start
  end
  local quiet = { engine = attachment.engine, forgets_output = true }
  local recorded <close> = Cursor.new(history, quiet, start.state, start)
  local changed <close> = Cursor.new(history, attachment, start.state, start)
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
