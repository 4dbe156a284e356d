-- Snapshots along one history, by their count of instructions. They are bounded in number and in memory, and
-- are thinned so that the gap between two grows with their distance from the present. So going back by N
-- instructions costs a run of the order of N.
local core = require "dejavm.core"

local timeline = {}

local MOST_MOMENTS, FEWEST_MOMENTS, MOST_BYTES = 96, 8, 1 << 30

---@class dejavm.Moment
---@field position integer
---@field snapshot dejavm.core.Snapshot which the timeline closes
---@field is_pinned? boolean never thinned out, like the first

---@class dejavm.Timeline
---@field moments dejavm.Moment[] in order
---@field most_moments integer
---@field byte_limit integer for the whole store
local Timeline = {}

---@param most_moments? integer
---@param most_bytes? integer that the store may grow by; a few moments are kept whatever they take
---@return dejavm.Timeline
function timeline.new(most_moments, most_bytes)
  return setmetatable({
    moments = {}, most_moments = most_moments or MOST_MOMENTS,
    byte_limit = core.store_stats().bytes + (most_bytes or MOST_BYTES),
  }, { __index = Timeline })
end

---@param position integer
---@return integer count of the moments up to there
function Timeline:count_up_to(position)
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
---@return dejavm.Moment? moment the last at or before it
function Timeline:latest(position)
  return self.moments[self:count_up_to(position)]
end

---@param present integer
---@return integer? index of the moment whose loss leaves the smallest gap for its distance
function Timeline:least_useful(present)
  local moments, found, least = self.moments, nil, math.huge
  for i = 2, #moments - 1 do
    local gap = (moments[i + 1].position - moments[i - 1].position) / (math.abs(present - moments[i].position) + 1)
    if gap < least and not moments[i].is_pinned then
      found, least = i, gap
    end
  end
  return found
end

---Replaces any moment at the same position.
---@param moment dejavm.Moment
---@param present? integer where they are to be densest; by default there
function Timeline:add(moment, present)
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

---For when the history is about to take another course.
---@param position integer
function Timeline:drop_after(position)
  for i = #self.moments, self:count_up_to(position) + 1, -1 do
    table.remove(self.moments, i).snapshot:close()
  end
end

return timeline
