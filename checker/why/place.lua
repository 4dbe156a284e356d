-- Runs a trial again as far as its deciding read, and says which process made that read, and where.
local core = require "dejavm.core"
local names = require "dejavm.util.names"
local process = require "dejavm.probes.process"

local AT_RANDOM, RANDOM_BYTES, MOST_STACK_BYTES, MOST_STEPS, MOST_READERS = 25, 16, 1 << 20, 1000, 16
local ON_DESCRIPTOR = { read = true, readv = true, pread64 = true, getdents64 = true, fstat = true }

---@class dejavm.why.Place
---@field process? string
---@field pid? integer
---@field thread? integer
---@field call? string
---@field path? string the file that the call names
---@field has_threads? boolean
---@field is_in_kernel? boolean
---@field instruction? integer
---@field backtrace dejavm.Frame[]

---@param view dejavm.probes.Process
---@param call string
---@return dejavm.why.Place
local function describe(view, call)
  local _, _, instructions = view.handle:clock()
  local has_threads = false
  for _, each in ipairs(process.list(view.handle)) do
    has_threads = has_threads or each.pid == view.pid and #each.threads > 1
  end
  return {
    process = view.name, pid = view.pid, thread = view.thread, call = call, instruction = instructions,
    backtrace = view:backtrace(), has_threads = has_threads,
  }
end

---@param view dejavm.probes.Process at its first instruction
---@return integer? address
local function find_random_bytes(view)
  local stack = view:read(string.unpack("<i8", view.handle:registers().rsp), MOST_STACK_BYTES)
  local at = 8 * (string.unpack("<i8", stack) + 2) + 1 -- The arguments come first, and then the environment.
  while at + 8 <= #stack and string.unpack("<i8", stack, at) ~= 0 do
    at = at + 8
  end
  for entry = at + 8, #stack - 15, 16 do
    local key, value = string.unpack("<i8i8", stack, entry)
    if key == AT_RANDOM then
      return value
    end
  end
end

---AT_RANDOM is given to a program, and not asked for. So its place is where the program first loads those bytes. The C
---library does that in every program, to guard the stack, and is named only if nothing else does.
---@param trials dejavm.why.Trials
---@param view dejavm.probes.Process
---@return dejavm.why.Place
local function follow_random_bytes(trials, view)
  local place, handle, watcher <close> = describe(view, "AT_RANDOM"), trials.handle, core.watcher(false)
  local query = { stops = true, points = { { address = find_random_bytes(view), size = RANDOM_BYTES, reads = true } } }
  for _ = 1, MOST_READERS do
    local _, sighting = watcher:call(handle, query, handle.run, handle, trials.limits)
    local reader = sighting and process.running(handle)
    if reader and reader.pid == view.pid then
      local found = describe(reader, "AT_RANDOM")
      local symbol, object = found.backtrace[1].symbol or "", found.backtrace[1].object or ""
      place = symbol:find "^_*str" and place or found -- The string functions read past the end of the string before.
      if place == found and not (object:find "/ld[-.][^/]*$" or symbol:find "^_*libc_") then
        break
      end
    end
  end
  return place
end

---A program guest draws a time slice when a thread starts to run, and the switch comes when that slice ends.
---@param trials dejavm.why.Trials
---@param stop dejavm.Stop at a read of the schedule
---@param read integer
---@return dejavm.why.Place
local function follow_switch(trials, stop, read)
  local view = assert(process.running(trials.handle))
  local first = describe(view, "switch")
  for next_read = read + 1, stop.call == "switch" and 0 or read + MOST_STEPS do
    local later = trials:run_to_read("schedule", next_read)
    if not later then
      return first
    end
    stop, view = later, assert(process.running(trials.handle))
    if stop.call == "switch" and stop.thread ~= view.thread then
      break
    end
  end
  -- If the last thread has blocked, then what was decided is which of the others is kept waiting.
  local waiting
  for _, thread in ipairs((trials.handle:threads())) do
    if thread.status == "ready" and thread.number ~= view.thread and (not waiting or thread.number == stop.thread) then
      waiting = thread.number
    end
  end
  view.task = waiting or view.thread
  view.thread = view.task
  return describe(view, "switch")
end

---Linux places a program in memory during execve, and the process has that program's name only when it starts.
---@param trials dejavm.why.Trials
---@param pid integer
---@return dejavm.probes.Process?
local function follow_execution(trials, pid)
  local first = trials:count_reads().random
  for read = first, first + MOST_STEPS do
    local stop = trials:run_to_read("random", read)
    local view = stop and process.running(trials.handle)
    if not stop or stop.call == "AT_RANDOM" and view and (view.pid == pid or pid == 0) then
      return view
    end
  end
end

---@param view dejavm.probes.Process just after a system call
---@param call string
---@return string?
local function path_of_call(view, call)
  local registers, number = view.handle:registers(), names.syscall.number[call]
  local first, index = string.unpack("<i8", registers.rdi), number and core.path_argument(number)
  local path = index and view:read_text(index == 1 and first or string.unpack("<i8", registers.rsi))
  if (path or "") == "" and (index == 2 or ON_DESCRIPTOR[call]) then
    path = view.handle:descriptor_path(first)
  end
  return path ~= "" and path or nil
end

---@param trials dejavm.why.Trials
---@param source string
---@param decision dejavm.why.Decision
---@return dejavm.why.Place
return function(trials, source, decision)
  if not decision.read then
    return { backtrace = {} }
  end
  trials:prepare(decision.plan)
  local stop = assert(trials:run_to_read(source, decision.read))
  local view, is_in_ring_3 = process.running(trials.handle)
  if source == "aslr" and not (view and view.is_alone) then
    view = follow_execution(trials, view and view.pid or 0)
  end
  if not view then
    return { call = stop.call, instruction = stop.instructions, backtrace = {} }
  elseif stop.call == "AT_RANDOM" then
    return follow_random_bytes(trials, view)
  elseif source == "schedule" and view.is_alone then
    return follow_switch(trials, stop, decision.read)
  end
  local place = describe(view, source == "schedule" and "switch" or assert(stop.call))
  place.is_in_kernel = source == "schedule" and not is_in_ring_3
  place.path = source ~= "aslr" and path_of_call(view, stop.call) or nil
  return place
end
