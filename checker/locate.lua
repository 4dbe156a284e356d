-- From a state in which two machines agree to the instruction that makes them differ. They move in
-- step, by ever shorter strides. On clock instructions those are counts; on clock exits they are
-- exits, then new code, then single instructions.
local core = require "dejavm.core"
local explain = require "dejavm.checker.explain"

local locate = {}

local FIRST_BATCH, LARGEST_BATCH = 16, 256
-- Folding catches a difference that heals, but is slow. So it is for the last stretch of a search,
-- which near the start of a run is all of it.
local FOLDED_INSTRUCTIONS = 1 << 22
local FEW_STEPS, STEPPING_SECONDS = 2000, 5
local TRIES, TRYING_SECONDS = 24, 2

---@class dejavm.Pair
---@field a dejavm.Follower
---@field b dejavm.Follower
---@field patience_ns integer how long one move may take
---@field tests_translator? boolean
---@field is_early? boolean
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

---As first_difference, but two runs can agree by chance, as often as every other time if one bit leaks.
---@param pair dejavm.Pair
---@param stride string|integer
---@param moves number
---@return integer?
local function insist(pair, stride, moves)
  local deadline, index = core.host_time() + TRYING_SECONDS, nil
  order_both(pair, "keep")
  for _ = 1, TRIES do
    index = first_difference(pair, stride, moves)
    if index or core.host_time() > deadline then
      break
    end
    order_both(pair, "go_back")
  end
  return index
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

-- Ways to find the instruction between two exits. Each ends by stepping, so each is sure of what it finds. The first
-- keeps the state that they all start from.
---@type (fun(pair: dejavm.Pair): integer?)[]
local searches = {
  function(pair) return insist(pair, "instruction", FEW_STEPS) end,
  function(pair) return trace_then_step(pair, "generated code") end,
  function(pair) return trace_then_step(pair, "new code") end,
  function(pair) return first_difference(pair, "instruction", math.huge, STEPPING_SECONDS) end,
}

---@param pair dejavm.Pair
---@param exits integer how far the difference can be
---@return dejavm.Divergence?
function locate.by_exits(pair, exits)
  local index = insist(pair, "exit", 2 * exits)
  if not index then
    return nil
  elseif index % 2 == 0 then
    return explain.instruction(pair, index, true)
  end
  order_both(pair, "rewind", index - 1)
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
function locate.by_count(pair, instructions)
  while true do
    if pair.tests_translator or pair.is_early or instructions <= FOLDED_INSTRUCTIONS then
      order_both(pair, pair.tests_translator and "translate_all" or "start_folding")
    end
    if pair.tests_translator and instructions <= LARGEST_BATCH then
      local index = first_difference(pair, "prefix", instructions)
      return index and explain.instruction(pair, index, true)
    end
    local stride = (instructions + FIRST_BATCH - 1) // FIRST_BATCH
    local index = insist(pair, stride, FIRST_BATCH)
    if not index or stride == 1 then
      return index and explain.instruction(pair, index, true)
    end
    order_both(pair, "rewind", index - 1)
    instructions = stride
  end
end

return locate
