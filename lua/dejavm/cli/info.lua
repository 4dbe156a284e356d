-- `dejavm info`: describes what a recording or a file of snapshots holds, without running it.
local core = require "dejavm.core"
local inputs = require "dejavm.files.inputs"
local journal = require "dejavm.sim.journal"
local leaks = require "dejavm.image.leaks"
local notes = require "dejavm.files.notes"
local recording = require "dejavm.recording"
local report = require "dejavm.util.report"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

---@param facts table<string, any>
---@param origin dejavm.Interval
---@param bytes table<string, integer> of each file, which is added to
local function add_machine(facts, origin, bytes)
  local handle = origin.state:branch { engine = "interp" }
  local identity = handle:identity()
  facts.machines, facts.input_bytes = facts.machines + 1, facts.input_bytes + #handle:input()
  facts.guest, facts.clock, facts.image = identity.boot and "linux" or "program", identity.clock, identity.image
  facts.cpu = identity.cpu
  facts.leaks = leaks.unpack(identity.leaks)
  facts.kernel = notes.get(handle:notes(), "kernel")[1] or facts.kernel
  local known = handle:answers()
  if known then
    inputs.count_bytes(known, bytes)
  end
  for size, path in (known and "" or handle:notes()):gmatch "\n%d+ (%d+) ([^\n]*)" do
    bytes[path] = tonumber(size)
  end
  handle:close()
end

---@param rec dejavm.Recording
---@return table<string, any>
local function gather(rec)
  local last = rec.intervals[#rec.intervals] or {}
  local facts = {
    command = rec.command, script = rec.is_script or false, engine = rec.engine, seed = rec.seed, status = rec.status,
    reason = rec.reason, instructions = last.instructions, time_ns = last.time_ns, state = last.hash, machines = 0,
    checkpoints = #rec.intervals, keyframes = 0, input_bytes = 0, journal_bytes = 0,
    entries = setmetatable({}, { __jsontype = "object" }),
  }
  facts.nodes = recording.nodes(rec)
  if rec.world or last.node then -- Each node has its own count of instructions, so a world has none.
    facts.instructions, facts.state = nil, rec.world and rec.world.state
    facts.time_ns = rec.world and rec.world.time_ns or last.time_ns + last.offset_ns
  end
  local bytes = {}
  for _, interval in ipairs(rec.intervals) do
    if not interval.parent then
      add_machine(facts, interval, bytes)
    elseif interval.state then
      facts.keyframes = facts.keyframes + 1
    end
    facts.journal_bytes = facts.journal_bytes + #interval.entries
    for _, entry in ipairs(journal.unpack(interval.entries)) do
      facts.entries[entry.kind] = (facts.entries[entry.kind] or 0) + 1
    end
  end
  facts.files = {}
  for path, size in pairs(bytes) do
    table.insert(facts.files, { path = path, bytes = size })
  end
  return facts
end

---@param facts table<string, any>
---@return [string, any][] rows
local function describe(facts)
  local kinds = {}
  for i, kind in ipairs(validate.sorted_keys(facts.entries)) do
    kinds[i] = ("%d %s"):format(facts.entries[kind], kind)
  end
  local rows = {
    { facts.script and "script" or "command", table.concat(facts.command, " ") },
    { "machines", facts.script and facts.machines },
    { "guest", facts.guest and ("%s, on clock %s"):format(facts.guest, facts.clock) },
    { "cpu", facts.cpu }, { "kernel", facts.kernel }, { "image", facts.image },
    { "engine", facts.engine }, { "seed", facts.seed },
    { "open leaks", facts.leaks and facts.leaks[1] and table.concat(facts.leaks, ", ") },
    { "ending", ("%s, with status %d"):format(facts.reason, facts.status) },
    { "instructions", facts.instructions }, { "virtual time", facts.time_ns and units.show_duration(facts.time_ns) },
    { "last state", facts.state }, { "input", ("%d bytes"):format(facts.input_bytes) },
    { "journal", facts.journal_bytes .. " bytes" .. (kinds[1] and "; entries: " .. table.concat(kinds, ", ") or "") },
    { "checkpoints", facts.checkpoints }, { "keyframes", facts.keyframes },
  }
  for i, node in ipairs(facts.nodes) do
    table.insert(rows, 2 + i, { i == 1 and "nodes" or "", ("%s, with %d %s%s"):format(node.name, node.lives,
      node.lives == 1 and "life" or "lives",
      node.histories > node.lives and (" in %d histories"):format(node.histories) or "") })
  end
  for i, file in ipairs(facts.files) do
    rows[#rows + 1] = { i == 1 and "files read" or "", ("%s (%d bytes)"):format(file.path:gsub("\n", "?"), file.bytes) }
  end
  return rows
end

---@param path string
---@return table<string, any> facts for the report
---@return [string, any][] rows of the text
local function describe_recording(path)
  local facts = gather(recording.open(path))
  local rows = describe(facts)
  for _, key in ipairs { "guest", "clock", "cpu", "kernel", "image", "leaks", "instructions", "time_ns", "state" } do
    facts[key] = report.or_null(facts[key])
  end
  return facts, rows
end

---@param request dejavm.Request
---@return integer status
return function(request)
  local write_report, path = report.open(request.report), request.files[1]
  local facts, rows = (core.holds_snapshots(path) and require "dejavm.cli.snapshot_info" or describe_recording)(path)
  local file <close> = assert(io.open(path, "rb"))
  facts.format_version, facts.machine_version = string.unpack("<I4I4", file:read(16) or ("\0"):rep(16), 9)
  facts.bytes = file:seek "end"
  table.insert(rows, 1, { "file", ("%d bytes, format version %d, machine version %d"):format(facts.bytes,
    facts.format_version, facts.machine_version) })
  for _, row in ipairs(rows) do
    if row[2] then
      io.write(("%-14s%s\n"):format(row[1], recording.printable(tostring(row[2]))))
    end
  end
  write_report(facts)
  return 0
end
