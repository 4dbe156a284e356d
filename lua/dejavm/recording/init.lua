-- Recordings as tables, and machines that follow them. vmm/storage/recording_file.h has the idea.
local core = require "dejavm.core"
local properties = require "dejavm.properties"
local places = require "dejavm.places"
local units = require "dejavm.units"

local recording = {}

-- The reasons for which a run can end before its guest does, in words.
recording.CUT_SHORT = { timeout = "timed out", interrupt = "was interrupted", error = "ended with an error" }

---@class dejavm.Position
---@field time_ns integer
---@field instructions? integer unless the run was on kvm
---@field node? string with the next two, if the machine is one life of a world's node
---@field life? integer
---@field offset_ns? integer the world's time minus the machine's

---@class dejavm.Leg: dejavm.Position
---@field parent? integer nil for an origin
---@field entries string packed
---@field entries_index? integer where they are kept, if they are not held in memory
---@field entry_count integer in the machine's whole history
---@field exits integer
---@field rip integer
---@field hash string
---@field state? dejavm.core.Snapshot
---@field is_before_input? boolean its state is the last before standard input is first read
---@field begins_round? boolean a world has stopped for its script since the leg before
---@field echo? boolean
---@field printed? string by the script, before the leg

---@class dejavm.Recording
---@field path? string
---@field entries? dejavm.core.History of a file's legs
---@field legs dejavm.Leg[]
---@field status integer
---@field reason string as in a run's report, or "interrupt" or "error"
---@field message? string of the error
---@field engine string
---@field seed integer
---@field is_script? boolean
---@field command string[]
---@field printed? string after the last leg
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

---A world's frames are journal entries, so the legs' entries can be larger than memory. They stay in a history, and a
---leg reads its own from there whenever it is asked for them.
---@param history dejavm.core.History
---@return fun(leg: dejavm.Leg, index: integer) defer gives a leg the record with that index as its entries
function recording.entries_in(history)
  local metatable = {
    __index = function(leg, key) return key == "entries" and history:get(leg.entries_index) or nil end,
  }
  return function(leg, index)
    leg.entries, leg.entries_index = nil, index
    setmetatable(leg, metatable)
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
  for index, leg in ipairs(rec.legs) do
    defer_entries(leg, index)
    if leg.parent then
      recording.label(leg, rec.legs[leg.parent])
    else
      places.adopt(leg.state, leg.time_ns == 0)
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

---What a leg that ended here would say, but for its parent and entries.
---@param handle dejavm.core.Machine
---@return dejavm.Leg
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

---@param handle dejavm.core.Machine
---@param leg dejavm.Leg
function recording.reach(handle, leg)
  recording.move(handle, leg)
  handle:catch_up(leg.entry_count)
end

---@param handle dejavm.core.Machine
---@param leg dejavm.Leg
---@return string? sentence how the machine differs from the leg's end
function recording.mismatch(handle, leg)
  local here, _, time_ns, instructions = recording.label(recording.describe(handle), leg), handle:entries()
  local where = recording.show_position(leg)
  if time_ns then
    return ("the journal's next entry does not fit at %s"):format(
      recording.show_position(recording.label({ time_ns = time_ns, instructions = instructions }, leg)))
  elseif recording.compare_positions(here, leg) ~= 0 then
    return ("the run is at %s, where the recording is at %s"):format(recording.show_position(here), where)
  elseif here.entry_count ~= leg.entry_count then
    return ("at %s the journal has %d entries, and the recorded one %d"):format(where, here.entry_count,
      leg.entry_count)
  elseif here.hash ~= leg.hash or here.exits ~= leg.exits or here.rip ~= leg.rip then
    return ("at %s the state is not the recorded one (hash %s, recorded %s)"):format(where, here.hash, leg.hash)
  elseif leg.state and leg.state:hash() ~= leg.hash then
    return ("at %s the keyframe is not the state of the run"):format(where)
  end
end

---The legs that nothing goes on from. Unlike the others, they do not depend on where checkpoints fell.
---@param rec dejavm.Recording
---@return integer[]
function recording.leaves(rec)
  local is_parent, found = {}, {}
  for _, leg in ipairs(rec.legs) do
    is_parent[leg.parent or 0] = true
  end
  for index in ipairs(rec.legs) do
    found[#found + 1] = not is_parent[index] and index or nil
  end
  return found
end

---@param rec dejavm.Recording
---@return string text all that its script printed
function recording.printed(rec)
  local pieces = {}
  for i, leg in ipairs(rec.legs) do
    pieces[i] = leg.printed or ""
  end
  return table.concat(pieces) .. (rec.printed or "")
end

---The nodes of all worlds, in the order in which they were first turned on.
---@param rec dejavm.Recording
---@return { name: string, lives: integer, histories: integer }[]
function recording.nodes(rec)
  local nodes, by_name = {}, {}
  for _, leg in ipairs(rec.legs) do
    if leg.node and not by_name[leg.node] then
      by_name[leg.node] = { name = leg.node, lives = 0, histories = 0 }
      nodes[#nodes + 1] = by_name[leg.node]
    end
  end
  for _, index in ipairs(recording.leaves(rec)) do
    local node = by_name[rec.legs[index].node]
    if node then
      node.lives, node.histories = math.max(node.lives, rec.legs[index].life), node.histories + 1
    end
  end
  return nodes
end

---One history: the legs from an origin to some leg.
---@class dejavm.Line
---@field legs dejavm.Leg[]
---@field entries string
local Line = {}
Line.__index = Line

---@param rec dejavm.Recording
---@param index? integer of its last leg
---@return dejavm.Line
function recording.line(rec, index)
  local backwards, legs, entries = { rec.legs[index or #rec.legs] }, {}, {}
  if not backwards[1] then
    core.raise(("%s holds no machine: its script made none"):format(rec.path))
  end
  while backwards[#backwards].parent do
    backwards[#backwards + 1] = rec.legs[backwards[#backwards].parent]
  end
  for i = 1, #backwards do
    legs[i] = backwards[#backwards + 1 - i]
    entries[i] = legs[i].entries
  end
  return setmetatable({ legs = legs, entries = table.concat(entries) }, Line)
end

---@param leg? dejavm.Leg one with a state; the origin by default
---@param attachment? dejavm.core.Attachment
---@return dejavm.core.Machine
function Line:machine(leg, attachment)
  local given = attachment or {}
  local handle = (leg or self.legs[1]).state:branch {
    engine = given.engine, echo = given.echo, console = given.console,
  }
  handle:follow(self.entries, self.legs[1].entry_count)
  return handle
end

return recording
