-- Recordings as tables, and machines that follow them. vmm/storage/recording_file.h has the idea.
local core = require "dejavm.core"
local properties = require "dejavm.sim.properties"
local places = require "dejavm.image.places"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

local recording = {}

-- The reasons for which a run can end before its guest does, in words.
recording.CUT_SHORT = { timeout = "timed out", interrupt = "was interrupted", error = "ended with an error" }

---@class dejavm.Position
---@field time_ns integer
---@field instructions? integer unless the run was on kvm
---@field node? string with the next two, if the machine is one life of a world's node
---@field life? integer
---@field offset_ns? integer the world's time minus the machine's

---@class dejavm.Interval: dejavm.Position
---@field parent? integer nil for an origin
---@field entries string packed
---@field entries_index? integer where they are kept, if they are not held in memory
---@field entry_count integer in the machine's whole history
---@field exits integer
---@field rip integer
---@field hash string
---@field state? dejavm.core.Snapshot
---@field is_before_input? boolean its state is the last before standard input is first read
---@field begins_round? boolean a world has stopped for its script since the interval before
---@field echo? boolean
---@field printed? string by the script, before the interval

---@class dejavm.Recording
---@field path? string
---@field entries? dejavm.core.History of a file's intervals
---@field intervals dejavm.Interval[]
---@field status integer
---@field reason string as in a run's report, or "interrupt" or "error"
---@field message? string of the error
---@field engine string
---@field seed integer
---@field is_script? boolean
---@field command string[]
---@field printed? string after the last interval
---@field world? dejavm.WorldEnd

---@alias dejavm.WorldEnd { time_ns: integer, state: string, memory: string, registers: string }

---@param position table
---@param of? { node?: string, life?: integer, offset_ns?: integer } a position of the same machine
---@return any position
function recording.label(position, of)
  if of then
    position.node, position.life, position.offset_ns = of.node, of.life, of.offset_ns
  end
  return position
end

---A world's frames are journal entries, so the intervals' entries can be larger than memory. They stay in a history,
---and a
---interval reads its own from there whenever it is asked for them.
---@param history dejavm.core.History
---@return fun(interval: dejavm.Interval, index: integer) defer gives an interval the record with that index as its
---entries
function recording.entries_in(history)
  local metatable = {
    __index = function(interval, key) return key == "entries" and history:get(interval.entries_index) or nil end,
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

---@param rec dejavm.Recording
---@param path string
function recording.save(rec, path)
  core.save_recording(setmetatable({
    command = table.concat(rec.command, "\0") .. "\0",
    reason = rec.reason .. (rec.message and "\n" .. rec.message or ""),
  }, { __index = rec }), path)
end

---Text from a file, made harmless for a terminal.
---@param text string
---@return string
function recording.printable(text)
  return (text:gsub("[\0-\t\v-\31\127]", "?"))
end

---@param position dejavm.Position
---@return string
function recording.show_position(position)
  local time = units.show_duration(position.time_ns + (position.offset_ns or 0))
  return (position.instructions and ("instruction %d (%s)"):format(position.instructions, time) or time)
    .. (position.node and (" of node %s:%d"):format(position.node, position.life) or "")
end

---@param a dejavm.Position
---@param b dejavm.Position
---@return integer order negative if `a` comes first
function recording.compare_positions(a, b)
  local order = a.time_ns - b.time_ns
  return order == 0 and a.instructions and b.instructions and a.instructions - b.instructions or order
end

---@param handle dejavm.core.Machine
---@return dejavm.Position
function recording.position(handle)
  local time_ns, _, instructions = handle:clock()
  return { time_ns = time_ns, instructions = instructions }
end

---What an interval that ended here would say, but for its parent and entries.
---@param handle dejavm.core.Machine
---@return dejavm.Interval
function recording.describe(handle)
  local time_ns, exits, instructions = handle:clock()
  return {
    time_ns = time_ns, exits = exits, instructions = instructions, entry_count = handle:entries(), entries = "",
    rip = string.unpack("<i8", handle:registers().rip), hash = handle:hashes(),
  }
end

---Runs to a position, or to where it is clear that the machine will miss it.
---@param handle dejavm.core.Machine
---@param position dejavm.Position
function recording.move(handle, position)
  local count = select(3, handle:clock()) and position.instructions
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
---@return string? sentence how the machine differs from the interval's end
function recording.mismatch(handle, interval)
  local here, _, time_ns, instructions = recording.label(recording.describe(handle), interval), handle:entries()
  local where = recording.show_position(interval)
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

---The intervals that nothing goes on from. Unlike the others, they do not depend on where checkpoints fell.
---@param rec dejavm.Recording
---@return integer[]
function recording.leaves(rec)
  local is_parent, found = {}, {}
  for _, interval in ipairs(rec.intervals) do
    is_parent[interval.parent or 0] = true
  end
  for index in ipairs(rec.intervals) do
    found[#found + 1] = not is_parent[index] and index or nil
  end
  return found
end

---@param rec dejavm.Recording
---@return string text all that its script printed
function recording.printed(rec)
  local pieces = {}
  for i, interval in ipairs(rec.intervals) do
    pieces[i] = interval.printed or ""
  end
  return table.concat(pieces) .. (rec.printed or "")
end

---The nodes of all worlds, in the order in which they were first turned on.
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
function recording.choose_line(rec, wanted, option)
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
