-- Continues and steps, in both directions, through the states that a view shows. A step is one instruction of one
-- thread, and a point is a breakpoint or a watchpoint. Each move ends in an event, which the server reports to gdb.
--
-- The recording decides the order of threads, so no thread can be held still. But gdb asks for just that when it steps
-- over a breakpoint, and it then cannot accept an event of another thread. Such an event is postponed until its next
-- request.
local motion = {}

local ANY_THREAD, FOREVER = -1, math.maxinteger
local IS_ABOUT_CALL = { fork = true, ["return"] = true, call = true }

---@class dejavm.gdb.Event
---@field kind "step"|"breakpoint"|"watchpoint"|"program"|"signal"|"interrupt"|"begin"|"end"|"last step"
---| "fork"|"call"|"return"
---@field thread? integer
---@field position? integer The position of the step that hit a point.
---@field address? integer The address of a watchpoint.
---@field access? "read"|"write"|"any"
---@field number? integer The number of a system call, or the pid of a fork's child.
---@field called_at? integer The position of a fork's system call.
---@field finish? dejavm.Stop How the history ends.

---@alias dejavm.gdb.Range { start: integer, size: integer }

---@class dejavm.gdb.Request
---@field is_backward? boolean
---@field thread? integer The thread to step, or nil to continue.
---@field is_alone? boolean gdb believes that no other thread runs.
---@field range? dejavm.gdb.Range Keep stepping while the thread is inside these addresses.
---@field passes_signal? boolean gdb wants the signal that it was last shown to be delivered.

---@class dejavm.gdb.Motion
---@field player dejavm.gdb.Player
---@field view dejavm.gdb.View
---@field points table<string, dejavm.core.Point>
---@field catches dejavm.core.Catches
---@field is_cancelled fun(): boolean
---@field postponed? { is_backward?: boolean, report: fun(): dejavm.gdb.Event }
local Motion = {}

---@param player dejavm.gdb.Player
---@param view dejavm.gdb.View
---@param is_cancelled? fun(): boolean
---@return dejavm.gdb.Motion
function motion.new(player, view, is_cancelled)
  return setmetatable({ player = player, view = view, points = {}, catches = {}, is_cancelled = is_cancelled },
    { __index = Motion })
end

---Drops what belongs to the process that was shown until now.
function Motion:forget()
  self.points, self.postponed, self.catches.known = {}, nil, nil
end

---Goes to just before the last step that a thread made before a position, or else to the beginning.
---@param before integer
---@param thread? integer
---@return integer? thread
function Motion:back_to_step(before, thread)
  for seen in self.player:pieces_before(before, { thread = thread or ANY_THREAD }) do
    if seen.last_step then
      self.player:seek(seen.last_step.position)
      return seen.last_step.thread
    end
  end
  self.player:seek(self.player.beginning)
end

---The last state that gdb sees is the one before the final step, because there the guest can still be changed.
---@return dejavm.gdb.Event
function Motion:report_end()
  local finish, thread = self.view:ending(self.player.finish --[[@as dejavm.Stop]]), nil
  if finish.status or not self.view:is_visible() then
    thread = self:back_to_step(self.player.position)
  end
  return { kind = finish.signal and "signal" or "end", thread = thread, finish = finish }
end

---@return dejavm.gdb.Event
function Motion:report_interrupt()
  local thread = not self.view:is_visible() and self:back_to_step(self.player.position) or nil
  return { kind = "interrupt", thread = thread }
end

---@return dejavm.gdb.Event
function Motion:report_beginning()
  self.player:seek(self.player.beginning)
  return { kind = "begin" }
end

---Runs until some thread of the process is back in user mode.
---@return dejavm.gdb.Event? event An event that came before that.
function Motion:await_any_thread()
  local seen = self.player:advance(FOREVER,
    { stops = true, thread = ANY_THREAD, awaits = true, is_cancelled = self.is_cancelled })
  return (seen.sighting or {}).kind ~= "arrival" and self:report_forward(seen) or nil
end

---Turns the result of a forward run into an event. The machine must still be where that run stopped.
---@param seen dejavm.gdb.Seen
---@return dejavm.gdb.Event
function Motion:report_forward(seen)
  local player, sighting = self.player, seen.sighting
  if not sighting or (player.finish and player.finish.status) then
    return player.finish and self:report_end() or self:report_interrupt()
  elseif sighting.kind == "program" then
    player:begin_here()
  elseif not self.view:is_visible() then -- The kernel made the access, so it is reported when a thread runs again.
    return self:await_any_thread() or sighting --[[@as dejavm.gdb.Event]]
  end
  return sighting --[[@as dejavm.gdb.Event]]
end

---@param sighting dejavm.core.Sighting
---@return dejavm.gdb.Event
function Motion:report_backward(sighting)
  self.player:seek(math.max(sighting.position, self.player.beginning))
  if not self.view:is_visible() then
    self:back_to_step(sighting.position, sighting.thread)
  end
  return sighting --[[@as dejavm.gdb.Event]]
end

---@return dejavm.gdb.Event
function Motion:continue()
  return self:report_forward(self.player:advance(FOREVER,
    { stops = true, points = self.points, catches = self.catches, is_cancelled = self.is_cancelled }))
end

---Ends a backward search that the user has interrupted.
---@param limit integer How far back the search has got.
---@return dejavm.gdb.Event
function Motion:give_up_at(limit)
  self.player:seek(limit)
  return self:report_interrupt()
end

---Forks are not reported, since gdb would take each for a new child.
---@return dejavm.gdb.Event
function Motion:continue_backward()
  local catches = { all_calls = self.catches.all_calls, calls = self.catches.calls }
  local query = { points = self.points, catches = catches, is_cancelled = self.is_cancelled }
  local can_stop = next(self.points) or next(catches)
  for seen, limit in self.player:pieces_before(can_stop and self.player.position or 0, query) do
    if seen.was_cancelled then
      return self:give_up_at(limit)
    elseif seen.sighting then
      return self:report_backward(seen.sighting)
    end
  end
  return self:report_beginning()
end

---The state of a step that is under way.
---@class dejavm.gdb.Stride
---@field request dejavm.gdb.Request
---@field points? table<string, dejavm.core.Point>
---@field catches? dejavm.core.Catches
---@field range? dejavm.gdb.Range
---@field sighting? dejavm.core.Sighting A point that the stepped thread itself has hit.

---Runs to `limit`. Without one, it runs until the thread is about to execute an instruction outside the range.
---@param stride dejavm.gdb.Stride
---@param limit? integer
---@return dejavm.gdb.Event? event An event that interrupted the run.
function Motion:pass(stride, limit)
  local player, thread = self.player, stride.request.thread
  while player.position ~= limit or player.finish do
    local range = stride.range or {}
    local seen = player:advance(limit or FOREVER, {
      stops = true, points = stride.points, thread = thread, awaits = not limit, excuses = not stride.range,
      passed_start = range.start, passed_size = range.size, is_cancelled = not limit and self.is_cancelled or nil,
      catches = stride.catches,
    })
    local sighting, position = seen.sighting, player.position
    if player.finish and (player.finish.status or position ~= limit) then
      return self:report_end()
    elseif seen.was_cancelled or (sighting and sighting.kind == "program") then
      return self:report_forward(seen)
    elseif not sighting or sighting.kind == "arrival" then
      return nil
    elseif sighting.thread == thread and IS_ABOUT_CALL[sighting.kind] then
      return (stride.sighting or sighting) --[[@as dejavm.gdb.Event]]
    elseif sighting.thread == thread then
      stride.sighting, stride.range = sighting, nil
    elseif not stride.request.is_alone then
      return self:report_forward(seen)
    else
      stride.points, stride.catches, self.postponed = nil, nil, {
        report = function()
          player:seek(position)
          return self:report_forward(seen)
        end,
      }
    end
  end
end

---Steps one instruction. If a fault or an interrupt brings the thread back to the same instruction, it tries again.
---@param request dejavm.gdb.Request
---@return dejavm.gdb.Event
function Motion:step(request)
  local view, thread = self.view, request.thread --[[@as integer]]
  local stride = { request = request, points = self.points, catches = self.catches }
  local address = view:instruction_pointer(thread)
  repeat
    local event = self:pass(stride) or self:pass(stride, self.player.position + 1)
    local has_left = not view:is_visible()
    if not event and not view:has_thread(thread) then
      return request.is_alone and { kind = "last step", thread = thread } or self:continue()
    end
    if not event and has_left then
      event = self:pass(stride)
    end
    if event then
      return event
    end
  until not has_left or stride.sighting or view:instruction_pointer(thread) ~= address
  return stride.sighting --[[@as dejavm.gdb.Event]] or { kind = "step", thread = thread }
end

---@param request dejavm.gdb.Request
---@return dejavm.gdb.Event
function Motion:step_through_range(request)
  local event, range = self:step(request), request.range
  if not range or event.kind ~= "step"
    or not math.ult(self.view:instruction_pointer(event.thread) - range.start, range.size) then
    return event
  end
  local stride = { request = request, points = self.points, catches = self.catches, range = range }
  return self:pass(stride) or stride.sighting --[[@as dejavm.gdb.Event]] or event
end

---@param request dejavm.gdb.Request
---@param before integer
---@param address integer The thread's instruction pointer.
---@return dejavm.core.Sighting? step The last step that the thread made before the position.
---@return dejavm.core.Sighting? sighting The last point that was hit since that step.
---@return integer? cancelled_at How far back the search had got, if the user interrupted it.
function Motion:find_last_step(request, before, address)
  local query, sighting = { points = self.points, thread = request.thread, excuses = true }, nil
  query.is_cancelled = self.is_cancelled
  for seen, limit in self.player:pieces_before(before, query) do
    local step = seen.last_step
    if seen.was_cancelled then
      return nil, nil, limit
    end
    if not sighting and seen.sighting and (not step or seen.sighting.position >= step.position) then
      sighting = seen.sighting
    end
    if step and step.kind == "diversion" and step.address == address and not sighting then
      return self:find_last_step(request, step.position, address)
    elseif step or (sighting and not request.is_alone) or not self.view:has_thread(request.thread) then
      return step, sighting
    end
  end
  return nil, sighting
end

---@param request dejavm.gdb.Request
---@return dejavm.gdb.Event
function Motion:step_backward(request)
  local thread, position = request.thread --[[@as integer]], self.player.position
  local step, sighting, cancelled_at = self:find_last_step(request, position, self.view:instruction_pointer(thread))
  if cancelled_at then
    return self:give_up_at(cancelled_at)
  elseif sighting and (sighting.thread == thread or not request.is_alone) then
    return self:report_backward(sighting)
  elseif sighting then
    self.postponed = { is_backward = true, report = function() return self:report_backward(sighting) end }
  end
  if not step then -- The thread has made no step yet.
    self.player:seek(position)
    return { kind = "begin", thread = thread }
  end
  self.player:seek(step.position)
  return { kind = "step", thread = thread }
end

---When gdb steps a thread alone, that thread must be the one to stop, so the real event is postponed. If the thread has
---ended, the machine is left before its last step.
---@param event dejavm.gdb.Event
---@param thread integer
---@param start integer The position at which the step began.
---@return dejavm.gdb.Event
function Motion:postpone(event, thread, start)
  local position = self.player.position
  self.postponed = self.postponed or {
    report = function()
      self.player:seek(position)
      return event.kind == "last step" and self:continue() or event
    end,
  }
  if self.view:has_thread(thread) then
    return { kind = "step", thread = thread }
  end
  self.player:seek(start)
  return { kind = "last step", thread = thread }
end

---@param request dejavm.gdb.Request
---@return dejavm.gdb.Event
function Motion:move(request)
  local postponed, position = self.postponed, self.player.position
  self.postponed = nil
  if postponed and postponed.is_backward == request.is_backward and not request.is_alone then
    return postponed.report()
  elseif request.is_backward then
    return request.thread and self:step_backward(request) or self:continue_backward()
  end
  local event = request.thread and self:step_through_range(request) or self:continue()
  local is_signal = event.kind == "signal" or event.kind == "interrupt"
  if event.kind == "signal" and request.passes_signal and self.player.position == position then
    event.kind = "end"
  elseif request.is_alone and (event.kind == "last step" or is_signal and event.thread ~= request.thread) then
    return self:postpone(event, request.thread --[[@as integer]], position)
  end
  return event
end

---An event about a system call is found again by a run that starts at its position, so the last one is remembered.
---@param request dejavm.gdb.Request
---@return dejavm.gdb.Event
function Motion:resume(request)
  if self.catches.known and self.catches.known.position ~= self.player.position then
    self.catches.known = nil
  end
  local event = self:move(request)
  if IS_ABOUT_CALL[event.kind] then
    self.catches.known = { kind = event.kind, position = self.player.position }
  end
  return event
end

---Goes to a position. If the view does not show that state, it goes to the last step before it that is shown.
---@param position integer
---@return dejavm.gdb.Event? event An event that kept it from getting there.
function Motion:go_to(position)
  local player = self.player
  self.postponed = nil
  if position < player.beginning then
    return self:report_beginning()
  end
  player:prepare_for(position)
  local seen = player:advance(position, { stops = true, approaches = true, is_cancelled = self.is_cancelled })
  if player.finish then
    return self:report_end()
  elseif seen.sighting or not self.view:is_visible() then
    self:back_to_step(player.position)
  end
  return seen.was_cancelled and { kind = "interrupt" } or seen.sighting --[[@as dejavm.gdb.Event]]
end

return motion
