-- From the last checkpoint that agreed to the instruction that made the difference. Two fresh
-- replicas move in step, by ever shorter strides: exits, then new code, then single instructions.
local core = require "dejavm.core"
local explain = require "dejavm.check.explain"
local Remote = require "dejavm.check.remote"

local ATTEMPTS = 3
local FIRST_BATCH, LARGEST_BATCH = 16, 256
local FEW_STEPS, STEPPING_SECONDS = 2000, 5

---@class dejavm.Pair
---@field a dejavm.Remote
---@field b dejavm.Remote
---@field patience_ns integer how long one move may take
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
---@param stride string
---@param moves number at most
---@param seconds? number at most
---@return integer?
local function first_difference(pair, stride, moves, seconds)
  local batch, deadline = FIRST_BATCH, core.host_time() + (seconds or math.huge)
  while moves > 0 and core.host_time() < deadline do
    local order = { "advance", stride, math.min(batch, moves), pair.patience_ns }
    pair.a:send(order)
    core.sleep(stride == "exit" and pair.lag or 0)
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
local function locate(pair, exits)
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

---@param line string
---@return integer?
local function exits_at(line)
  return math.tointeger(tonumber(line:match "^state (%d+)"))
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
  local is_in_run = function() return exits_at(log[index - 1] or "") and exits_at(log[index]) and exits_at(line) end
  if not is_in_run() then
    return explain.script(mismatch)
  end
  for attempt = 1, ATTEMPTS do
    -- One after the other, as a script may not expect to run twice at once.
    local a <close> = Remote.start(session, 1, index - 1)
    local earlier, other, remark = a:follow(log, index - 1)
    local b <close> = not earlier and Remote.start(session, mismatch.run, index - 1) or nil
    if b then
      earlier, other, remark = b:follow(log, index - 1)
    end
    if earlier then -- the first two runs agreed there by chance
      index, line = earlier, other
      if not is_in_run() then
        return explain.script { run = mismatch.run, index = index, a = log[index], b = line, remark = remark }
      end
    else
      local pair = { a = a, b = b, patience_ns = math.floor((5 + 10 * seconds) * 1e9), lag = attempt > 1 and 1.05 or 0 }
      local exits = math.max(assert(exits_at(log[index])), assert(exits_at(line))) - exits_at(log[index - 1])
      best = locate(pair, math.max(exits, 1)) or best
      if best and (best.rip or attempt > 1) then
        return best
      end
    end
  end
  return best or explain.not_reproduced(log[index - 1], ATTEMPTS)
end
