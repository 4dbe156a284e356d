-- Each worker keeps snapshots of the places to which runs return. They are only a cache: a snapshot that was dropped to
-- stay within the memory budget is made again from its plan.
local core = require "dejavm.core"
local json = require "dkjson"
local plans = require "dejavm.tools.explore.plans"

---@class dejavm.explore.SnapshotCache
---@field target dejavm.explore.Target
---@field most_bytes integer in the store
---@field items { key: string, snapshot: any }[] the latest used last
local SnapshotCache = {}
SnapshotCache.__index = SnapshotCache

-- Each snapshot also takes a little memory outside the store, so their number is limited too.
local MOST_ITEMS = 256

---@param target dejavm.explore.Target
---@param budget integer bytes, on top of the set-up's
---@return dejavm.explore.SnapshotCache
function SnapshotCache.new(target, budget)
  return setmetatable({ target = target, most_bytes = core.store_stats().bytes + budget, items = {} }, SnapshotCache)
end

---Takes the target to a position in a run.
---@param plan dejavm.explore.Plan cut there
---@param position integer
---@return boolean is_running
function SnapshotCache:enter(plan, position)
  local target, items, key = self.target, self.items, core.hash(json.encode { plan, position })
  for i, item in ipairs(items) do
    if item.key == key then
      table.insert(items, table.remove(items, i))
      target:load(item.snapshot)
      return true
    end
  end
  plans.follow(target, plan)
  local is_running = target:advance(position)
  local snapshot = is_running and target:save()
  items[#items + 1] = snapshot and { key = key, snapshot = snapshot } or nil
  while items[MOST_ITEMS + 1] or items[1] and core.store_stats().bytes > self.most_bytes do
    table.remove(items, 1).snapshot:close()
  end
  return is_running
end

return SnapshotCache
