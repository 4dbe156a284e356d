-- Finds where two recordings first differ. Each pair of corresponding histories is replayed side by side, from one
-- waypoint to the next. A waypoint is a checkpoint of either history, or a journal entry that only one of them has.
-- Once the two states differ, locate.lua finds the instruction.
--
-- In a world, the node that differs first is the one to report, since the others may only have received its messages.
local Cursor = require "dejavm.recording.cursor"
local explain = require "dejavm.checker.explain"
local file_inputs = require "dejavm.checker.file_inputs"
local first_output = require "dejavm.checker.first_output"
local hex = require "dejavm.util.hex"
local histories = require "dejavm.checker.histories"
local journal = require "dejavm.sim.journal"
local locate = require "dejavm.checker.locate"
local orders = require "dejavm.checker.orders"
local recording = require "dejavm.recording"
local stops = require "dejavm.sim.stops"
local tables = require "dejavm.util.tables"

---One of the two histories that are compared.
---@class dejavm.Side
---@field rec dejavm.Recording
---@field name string
---@field cursor dejavm.Cursor
---@field origin dejavm.Interval
---@field last dejavm.Interval
---@field entries dejavm.Entry[]
---@field rounds table<dejavm.Interval|dejavm.Entry, integer> The round of each, as histories.lua defines it.
---@field engine? string The engine that the caller asked for, if any.
---@field handle dejavm.core.Machine

local compare_positions = recording.compare_positions

local SHOWN_BYTES = 16

---@param kind string
---@param position? dejavm.Position
---@param format string
---@param ... any
---@return dejavm.Divergence
local function finding(kind, position, format, ...)
  return {
    kind = kind, time_ns = position and position.time_ns, instruction = position and position.instructions,
    cause = recording.printable(format:format(...)),
  }
end

---@param a dejavm.Side
---@param b dejavm.Side
---@return dejavm.Divergence?
local function compare_origins(a, b)
  local ours, theirs = a.origin.state, b.origin.state
  ---@cast ours -nil
  ---@cast theirs -nil
  local our_identity, their_identity = a.handle:identity(), b.handle:identity()
  local file = file_inputs.differing_file(a.handle, b.handle, { a.name, b.name })
  if a.last.offset_ns ~= b.last.offset_ns and a.origin.time_ns == b.origin.time_ns then
    local early, late = table.unpack(a.last.offset_ns < b.last.offset_ns and { a, b } or { b, a })
    return finding("input", early.origin, "The node is turned on here in %s, and later in %s.", early.name, late.name)
  elseif ours:hash() == theirs:hash() and our_identity.image == their_identity.image and not file then
    return nil
  elseif a.last.node and file then
    return finding("input", a.origin, "The node is turned on with other files. The first that differs is %s.", file)
  elseif a.last.node then
    return finding("input", a.origin, "The node is turned on with another %s.",
      our_identity.image == their_identity.image and "disk or size of memory" or "set of files")
  end
  local our_fields, their_fields = ours:fields(), theirs:fields()
  local inputs = {
    { "the command", table.concat(a.rec.command, " "), table.concat(b.rec.command, " ") },
    { "the seed", a.rec.seed, b.rec.seed },
    { "the kind of guest", our_identity.boot and "Linux" or "a program",
      their_identity.boot and "Linux" or "a program" },
    { "the clock", our_identity.clock, their_identity.clock },
    { "the CPU model", our_identity.cpu, their_identity.cpu },
    { "the kernel", file_inputs.part(a.handle, "kernel"), file_inputs.part(b.handle, "kernel") },
    { "the hash of DejaVM's init", file_inputs.part(a.handle, "init"), file_inputs.part(b.handle, "init") },
    { "the hash of the kernel and the size of memory", our_identity.boot, their_identity.boot },
    { file = file },
    { "the hash of the guest's files" .. (our_identity.boot and ", arguments and environment" or ""),
      our_identity.image, their_identity.image },
  }
  for _, input in ipairs(inputs) do
    if input.file then
      return finding("input", nil, "The first input that differs is %s.", input.file)
    elseif input[2] ~= input[3] then
      return tables.merged(finding("input", nil, "The first input that differs is %s: %s in %s, and %s in %s.",
        input[1], input[2], a.name, input[3], b.name), { is_of_seed = input[1] == "the seed" })
    end
  end
  local input = "the size of memory"
  if our_fields["random.sdk"] ~= their_fields["random.sdk"] then
    input = "the seed of a machine"
  elseif #ours:changed_pages(theirs) > 0 then
    input = "the program's arguments or environment"
  end
  return finding("input", nil, "The first input that differs is %s.", input)
end

---@class dejavm.Waypoint
---@field position dejavm.Position
---@field side dejavm.Side
---@field entry? dejavm.Entry
---@field rival? dejavm.Entry The different entry that the other side has at the same position.
---@field interval? dejavm.Interval

---Lists the entries that only one side has, in order of position.
---@param a dejavm.Side
---@param b dejavm.Side
---@return dejavm.Waypoint[]
local function unshared_entries(a, b)
  local found, i, j = {}, 1, 1
  while a.entries[i] or b.entries[j] do
    local ours, theirs = a.entries[i], b.entries[j]
    local order
    if ours and theirs then
      order = compare_positions(ours, theirs)
    else
      order = ours and -1 or 1
    end
    if order ~= 0 or not journal.are_alike(ours, theirs) then
      local entry = order <= 0 and ours or theirs
      local rival = order == 0 and theirs or nil
      found[#found + 1] = { position = entry, side = order <= 0 and a or b, entry = entry, rival = rival }
    end
    i, j = i + (order <= 0 and 1 or 0), j + (order >= 0 and 1 or 0)
  end
  return found
end

---@param a dejavm.Side
---@param b dejavm.Side
---@return boolean
local function have_equal_checkpoints(a, b)
  local hashes = {}
  for _, side in ipairs { a, b } do
    for _, interval in ipairs(side.cursor.history.intervals) do
      local key = ("%d %d %s"):format(interval.time_ns, interval.entry_count, interval.instructions)
      if (hashes[key] or interval.hash) ~= interval.hash then
        return false
      end
      hashes[key] = interval.hash
    end
  end
  return a.last.hash == b.last.hash and a.handle:input() == b.handle:input()
end

---@param a dejavm.Side
---@param b dejavm.Side
---@param found dejavm.Divergence
---@return dejavm.Divergence
local function attribute_to_input(a, b, found)
  local _, are_ours_lines = a.origin.state:input()
  local _, are_theirs_lines = b.origin.state:input()
  for _, field in ipairs(found.fields or {}) do
    if field.name == "stdin.bytes" and are_ours_lines ~= are_theirs_lines then
      found.kind, found.cause = "input", recording.printable(
        ("The first input that differs is standard input, read here: %s had a terminal, where a read ends with its "
        .. "line, and %s did not."):format((are_ours_lines and a or b).name, (are_ours_lines and b or a).name))
      return found
    elseif field.name:match "^stdin%." then
      local ours, theirs, at = a.handle:input(), b.handle:input(), a.handle:streams() + 1
      while at <= #ours and ours:byte(at) == theirs:byte(at) do
        at = at + 1
      end
      local function show(text)
        return at > #text and "its end" or (("%q"):format(text:sub(at, at + 15)):gsub("\n", "n"))
      end
      found.kind, found.cause = "input", recording.printable(
        ("The first input that differs is standard input, read here: after %d bytes comes %s in %s, and %s in %s.")
        :format(at - 1, show(ours), a.name, show(theirs), b.name))
    end
  end
  return found
end

---Makes the same move with both machines. If their states then differ, it finds the instruction that caused that.
---@param a dejavm.Side
---@param b dejavm.Side
---@param move fun(handle: dejavm.core.Machine)
---@return dejavm.Divergence?
local function move_both(a, b, move)
  local start, ours, theirs = recording.position(a.handle), a.handle:snapshot(), b.handle:snapshot()
  move(a.handle)
  move(b.handle)
  local our_end, their_end, found = recording.position(a.handle), recording.position(b.handle), nil
  if compare_positions(our_end, start) ~= 0 and a.handle:hashes() ~= b.handle:hashes() then
    a.handle:restore(ours)
    b.handle:restore(theirs)
    local pair = { a = orders.in_process(a.handle), b = orders.in_process(b.handle), patience_ns = 0, lag = 0 }
    pair.tests_translator = a.engine ~= b.engine
    if start.instructions then
      found = locate.by_count(pair, math.max(our_end.instructions, their_end.instructions) - start.instructions + 1)
    end
    if found then
      found = attribute_to_input(a, b, found)
    else
      found = finding("not located", start, "The runs part after this point and before %s.",
        recording.show_position(recording.label(our_end, a.last)))
    end
  end
  ours:close()
  theirs:close()
  return found
end

---@param handle dejavm.core.Machine
---@param entry dejavm.Entry
local function pass_leak(handle, entry)
  local _, exits, instructions = handle:clock()
  handle:run { exit_limit = exits + 1, instruction_limit = entry.instructions and instructions and instructions + 1 }
end

---Describes an action. Bytes that are not text are shown in hexadecimal, from near the first that the rival lacks.
---@param entry dejavm.Entry
---@param rival? dejavm.Entry
---@return string
local function show_action(entry, rival)
  local bytes, theirs, shown = entry.bytes, rival and rival.bytes or "", tables.merged(entry)
  if bytes and not journal.command_of(entry) and (#bytes > SHOWN_BYTES or (bytes .. theirs):find "[^ -~]") then
    local from = 1
    local function part(text) return text:sub(from, from + SHOWN_BYTES - 1) end
    while from + SHOWN_BYTES <= #bytes and part(bytes) == part(theirs) do
      from = from + SHOWN_BYTES
    end
    local digits = hex.encode(part(bytes))
    shown.bytes, shown.size, shown[("hex at offset %d"):format(from - 1)] = nil, #bytes, digits
  end
  return explain.entry(shown)
end

---Detects that the other side's world stopped before this waypoint. An idle node records no intervals, so the time of
---its last one does not tell. But if this side has executed more instructions with the same inputs, the other node
---would have done so too, had its world not stopped.
---@param waypoint dejavm.Waypoint
---@param other dejavm.Side
---@return dejavm.Divergence?
local function outlasts(waypoint, other)
  if (waypoint.position.instructions or 0) > (other.last.instructions or math.maxinteger) then
    local end_ns = histories.last_activity(other.rec, other.rounds, waypoint.side.rounds[waypoint.position])
    return finding("script", end_ns and { time_ns = end_ns - other.last.offset_ns } or other.last,
      "The runs are the same up to here, where %s stops and %s goes on.", other.name, waypoint.side.name)
  end
end

---@param a dejavm.Side
---@param b dejavm.Side
---@param waypoint dejavm.Waypoint
---@return dejavm.Divergence?
local function visit(a, b, waypoint)
  local side, entry, interval = waypoint.side, waypoint.entry, waypoint.interval
  local found = move_both(a, b, function(handle) recording.move(handle, waypoint.position) end)
  local other = side == a and b or a
  if not found and other.last.node then
    found = outlasts(waypoint, other)
  end
  if found or compare_positions(recording.position(side.handle), waypoint.position) > 0 then
    return found
  elseif entry and entry.kind == "leak" then
    return move_both(a, b, function(handle) pass_leak(handle, entry) end)
  elseif entry and entry.kind == "frame" then
    return finding("input", entry, "The first input that differs is from the network: here %s has a frame of %d bytes, "
      .. "and %s does not. No node differed earlier, so the links, their faults or their seed do.", side.name,
      #entry.bytes, other.name)
  elseif entry then
    found = finding("input", entry, "The first input that differs is an action: here %s has %s, and %s %s.",
      side.name, show_action(entry, waypoint.rival), other.name,
      waypoint.rival and "has " .. show_action(waypoint.rival, entry) or "does not")
    found.is_of_seed = entry.kind == "vary"
    return found
  end
  ---@cast interval -nil
  local mismatch = side.cursor:verify(interval)
  if mismatch then
    return finding("not located", interval, "%s does not replay here, so no instruction is named: %s. It was changed, "
      .. "or its run took something from its host that was not recorded.", side.name, mismatch)
  end
  local is_cut_short = not interval.node and interval == side.last and compare_positions(interval, other.last) < 0
    and not stops.status(recording.ending(side.handle))
  if is_cut_short then
    return finding(side.rec.is_script and "script" or "input", interval,
      "The runs are the same up to here, where %s stops and %s goes on.", side.name, other.name)
  end
end

---@param a dejavm.Side
---@param b dejavm.Side
---@param bound? dejavm.Rank The rank of the earliest difference so far. The comparison stops there.
---@return dejavm.Divergence?
---@return dejavm.Rank?
local function compare_histories(a, b, bound)
  local waypoints = unshared_entries(a, b)
  local found = compare_origins(a, b)
  if found or #waypoints == 0 and have_equal_checkpoints(a, b) then
    local ours, theirs = a.origin, b.origin
    local our_rank, their_rank = histories.rank(a.rounds[ours], ours, ours),
      histories.rank(b.rounds[theirs], theirs, theirs)
    return found, histories.precedes(their_rank, our_rank) and their_rank or our_rank
  end
  for _, side in ipairs { a, b } do
    for _, interval in ipairs(side.cursor.history.intervals) do
      waypoints[#waypoints + 1] = { position = interval, side = side, interval = interval }
    end
  end
  -- A position without a count is the first of its time. The sort is stable, which keeps entries before intervals.
  table.sort(waypoints, function(x, y)
    x, y = x.position, y.position
    return x.time_ns < y.time_ns or x.time_ns == y.time_ns and (x.instructions or -1) < (y.instructions or -1)
  end)
  for _, waypoint in ipairs(waypoints) do
    found = visit(a, b, waypoint)
    local rank = histories.rank(waypoint.side.rounds[waypoint.position], found or waypoint.position, a.last)
    if found or not histories.precedes(rank, bound) then
      return found, rank
    end
  end
end

---@param rec dejavm.Recording
---@param leaf integer
---@param rounds table<dejavm.Interval, integer>
---@param engine? string
---@return dejavm.Side
local function side_of(rec, leaf, rounds, engine)
  local history, entries = recording.history(rec, leaf), {}
  local own_rounds = setmetatable({}, { __index = rounds })
  for _, interval in ipairs(history.intervals) do
    for _, entry in ipairs(journal.unpack(interval.entries)) do
      entries[#entries + 1], own_rounds[entry] = entry, rounds[interval]
    end
  end
  local cursor = Cursor.new(history, { engine = engine, forgets_output = true })
  cursor:follow()
  return {
    rec = rec, name = rec.path, cursor = cursor, handle = cursor.handle, origin = history.intervals[1],
    last = rec.intervals[leaf], entries = entries, rounds = own_rounds, engine = engine,
  }
end

---@param first dejavm.Recording
---@param second dejavm.Recording
---@return dejavm.Divergence?
local function compare_endings(first, second)
  local ours, theirs = #recording.leaves(first), #recording.leaves(second)
  if ours ~= theirs then
    return finding("script", nil, "The script ran %d histories in %s, and %d in %s.", ours, first.path, theirs,
      second.path)
  elseif first.status ~= second.status or recording.printed(first) ~= recording.printed(second) then
    return finding("script", nil, "The machines ran alike, but %s differs.",
      first.status ~= second.status and "the exit status" or "what the script printed")
  elseif first.world and second.world and first.world.state ~= second.world.state then
    return finding("script", nil, "The nodes ran alike, but the worlds end in different states: in their times, "
      .. "their faults, or the frames in flight.")
  end
end

---@param first dejavm.Recording
---@param second dejavm.Recording
---@param engines? string[] The engine for each recording.
---@return dejavm.Divergence?
return function(first, second, engines)
  local rounds, best, bound = histories.rounds(first, second), nil, nil
  local function consider(found, rank, last)
    if found and histories.precedes(rank, bound) then
      best, bound = found, rank
      found.node, found.life = last.node, last.life
      found.time_ns = found.time_ns and found.time_ns + (last.offset_ns or 0)
    end
  end
  local matches, unmatched = histories.match(first, second)
  for _, life in ipairs(unmatched) do
    local origin, other = recording.history(life.rec, life.leaf).intervals[1], life.rec == first and second or first
    consider(finding("input", origin, "The node is turned on here in %s, and not in %s.", life.rec.path, other.path),
      histories.rank(rounds[origin], origin, origin), origin)
  end
  for _, match in ipairs(matches) do
    local origin = recording.history(first, match[1]).intervals[1]
    if histories.precedes({ round = rounds[origin], time_ns = 0 }, bound) then
      local a = side_of(first, match[1], rounds, engines and engines[1])
      local b = side_of(second, match[2], rounds, engines and engines[2])
      local found, rank = compare_histories(a, b, bound)
      consider(found, rank, origin.node and b.last.offset_ns < origin.offset_ns and b.last or origin)
      a.cursor:close()
      b.cursor:close()
    end
  end
  local is_one_run = #matches == 1 and not (first.is_script or second.is_script)
  if best and best.is_of_seed and is_one_run then
    first_output({ recording.history(first, matches[1][1]), recording.history(second, matches[1][2]) }, best)
  end
  return best or compare_endings(first, second)
end
