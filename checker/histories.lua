-- Pairs the histories of two recordings, and decides which of two differences came first.
--
-- The world's time alone does not decide that, because a script may restore an earlier time or make another world. So a
-- recording is cut into rounds, and a new round begins whenever a world returns to its script. The rank of a difference
-- is its round and then its time.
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
      if interval.begins_round or is_of_node ~= was_of_node then
        round = round + 1
      end
      rounds[interval], was_of_node = round, is_of_node
    end
  end
  return rounds
end

---@param rec dejavm.Recording
---@param rounds table<dejavm.Interval, integer>
---@param round integer
---@return integer? time_ns The world's time after which none of its nodes ran in this round.
function histories.last_activity(rec, rounds, round)
  local time_ns
  for _, interval in ipairs(rec.intervals) do
    if interval.node and rounds[interval] == round then
      time_ns = math.max(time_ns or 0, interval.time_ns + interval.offset_ns)
    end
  end
  return time_ns
end

---Machines that are not in a world share no clock, so all their differences in one round have the same rank.
---@param round integer
---@param position { time_ns?: integer }
---@param interval dejavm.Interval Any interval of the same machine.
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
---@return string[] keys For each history: its node, its life, and its number among the histories of that life.
---@return table<string, integer> leaves The index of each history's last interval, by key.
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
---@return integer[][] matches The indices of the last intervals of each pair of histories.
---@return { rec: dejavm.Recording, leaf: integer }[] unmatched The lives of nodes that only one recording has.
function histories.match(first, second)
  local our_keys, ours = name_leaves(first)
  local their_keys, theirs = name_leaves(second)
  local matches, unmatched = {}, {}
  for _, key in ipairs(our_keys) do
    matches[#matches + 1] = theirs[key] and { ours[key], theirs[key] }
  end
  for _, side in ipairs { { first, our_keys, ours, theirs }, { second, their_keys, theirs, ours } } do
    local rec, keys, own, other = table.unpack(side)
    for _, key in ipairs(keys) do
      if rec.intervals[own[key]].node and key:match " 1$" and not other[key] then
        unmatched[#unmatched + 1] = { rec = rec, leaf = own[key] }
      end
    end
  end
  return matches, unmatched
end

return histories
