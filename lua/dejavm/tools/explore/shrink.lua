-- Shrinks a plan: it removes one part after another that the failure does not need, until nothing more can be removed.
local core = require "dejavm.core"
local plans = require "dejavm.tools.explore.plans"

local MOVE_ATTEMPTS, NEAR_INSTRUCTIONS = 6, 1000000

---Removing a hold changes the run, so the positions of the later holds no longer fall on their instructions. This
---removes one hold, and searches for those instructions again by their addresses.
---@param target dejavm.explore.Target
---@param plan dejavm.explore.Plan
---@param dropped integer
---@param draw dejavm.explore.Draw
---@return dejavm.explore.Plan
local function move_later_holds(target, plan, dropped, draw)
  local moved = plans.cut(plan, math.max(plan.holds[dropped].position, 1))
  plans.follow(target, moved)
  for i = dropped + 1, #plan.holds do
    local old = plan.holds[i]
    local place = old.address and target:advance(old.position - NEAR_INSTRUCTIONS)
      and target:survey(draw(1 << 62), { address = old.address })
    if place then
      local hold = plans.hold_at(place, old.duration_ns)
      moved.holds[#moved.holds + 1] = target:hold(hold) and hold or nil
    end
  end
  return moved
end

---@param plan dejavm.explore.Plan
---@return dejavm.explore.Plan
local function made_fair(plan)
  local turns = {}
  for i, turn in ipairs(plan.turns) do
    turns[i] = { position = turn.position, seed = turn.seed, schedule = "fair", run = turn.run }
  end
  return plans.with(plan, "turns", turns)
end

---@param target dejavm.explore.Target
---@param best dejavm.explore.Plan
---@param cause string
---@return dejavm.explore.Plan
return function(target, best, cause)
  local draw = core.random_stream(best.turns[1].seed, "shrink")
  local function adopt(plan)
    local failure = plans.size(plan) < plans.size(best) and plans.try(target, plan)
    best = failure and failure.cause == cause and plan or best
    return best == plan
  end
  local function adopt_without(key, index)
    return adopt(plans.with(best, key, plans.filter(best[key], function(_, i) return i ~= index end)))
  end
  repeat
    local before = best
    adopt(made_fair(best))
    for _, key in ipairs { "turns", "faults", "holds" } do
      for i = #best[key], key == "turns" and 2 or 1, -1 do
        adopt_without(key, i)
      end
    end
    for attempt = 0, best == before and MOVE_ATTEMPTS * (#best.holds - 1) - 1 or -1 do
      if adopt(move_later_holds(target, best, 1 + attempt // MOVE_ATTEMPTS, draw)) then
        break
      end
    end
  until best == before
  return best
end
