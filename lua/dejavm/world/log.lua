-- All that has happened in a world, in virtual time.

local log = {}

---@class dejavm.world.LogEntry
---@field earlier? dejavm.world.LogEntry
---@field time_ns integer
---@field kind "start"|"output"|"end"|"fault"|"heal"|"power"|"crash"|"notice"|"note"|"frame"
---@field node? string
---@field process? integer
---@field name? string of the process
---@field words? string[] of a start
---@field stream? "stdout"|"stderr"
---@field bytes? string of an output or a frame
---@field status? integer
---@field fault? dejavm.Fault
---@field text? string
---@field is_on? boolean
---@field to? string who a frame is for
---@field arrival_ns? integer of a frame
---@field fate? string the kind of fault that touched a frame; without `arrival_ns` it was lost

---@param sim dejavm.world.Sim
---@param entry dejavm.world.LogEntry
function log.add(sim, entry)
  entry.earlier, sim.state.log = sim.state.log, entry
  if sim.watch then
    sim.watch(entry)
  end
end

---Nodes take turns within a quantum, so the chain is not quite in order of time.
---@param sim dejavm.world.Sim
---@return dejavm.world.LogEntry[] entries to be read only
function log.entries(sim)
  local count, entries, entry = 0, {}, sim.state.log
  while entry do
    count, entries[count + 1], entry = count + 1, entry, entry.earlier
  end
  for i = 1, count // 2 do
    entries[i], entries[count + 1 - i] = entries[count + 1 - i], entries[i]
  end
  for i = 2, count do
    local at = i
    while at > 1 and entries[at - 1].time_ns > entries[at].time_ns do
      entries[at - 1], entries[at], at = entries[at], entries[at - 1], at - 1
    end
  end
  return entries
end

return log
