-- From the last checkpoint that agreed to the instruction that made the difference. Two fresh
-- replicas move in step, by ever shorter strides. On clock instructions those are counts; on clock
-- exits they are exits, then new code, then single instructions.
local core = require "dejavm.core"
local explain = require "dejavm.check.explain"
local Remote = require "dejavm.check.remote"

local ATTEMPTS = 3
local FIRST_BATCH, LARGEST_BATCH = 16, 256
-- Folding catches a difference that heals, but is slow. So it is for the last stretch of a search,
-- which near the start of a run is all of it.
local FOLDED_INSTRUCTIONS, EARLY_INSTRUCTIONS = 1 << 22, 1 << 25
local FEW_STEPS, STEPPING_SECONDS = 2000, 5

---@class dejavm.Pair
---@field a dejavm.Remote
---@field b dejavm.Remote
---@field patience_ns integer how long one move may take
---@field tests_translator boolean
---@field is_early boolean
---@field lag number seconds that b waits for, so that it sees another wall clock

---@param pair dejavm.Pair
---@param ... any
local function order_both(pair, ...)
  pair.a:send { ... }
  pair.b:ask(...)
  pair.a:answer()
end

---Moves both until they differ, and returns the index of that move in the last batch.
---@param pair dejavm.Pair
---@param stride string|integer
---@param moves number at most
---@param seconds? number at most
---@return integer?
local function first_difference(pair, stride, moves, seconds)
  local batch = stride == "prefix" and LARGEST_BATCH or FIRST_BATCH
  local deadline = core.host_time() + (seconds or math.huge)
  while moves > 0 and core.host_time() < deadline do
    local order = { "advance", stride, math.min(batch, moves), pair.patience_ns }
    pair.a:send(order)
    core.sleep((stride == "exit" or math.type(stride)) and pair.lag or 0)
    pair.b:send(order)
    local ours, our_outcome = pair.a:answer()
    local theirs, their_outcome = pair.b:answer()
    for index = 1, math.min(#ours, #theirs) do
      if ours[index] ~= theirs[index] then
        return index
      end
    end
    if our_outcome ~= "moved" or their_outcome ~= "moved" then
      return nil
    end
    moves, batch = moves - #ours, math.min(batch * 2, LARGEST_BATCH)
  end
end

---@param pair dejavm.Pair
---@param stride string
---@return integer?
local function trace_then_step(pair, stride)
  local index = first_difference(pair, stride, math.huge, pair.patience_ns / 1e9)
  if index then
    order_both(pair, "rewind", index - 1)
    return first_difference(pair, "instruction", math.huge, STEPPING_SECONDS)
  end
end

-- Ways to find the instruction between two exits. Each ends by stepping, so each is sure of what it finds.
---@type (fun(pair: dejavm.Pair): integer?)[]
local searches = {
  function(pair) return first_difference(pair, "instruction", FEW_STEPS) end,
  function(pair) return trace_then_step(pair, "generated code") end,
  function(pair) return trace_then_step(pair, "new code") end,
  function(pair) return first_difference(pair, "instruction", math.huge, STEPPING_SECONDS) end,
}

---@param pair dejavm.Pair
---@param exits integer how far the difference can be
---@return dejavm.Divergence?
local function locate_by_exits(pair, exits)
  local index = first_difference(pair, "exit", 2 * exits)
  if not index then
    return nil
  elseif index % 2 == 0 then
    return explain.instruction(pair, index, true)
  end
  order_both(pair, "rewind", index - 1, true)
  for _, search in ipairs(searches) do
    index = search(pair)
    if index then
      return explain.instruction(pair, index, false)
    end
    order_both(pair, "go_back")
  end
  return explain.stretch(pair.a:ask "describe_next")
end

---@param pair dejavm.Pair
---@param instructions integer how far the difference can be
---@return dejavm.Divergence?
local function locate_by_count(pair, instructions)
  while true do
    if pair.tests_translator or pair.is_early or instructions <= FOLDED_INSTRUCTIONS then
      order_both(pair, pair.tests_translator and "translate_all" or "start_folding")
    end
    if pair.tests_translator and instructions <= LARGEST_BATCH then
      local index = first_difference(pair, "prefix", instructions)
      return index and explain.instruction(pair, index, true)
    end
    local stride = (instructions + FIRST_BATCH - 1) // FIRST_BATCH
    local index = first_difference(pair, stride, FIRST_BATCH)
    if not index or stride == 1 then
      return index and explain.instruction(pair, index, true)
    end
    order_both(pair, "rewind", index - 1)
    instructions = stride
  end
end

---@param line? string
---@return integer? position of a checkpoint
local function position_of(line)
  return math.tointeger(tonumber((line or ""):match "^state (%d+)"))
end

---The checkpoint to start from, for a difference that showed at `index`.
---@param log string[]
---@param index integer
---@param counts boolean
---@return integer
local function starting_point(log, index, counts)
  local start = index - 1
  while counts and position_of(log[start - 1]) and position_of(log[index - 1]) < EARLY_INSTRUCTIONS do
    start = start - 1
  end
  return start
end

---@class dejavm.Mismatch
---@field run integer the one that differs from the first
---@field index integer of the event
---@field a string
---@field b string
---@field remark any[]

---@param session dejavm.Session
---@param log string[] the events of the first run
---@param mismatch dejavm.Mismatch
---@param seconds number that the first run took
---@return dejavm.Divergence
return function(session, log, mismatch, seconds)
  local index, line, best = mismatch.index, mismatch.b, nil
  local is_in_run = function() return position_of(log[index - 1]) and position_of(log[index]) and position_of(line) end
  if not is_in_run() then
    return explain.script(mismatch)
  end
  for attempt = 1, ATTEMPTS do
    local counts = line:match " instructions$" ~= nil
    local start = starting_point(log, index, counts)
    local a <close> = Remote.start(session, 1, start)
    local earlier, other, remark
    if session.request.script then -- which may not expect to run twice at once
      earlier, other, remark = a:follow(log, start)
    end
    local b <close> = not earlier and Remote.start(session, mismatch.run, start) or nil
    if b then
      earlier, other, remark = b:follow(log, start, session.request.program and a)
    end
    if earlier then -- the first two runs agreed there by chance
      index, line = earlier, other
      if not is_in_run() then
        return explain.script { run = mismatch.run, index = index, a = log[index], b = line, remark = remark }
      end
    else
      local pair = {
        a = a, b = b, patience_ns = math.floor((5 + 10 * seconds) * 1e9), lag = attempt > 1 and 1.05 or 0,
        tests_translator = Remote.compares_translator(session.request),
        is_early = position_of(log[index - 1]) < EARLY_INSTRUCTIONS,
      }
      local distance = math.max(assert(position_of(log[index])), assert(position_of(line))) - position_of(log[start])
      best = (counts and locate_by_count or locate_by_exits)(pair, math.max(distance, 1)) or best
      if best and (best.rip or attempt > 1) then
        return best
      end
    end
  end
  return best or explain.not_reproduced(log[index - 1], ATTEMPTS)
end
