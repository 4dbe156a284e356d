-- After two runs have differed, this starts two new replicas, brings them to the last checkpoint at which the runs
-- agreed, and has locate.lua find the instruction from there.
local explain = require "dejavm.checker.explain"
local in_world = require "dejavm.checker.in_world"
local json = require "dkjson"
local locate = require "dejavm.checker.locate"
local Remote = require "dejavm.checker.remote"

local ATTEMPTS = 3
-- Up to this count, the search starts from the beginning, so that it also sees differences that were overwritten.
local EARLY_INSTRUCTIONS = 1 << 25

---@param line? string
---@return integer? position The count of instructions or exits, if the event is a checkpoint.
local function position_of(line)
  return math.tointeger(tonumber((line or ""):match "^state (%d+)"))
end

---Chooses the checkpoint to start from, for a difference that showed at the event `index`.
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
---@field run integer The number of the run that differs from the first.
---@field index integer The index of the first event that differs.
---@field a string That event in the first run.
---@field b string That event in the other run.
---@field varying? dejavm.Source[] The calls that gave the script different values in the two runs.

---@param session dejavm.check.Session
---@param log dejavm.Log
---@param mismatch dejavm.Mismatch
---@param seconds number How long the first run took.
---@return dejavm.Divergence
return function(session, log, mismatch, seconds)
  local index, line, best = mismatch.index, mismatch.b, nil
  local function is_in_run() return position_of(log[index - 1]) and position_of(log[index]) and position_of(line) end
  if line:match "^restore " then
    return (json.decode(line, #"restore "))
  elseif in_world.is_concerned(log[index], line) then
    return in_world.locate(session, log, mismatch.run, index, ATTEMPTS)
  elseif not is_in_run() then
    return explain.script(mismatch)
  end
  local attempt = 1
  while attempt <= ATTEMPTS do
    local counts = line:match " instructions$" ~= nil
    local start = starting_point(log, index, counts)
    local a <close> = Remote.start(session, 1, start)
    local earlier, other, varying
    if session.request.script then -- A script may not expect to run twice at once, so `a` goes first.
      earlier, other, varying = a:follow(log, start)
    end
    local b <close> = not earlier and Remote.start(session, mismatch.run, start) or nil
    if b then
      earlier, other, varying = b:follow(log, start, session.request.program and a)
    end
    if earlier then
      -- The new runs differ sooner, so the first two agreed there by chance. This does not count as an attempt, because
      -- the index can move back only a limited number of times.
      index, line = earlier, other
      if in_world.is_concerned(log[index], line) then
        return in_world.locate(session, log, mismatch.run, index, ATTEMPTS)
      elseif not is_in_run() then
        return explain.script { run = mismatch.run, index = index, a = log[index], b = line, varying = varying }
      end
    else
      local pair = {
        a = a, b = b, patience_ns = math.floor((5 + 10 * seconds) * 1e9), lag = attempt > 1 and Remote.LAG_SECONDS or 0,
        tests_translator = Remote.compares_translator(session.request),
        is_early = position_of(log[index - 1]) < EARLY_INSTRUCTIONS,
      }
      local distance = math.max(assert(position_of(log[index])), assert(position_of(line))) - position_of(log[start])
      best = (counts and locate.by_count or locate.by_exits)(pair, math.max(distance, 1)) or best
      if best and (best.rip or attempt > 1) then
        return best
      end
      attempt = attempt + 1
    end
  end
  return best or explain.not_reproduced(log[index - 1], ATTEMPTS)
end
