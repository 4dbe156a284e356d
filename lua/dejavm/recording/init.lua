-- A recording as Lua tables, and the comparison of a machine with it. vmm/storage/recording_file.h has the file.
--
-- A recording is a tree of intervals. An interval is a stretch of one machine's run. It holds the journal entries of
-- that stretch and ends in a checkpoint, which is a position and the hash of the state there. An interval without a
-- parent is an origin: it has no length, and holds the state that a machine starts from. A whole state that is stored
-- with a later interval is a keyframe.
local core = require "dejavm.core"
local properties = require "dejavm.sim.properties"
local places = require "dejavm.image.places"
local stored = require "dejavm.files.stored"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

local recording = {}

-- The reasons for which a run can end before its guest does, in words.
recording.CUT_SHORT = { timeout = "timed out", interrupt = "was interrupted", error = "ended with an error" }

---@class dejavm.Position
---@field time_ns integer
---@field instructions? integer The count since the machine was made. The kvm engine does not count.
---@field node? string The name of the world's node, if the machine is one. Then the next two fields are set too.
---@field life? integer It is 1 from when the node is first turned on, 2 from the second time, and so on.
---@field offset_ns? integer The world's time minus the machine's.

---@class dejavm.Interval: dejavm.Position
---@field parent? integer The index of the interval that this one continues, or nil for an origin.
---@field entries string The journal entries, packed as in vmm/journal/replay.h.
---@field entries_index? integer Where the entries are in the spool, if they are not held in memory.
---@field entry_count integer How many entries the machine has had since it was made.
---@field exits integer
---@field rip integer
---@field hash string
---@field state? dejavm.core.Snapshot The state at its end, if it is an origin or has a keyframe.
---@field is_before_input? boolean Its state is the last one before the guest first reads standard input.
---@field begins_round? boolean A world has returned to its script since the previous interval was recorded.
---@field echo? boolean The guest's output was shown during it.
---@field printed? string What the script printed before this interval.

---@class dejavm.Recording
---@field path? string
---@field entries? dejavm.core.History The spool that holds the entries of a file's intervals.
---@field intervals dejavm.Interval[]
---@field status integer
---@field reason string Why the run ended: as in a run's report, or "interrupt" or "error".
---@field message? string The text of that error.
---@field engine string
---@field seed integer
---@field is_script? boolean
---@field command string[]
---@field printed? string What the script printed after the last interval.
---@field world? dejavm.WorldEnd
---@field world_description? string what is needed to make that world again; see moments.lua

---@alias dejavm.WorldEnd { time_ns: integer, state: string, memory: string, registers: string, description?: string }

---Marks a position with the node that it belongs to.
---@param position table
---@param of? { node?: string, life?: integer, offset_ns?: integer } Another position of the same machine.
---@return any position
function recording.label(position, of)
  if of then
    position.node, position.life, position.offset_ns = of.node, of.life, of.offset_ns
  end
  return position
end

---A world's network frames are journal entries, so the entries can be larger than memory. They therefore stay in a
---spool, and an interval reads them from there each time that its field `entries` is used.
---@param spool dejavm.core.History
---@return fun(interval: dejavm.Interval, index: integer) defer Makes that record of the spool the interval's entries.
function recording.entries_in(spool)
  local metatable = {
    __index = function(interval, key) return key == "entries" and spool:get(interval.entries_index) or nil end,
  }
  return function(interval, index)
    interval.entries, interval.entries_index = nil, index
    setmetatable(interval, metatable)
  end
end

---@param path string
---@return dejavm.Recording
function recording.open(path)
  local rec, words = core.load_recording(path), {}
  local defer_entries = recording.entries_in(rec.entries)
  for word in rec.command:gmatch "([^\0]*)\0" do
    words[#words + 1] = word
  end
  rec.path, rec.command, rec.message, rec.reason = path, words, rec.reason:match "\n(.*)", rec.reason:match "^%l*"
  if rec.world then
    rec.world_description, rec.world.description = rec.world.description, nil
  end
  for index, interval in ipairs(rec.intervals) do
    defer_entries(interval, index)
    if interval.parent then
      recording.label(interval, rec.intervals[interval.parent])
    else
      places.adopt(interval.state, interval.time_ns == 0)
    end
  end
  return rec
end

---Lets branches of a recording ask for files that its run never read.
---@param rec dejavm.Recording
---@param leniency dejavm.files.Leniency
function recording.connect(rec, leniency)
  for _, interval in ipairs(rec.intervals) do
    if interval.state then
      stored.connect(interval.state, leniency)
    end
  end
end

---@param rec dejavm.Recording
---@param path string
function recording.save(rec, path)
  core.save_recording(setmetatable({
    command = table.concat(rec.command, "\0") .. "\0",
    world = rec.world and setmetatable({ description = rec.world_description }, { __index = rec.world }),
    reason = rec.reason .. (rec.message and "\n" .. rec.message or ""),
  }, { __index = rec }), path)
end

---Replaces the control characters in text from a file, so that it is safe to show on a terminal.
---@param text string
---@return string
function recording.printable(text)
  return (text:gsub("[\0-\t\v-\31\127]", "?"))
end

---@param position dejavm.Position
---@return string
function recording.show_position(position)
  local text = units.show_duration(position.time_ns + (position.offset_ns or 0))
  if position.instructions then
    text = ("instruction %d (%s)"):format(position.instructions, text)
  end
  return position.node and ("%s of node %s:%d"):format(text, position.node, position.life) or text
end

---@param a dejavm.Position
---@param b dejavm.Position
---@return integer order It is negative if `a` comes first, and 0 if the two are the same.
function recording.compare_positions(a, b)
  if a.time_ns == b.time_ns and a.instructions and b.instructions then
    return a.instructions - b.instructions
  end
  return a.time_ns - b.time_ns
end

---@param handle dejavm.core.Machine
---@return dejavm.Position
function recording.position(handle)
  local time_ns, _, instructions = handle:clock()
  return { time_ns = time_ns, instructions = instructions }
end

---Makes the checkpoint for an interval that ends in the machine's present state. The caller adds parent and entries.
---@param handle dejavm.core.Machine
---@return dejavm.Interval
function recording.describe(handle)
  local time_ns, exits, instructions = handle:clock()
  return {
    time_ns = time_ns, exits = exits, instructions = instructions, entry_count = handle:entries(), entries = "",
    rip = string.unpack("<i8", handle:registers().rip), hash = handle:hashes(),
  }
end

---Runs to a position, or until it is clear that the machine will miss it. The first run executes the instructions, and
---the second lets the time pass for which the machine was then idle.
---@param handle dejavm.core.Machine
---@param position dejavm.Position
function recording.move(handle, position)
  local count = recording.position(handle).instructions and position.instructions
  local function run(limits)
    properties.watch(limits, position.node, position.offset_ns)
    handle:run(limits)
  end
  if count then
    run { instruction_limit = count, deadline_ns = position.time_ns + 1 }
  end
  run { instruction_limit = count and count + 1, deadline_ns = position.time_ns }
end

---Says whether and how a machine has ended, without moving it. A deadlock shows only when the machine tries to go on,
---so a copy makes that attempt.
---@param handle dejavm.core.Machine
---@param looks_for_deadlock? boolean
---@return dejavm.Stop stop Its reason is "time" if the machine has not ended.
function recording.ending(handle, looks_for_deadlock)
  local stop = handle:run { deadline_ns = 0 }
  if stop.status or not looks_for_deadlock then
    return stop
  end
  local state = handle:snapshot()
  local copy = state:branch { engine = "interp" }
  local _, exits, instructions = copy:clock()
  local beyond = copy:run { exit_limit = exits + 1, instruction_limit = instructions and instructions + 1 }
  copy:close()
  state:close()
  return beyond.reason == "deadlock" and beyond.instructions == instructions and beyond or stop
end

---@param handle dejavm.core.Machine
---@param interval dejavm.Interval
---@return string? sentence How the machine differs from the checkpoint at the interval's end, if it does.
function recording.mismatch(handle, interval)
  local here, where = recording.label(recording.describe(handle), interval), recording.show_position(interval)
  local _, time_ns, instructions = handle:entries() -- These say where the machine could not follow an entry.
  if time_ns then
    return ("the journal's next entry does not fit at %s"):format(
      recording.show_position(recording.label({ time_ns = time_ns, instructions = instructions }, interval)))
  elseif recording.compare_positions(here, interval) ~= 0 then
    return ("the run is at %s, where the recording is at %s"):format(recording.show_position(here), where)
  elseif here.entry_count ~= interval.entry_count then
    return ("at %s the journal has %d entries, and the recorded one %d"):format(where, here.entry_count,
      interval.entry_count)
  elseif here.hash ~= interval.hash or here.exits ~= interval.exits or here.rip ~= interval.rip then
    return ("at %s the state is not the recorded one (hash %s, recorded %s)"):format(where, here.hash, interval.hash)
  end
end

---Finds the intervals that no other continues. Each ends one history, so they do not depend on where checkpoints fell.
---@param rec dejavm.Recording
---@return integer[] indices
function recording.leaves(rec)
  local is_parent, found = {}, {}
  for _, interval in ipairs(rec.intervals) do
    is_parent[interval.parent or 0] = true
  end
  for index in ipairs(rec.intervals) do
    if not is_parent[index] then
      found[#found + 1] = index
    end
  end
  return found
end

---@param rec dejavm.Recording
---@return string text Everything that the script printed.
function recording.printed(rec)
  local pieces = {}
  for i, interval in ipairs(rec.intervals) do
    pieces[i] = interval.printed or ""
  end
  return table.concat(pieces) .. (rec.printed or "")
end

---Lists the nodes of all worlds, in the order in which they were first turned on.
---@param rec dejavm.Recording
---@return { name: string, lives: integer, histories: integer }[]
function recording.nodes(rec)
  local nodes, by_name = {}, {}
  for _, interval in ipairs(rec.intervals) do
    if interval.node and not by_name[interval.node] then
      by_name[interval.node] = { name = interval.node, lives = 0, histories = 0 }
      nodes[#nodes + 1] = by_name[interval.node]
    end
  end
  for _, index in ipairs(recording.leaves(rec)) do
    local node = by_name[rec.intervals[index].node]
    if node then
      node.lives, node.histories = math.max(node.lives, rec.intervals[index].life), node.histories + 1
    end
  end
  return nodes
end

---A history is the past of one machine: the chain of intervals from an origin to some later interval.
---@class dejavm.History
---@field rec dejavm.Recording
---@field intervals dejavm.Interval[]
---@field index_of table<dejavm.Interval, integer> The place of each interval in that list.
local History = {}
History.__index = History

---@param rec dejavm.Recording
---@param index? integer The index in the recording of the history's last interval, by default the very last.
---@return dejavm.History
function recording.history(rec, index)
  local backwards, intervals, index_of = { rec.intervals[index or #rec.intervals] }, {}, {}
  if not backwards[1] then
    core.raise(("%s holds no machine: its script made none"):format(rec.path))
  end
  while backwards[#backwards].parent do
    backwards[#backwards + 1] = rec.intervals[backwards[#backwards].parent]
  end
  for i = 1, #backwards do
    intervals[i] = backwards[#backwards + 1 - i]
    index_of[intervals[i]] = i
  end
  return setmetatable({ rec = rec, intervals = intervals, index_of = index_of }, History)
end

---@param first? integer
---@param last? integer
---@return string packed The journal entries of the intervals from `first` to `last`, by default of all.
function History:entries(first, last)
  local pieces = {}
  for index = first or 1, last or #self.intervals do
    pieces[#pieces + 1] = self.intervals[index].entries
  end
  return table.concat(pieces)
end

---Chooses the history that a user means. If several fit, it is the one that was recorded last.
---@param rec dejavm.Recording
---@param wanted? string A node of a world, as NAME or NAME:LIFE.
---@param option? string What the messages call that argument, by default "--node".
---@return dejavm.History
function recording.choose_history(rec, wanted, option)
  local names, lives = {}, {}
  option = option or "--node"
  for i, node in ipairs(recording.nodes(rec)) do
    names[i], lives[node.name] = node.name, node.lives
  end
  if not wanted and not (rec.intervals[#rec.intervals] or {}).node then
    return recording.history(rec)
  elseif not names[1] then
    validate.fail("%s is for recordings of worlds, and %s has none", option, rec.path)
  elseif not wanted and names[2] then
    validate.fail("%s is of a world; choose with %s among %s", rec.path, option, table.concat(names, ", "))
  end
  local name, suffix = (wanted or names[1]):match "^([^:]*)(.*)$"
  validate.one_of("node", names)(name, option)
  local life = suffix == "" and 1 or tonumber(suffix:match "^:(%d+)$" or "0")
  for index = #rec.intervals, 1, -1 do
    if rec.intervals[index].node == name and rec.intervals[index].life == life then
      return recording.history(rec, index)
    end
  end
  return validate.fail("the node '%s' has no life '%s'; it has %s", name, suffix:sub(2),
    lives[name] == 1 and "only 1" or "1 to " .. lives[name])
end

return recording
