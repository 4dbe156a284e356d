-- Watches one run of a script's: stops it at a function or a system call, lists its system calls, or profiles it. The
-- VMM calls the listener's functions in the middle of the run; see vmm/probes/tracer.h.
local core = require "dejavm.core"
local names = require "dejavm.util.names"
local process = require "dejavm.probes.process"
local SystemCall = require "dejavm.probes.system_call"
local validate = require "dejavm.util.validate"

local MOST_BREAKPOINTS, PROT_EXEC, LOWEST_ERROR = 256, 4, -4095

---@class dejavm.probes.Wishes
---@field call? string|integer the function or the address to stop at
---@field syscall? string the system call to stop at
---@field process? string|integer the only process that counts
---@field calls? dejavm.SystemCall[] gets each system call
---@field profiler? dejavm.probes.Profiler
---@field passed? dejavm.probes.Focus where the run before has stopped, which must not stop this one
---@field retrying? integer a thread; only it stops the run, as it tries the instruction again after a page fault

---@class dejavm.probes.Focus
---@field reason string
---@field instructions? integer

---@class dejavm.probes.Tracer
---@field wishes dejavm.probes.Wishes
---@field bound dejavm.core.Tracer
---@field listener table<string, function>
---@field handle dejavm.core.Machine
---@field offset_ns integer
---@field breakpoints table<integer, true>
---@field awaited table<integer, dejavm.SystemCall|true> by thread
---@field found? table what the stop is to say
---@field has_seen_function? boolean
---@field has_seen_process? boolean
---@field last_process? dejavm.probes.Process
local Tracer = {}
Tracer.__index = Tracer

---@param view dejavm.probes.Process
---@return integer? address of the wanted function in that process
function Tracer:resolve(view)
  local call = self.wishes.call
  if type(call) ~= "string" then
    return call
  end
  local address, _, kind = view:symbol(call)
  if kind == "variable" and view.is_alone then
    validate.fail("cannot stop at '%s': it is a variable, and not a function", call)
  elseif kind == "variable" then
    return nil
  elseif kind == "indirect" then
    validate.fail("cannot stop at '%s': it only chooses one of several versions for this CPU; name that version", call)
  end
  self.has_seen_function = self.has_seen_function or address ~= nil
  return address
end

---Each process has the function at an address of its own. Those of processes that have ended are dropped now and then.
---@param view? dejavm.probes.Process the one that has new code; by default all
function Tracer:place_breakpoints(view)
  local count, is_changed = 0, not view
  for _ in pairs(self.breakpoints) do
    count = count + 1
  end
  if not view or count % MOST_BREAKPOINTS == MOST_BREAKPOINTS - 1 then
    view, self.breakpoints = nil, math.type(self.wishes.call) and { [self.wishes.call] = true } or {}
  end
  for _, each in ipairs(view and { view } or process.list(self.handle)) do
    local address = self:resolve(each)
    self.last_process = each
    if address and not self.breakpoints[address] then
      self.breakpoints[address], is_changed = true, true
    end
  end
  if is_changed then
    self.bound:set_breakpoints(self.breakpoints)
  end
end

---@param view? dejavm.probes.Process
function Tracer:see_process(view)
  self.has_seen_process = self.has_seen_process or view and process.is_named(view, self.wishes.process)
  self.last_process = view or self.last_process
end

---@param reason string
---@param view? dejavm.probes.Process
---@param found table
---@return "stop"?
function Tracer:stop_in(reason, view, found)
  local passed, _, _, instructions = self.wishes.passed, self.handle:clock()
  if passed and passed.reason == reason and passed.instructions == instructions then
    return nil
  end
  found.reason, found.pid, found.process, found.thread = reason, view and view.pid, view and view.name,
    view and view.thread
  self.found, self.has_seen_process = found, true
  return "stop"
end

---@param address integer
---@param arguments integer[]
---@param is_retry boolean
---@return "stop"?
function Tracer:see_breakpoint(address, arguments, is_retry)
  local view = process.running(self.handle)
  local is_wanted = view and process.is_named(view, self.wishes.process) and self:resolve(view) == address
    or address < 0 and not self.wishes.process
  if is_wanted and (is_retry and view and view.thread or nil) == self.wishes.retrying then
    return self:stop_in("call", view, { address = address, arguments = arguments })
  end
end

---@param thread integer
---@param number integer
---@param arguments integer[]
---@return "stop"|"await"?
function Tracer:see_call(thread, number, arguments)
  local wishes, name, view = self.wishes, names.syscall.name[number], process.running(self.handle)
  local adds_code = wishes.call and (name == "mmap" or name == "mprotect") and arguments[3] & PROT_EXEC ~= 0
  self.awaited[thread] = adds_code or nil
  if view and process.is_named(view, wishes.process) then
    local path_at = core.path_argument(number)
    local path = path_at and view:read_text(arguments[path_at])
    if name == wishes.syscall
      and self:stop_in("syscall", view, { syscall = name, arguments = arguments, path = path }) then
      return "stop"
    elseif wishes.calls then
      local time_ns, _, instructions = self.handle:clock()
      self.awaited[thread] = setmetatable({
        time_ns = time_ns + self.offset_ns, instructions = instructions, pid = view.pid, thread = thread,
        process = view.name, syscall = name, arguments = arguments, path = path,
      }, SystemCall)
      table.insert(wishes.calls, self.awaited[thread])
    end
  end
  return self.awaited[thread] and "await" or nil
end

---@param thread integer
---@param result integer
function Tracer:see_return(thread, result)
  local call = self.awaited[thread]
  self.awaited[thread] = nil
  if type(call) == "table" then
    call.result, call.errno = result, result >= LOWEST_ERROR and names.errno.name[-result] or nil
  end
  if type(self.wishes.call) == "string" then
    self:place_breakpoints((process.running(self.handle)))
  end
end

---@param wishes dejavm.probes.Wishes
---@return table<integer, true>
local function wanted_calls(wishes)
  local wanted = {}
  for _, name in ipairs(wishes.calls and names.syscall.list or { wishes.syscall }) do
    wanted[names.syscall.number[name]] = true
  end
  for _, name in ipairs(type(wishes.call) == "string" and { "mmap", "mprotect" } or {}) do
    wanted[names.syscall.number[name]] = true
  end
  return wanted
end

---@param wishes dejavm.probes.Wishes
---@return dejavm.probes.Tracer
function Tracer.new(wishes)
  local self = setmetatable({
    wishes = wishes, bound = core.tracer(wanted_calls(wishes), wishes.profiler ~= nil), breakpoints = {}, awaited = {},
  }, Tracer)
  self.listener = {
    breakpoint = function(_, address, arguments, is_retry) return self:see_breakpoint(address, arguments, is_retry) end,
    call = function(thread, number, arguments) return self:see_call(thread, number, arguments) end,
    returned = function(thread, result) self:see_return(thread, result) end,
    program = function(thread)
      self:see_process((process.running(self.handle)))
      self:see_return(thread, 0)
    end,
    find_function = function(address) return assert(wishes.profiler):find_function(self.handle, address) end,
  }
  return self
end

---Does what handle:run does with the further arguments, and watches that.
---@param handle dejavm.core.Machine
---@param offset_ns integer what the simulation's time adds to the machine's
---@param ... any
---@return dejavm.Stop
function Tracer:run(handle, offset_ns, ...)
  if handle ~= self.handle then
    self.handle, self.offset_ns = handle, offset_ns
    if self.wishes.call then
      self:place_breakpoints()
    end
    for _, view in ipairs(type(self.wishes.process) == "string" and process.list(handle) or {}) do
      self:see_process(view)
    end
  end
  local stop = self.bound:call(handle, self.listener, handle.run, handle, ...)
  for key, value in pairs(stop.reason == "probe" and self.found or {}) do
    stop[key] = value
  end
  return stop
end

function Tracer:__close()
  self.bound:close()
end

return Tracer
