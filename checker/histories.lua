-- Which history of one recording answers to which of another, and which of two differences came first.
--
-- A world's time alone does not tell that, as a script may go back in it or make another world. So a recording is cut
-- into rounds, wherever a world stopped for its script, and time decides only within one.
local recording = require "dejavm.recording"

local histories = {}

---@alias dejavm.Rank { round: integer, time_ns: integer }

---@param ... dejavm.Recording
---@return table<dejavm.Interval, integer> rounds
function histories.rounds(...)
  local rounds = {}
  for _, rec in ipairs { ... } do
    local round, was_of_node = 0, false
    for _, interval in ipairs(rec.intervals) do
      local is_of_node = interval.node ~= nil
      round = round + ((interval.begins_round or is_of_node ~= was_of_node) and 1 or 0)
      rounds[interval], was_of_node = round, is_of_node
    end
  end
  return rounds
end

---@param rec dejavm.Recording
---@param rounds table<dejavm.Interval, integer>
---@param round integer
---@return integer? time_ns of the world, after which none of its nodes ran in this round
function histories.last_activity(rec, rounds, round)
  local time_ns
  for _, interval in ipairs(rec.intervals) do
    if interval.node and rounds[interval] == round then
      time_ns = math.max(time_ns or 0, interval.time_ns + interval.offset_ns)
    end
  end
  return time_ns
end

---Machines outside a world share no time, so those of one round are all of one rank.
---@param round integer
---@param position { time_ns?: integer }
---@param interval dejavm.Interval any of the same machine
---@return dejavm.Rank
function histories.rank(round, position, interval)
  return { round = round, time_ns = interval.node and (position.time_ns or 0) + interval.offset_ns or 0 }
end

---@param rank dejavm.Rank
---@param other? dejavm.Rank
---@return boolean
function histories.precedes(rank, other)
  return not other or rank.round < other.round or rank.round == other.round and rank.time_ns < other.time_ns
end

---@param rec dejavm.Recording
---@return string[] keys in the order of the leaves
---@return table<string, integer> leaves by key
local function name_leaves(rec)
  local keys, leaves, counts = {}, {}, {}
  for i, leaf in ipairs(recording.leaves(rec)) do
    local owner = ("%s:%s"):format(rec.intervals[leaf].node or "", rec.intervals[leaf].life)
    counts[owner] = (counts[owner] or 0) + 1
    keys[i] = owner .. " " .. counts[owner]
    leaves[keys[i]] = leaf
  end
  return keys, leaves
end

---@param first dejavm.Recording
---@param second dejavm.Recording
---@return integer[][] matches pairs of leaves
---@return { rec: dejavm.Recording, leaf: integer }[] strays lives of nodes of which the other has no history at all
function histories.match(first, second)
  local our_keys, ours = name_leaves(first)
  local their_keys, theirs = name_leaves(second)
  local matches, strays = {}, {}
  for _, key in ipairs(our_keys) do
    matches[#matches + 1] = theirs[key] and { ours[key], theirs[key] }
  end
  for _, side in ipairs { { first, our_keys, ours, theirs }, { second, their_keys, theirs, ours } } do
    local rec, keys, own, other = table.unpack(side)
    for _, key in ipairs(keys) do
      local is_stray = rec.intervals[own[key]].node and key:match " 1$" and not other[key]
      strays[#strays + 1] = is_stray and { rec = rec, leaf = own[key] } or nil
    end
  end
  return matches, strays
end

return histories
