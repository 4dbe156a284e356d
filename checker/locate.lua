-- Given two machines in the same state, finds the instruction that makes them differ. Both make the same moves, and
-- their hashes are compared after each. The stride is the length of a move, and it gets shorter as the search narrows.
-- If instructions are counted, a stride is a number of them. On clock `exits` it is first an exit, then the distance to
-- code that has not run before, and last a single instruction.
local core = require "dejavm.core"
local explain = require "dejavm.checker.explain"

local locate = {}

local FIRST_BATCH, LARGEST_BATCH = 16, 256
-- Folding adds the effect of every instruction to a running hash, so it also catches a difference that is overwritten
-- later. It is slow, so it is used only for the last stretch of a search, or for all of one near the start of a run.
local FOLDED_INSTRUCTIONS = 1 << 22
local FEW_STEPS, STEPPING_SECONDS = 2000, 5
local TRIES, TRYING_SECONDS = 24, 2

---@class dejavm.Pair
---@field a dejavm.Follower
---@field b dejavm.Follower
---@field patience_ns integer How much host time one move may take.
---@field tests_translator? boolean One machine uses the translator, and the other the interpreter.
---@field is_early? boolean The difference is near the start of the run.
---@field lag number How many seconds b waits before it moves, so that it sees another time on the host's clock.

---@param pair dejavm.Pair
---@param ... any
local function order_both(pair, ...)
  pair.a:send { ... }
  pair.b:ask(...)
  pair.a:answer()
end

---Moves both machines, in batches, until they differ. It returns the index of that move within the last batch.
---@param pair dejavm.Pair
---@param stride string|integer
---@param moves number The most moves to make.
---@param seconds? number The most host time to take.
---@return integer?
local function first_difference(pair, stride, moves, seconds)
  local batch = stride == "prefix" and LARGEST_BATCH or FIRST_BATCH
  local deadline = core.host_time() + (seconds or math.huge)
  while moves > 0 and core.host_time() < deadline do
    local order = { "advance", stride, math.min(batch, moves), pair.patience_ns }
    pair.a:send(order)
    if stride == "exit" or type(stride) == "number" then
      core.sleep(pair.lag)
    end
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

---Tries first_difference several times. Two runs can agree by chance, and do so half the time if only one bit leaks.
---@param pair dejavm.Pair
---@param stride string|integer
---@param moves number
---@return integer?
local function retry_difference(pair, stride, moves)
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

-- These are the ways to find the instruction between two exits, in the order in which they are tried. Each ends by
-- single-stepping, so what it finds is certain. The first one saves the state that the others start from.
---@type (fun(pair: dejavm.Pair): integer?)[]
local searches = {
  function(pair) return retry_difference(pair, "instruction", FEW_STEPS) end,
  function(pair) return trace_then_step(pair, "generated code") end,
  function(pair) return trace_then_step(pair, "new code") end,
  function(pair) return first_difference(pair, "instruction", math.huge, STEPPING_SECONDS) end,
}

---@param pair dejavm.Pair
---@param exits integer The difference is at most so many exits ahead.
---@return dejavm.Divergence?
function locate.by_exits(pair, exits)
  local index = retry_difference(pair, "exit", 2 * exits)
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
---@param instructions integer The difference is at most so many instructions ahead.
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
    local index = retry_difference(pair, stride, FIRST_BATCH)
    if not index or stride == 1 then
      return index and explain.instruction(pair, index, true)
    end
    order_both(pair, "rewind", index - 1)
    instructions = stride
  end
end

return locate
