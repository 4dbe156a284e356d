-- A trail is a list of snapshots along one history, from which a debugger goes backwards. A moment is one of these
-- snapshots with its position, which is a count of instructions.
--
-- The trail is bounded in number and in memory. It is thinned out so that the gap between two moments grows with their
-- distance from the present. Going back by N instructions then costs a run of about N instructions.
local core = require "dejavm.core"

local trail = {}

local MOST_MOMENTS, FEWEST_MOMENTS, MOST_BYTES = 96, 8, 1 << 30

---@class dejavm.Moment
---@field position integer
---@field snapshot dejavm.core.Snapshot The trail closes it when it drops the moment.
---@field is_pinned? boolean The moment is never thinned out. Nor are the first and the last.

---@class dejavm.Trail
---@field moments dejavm.Moment[] In order of position.
---@field most_moments integer
---@field byte_limit integer The size of the whole page store above which moments are dropped.
local Trail = {}

---@param most_moments? integer
---@param most_bytes? integer How much the page store may grow. A few moments are kept whatever they take.
---@return dejavm.Trail
function trail.new(most_moments, most_bytes)
  return setmetatable({
    moments = {}, most_moments = most_moments or MOST_MOMENTS,
    byte_limit = core.store_stats().bytes + (most_bytes or MOST_BYTES),
  }, { __index = Trail })
end

---@param position integer
---@return integer count How many moments lie at or before the position.
function Trail:count_up_to(position)
  local low, high = 0, #self.moments
  while low < high do
    local middle = (low + high + 1) // 2
    if self.moments[middle].position <= position then
      low = middle
    else
      high = middle - 1
    end
  end
  return low
end

---@param position integer
---@return dejavm.Moment? moment The last one at or before the position.
function Trail:latest(position)
  return self.moments[self:count_up_to(position)]
end

---@param present integer
---@return integer? index The moment whose loss leaves the smallest gap, relative to its distance from the present.
function Trail:least_useful(present)
  local moments, found, least = self.moments, nil, math.huge
  for i = 2, #moments - 1 do
    local gap = (moments[i + 1].position - moments[i - 1].position) / (math.abs(present - moments[i].position) + 1)
    if gap < least and not moments[i].is_pinned then
      found, least = i, gap
    end
  end
  return found
end

---Adds a moment in place of any other at the same position, and thins out the trail if it is too large.
---@param moment dejavm.Moment
---@param present? integer The position near which moments are most useful, by default that of the new one.
function Trail:add(moment, present)
  local moments, index = self.moments, self:count_up_to(moment.position)
  if index > 0 and moments[index].position == moment.position then
    table.remove(moments, index).snapshot:close()
    index = index - 1
  end
  table.insert(moments, index + 1, moment)
  while #moments > self.most_moments or (#moments > FEWEST_MOMENTS and core.store_stats().bytes > self.byte_limit) do
    local spare = self:least_useful(present or moment.position)
    if not spare then
      return
    end
    table.remove(moments, spare).snapshot:close()
  end
end

---Drops the later moments, for when the history is about to take another course.
---@param position integer
function Trail:drop_after(position)
  for i = #self.moments, self:count_up_to(position) + 1, -1 do
    table.remove(self.moments, i).snapshot:close()
  end
end

return trail
