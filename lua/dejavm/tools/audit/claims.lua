-- A recording's claims are what it says was run: the image, the inputs and the length. `record --trace` writes them
-- into the trace. An audit begins by reading them from the recording again, and comparing them with the trace.
local core = require "dejavm.core"
local files = require "dejavm.tools.audit.files"
local hex = require "dejavm.util.hex"
local journal = require "dejavm.sim.journal"
local recording = require "dejavm.recording"
local report = require "dejavm.util.report"

local claims = {}

---@alias dejavm.audit.Text string|{ hex: string }

---JSON can hold only UTF-8, so other bytes are written in hexadecimal.
---@param bytes string
---@return dejavm.audit.Text
function claims.text(bytes)
  return utf8.len(bytes) and bytes or { hex = hex.encode(bytes) }
end

---@param text dejavm.audit.Text
---@return string
function claims.bytes(text)
  return type(text) == "string" and text or hex.decode(text.hex)
end

---@param value any
---@param key? any
---@return any
local function readable(value, key)
  if type(value) == "table" then
    local copy = {}
    for inner_key, inner in pairs(value) do
      copy[inner_key] = readable(inner, inner_key)
    end
    return copy
  elseif type(value) == "string" then
    return claims.text(value)
  elseif key == "address" or key == "value" then
    return report.hex(value)
  end
  return value
end

---The digest of the image. It covers the origin's counts, because the positions in the journal start from them. It
---also covers the files that the run read early.
---@param origin dejavm.core.Snapshot
---@return string
function claims.image(origin)
  local entry_count, instructions = origin:progress()
  local own = files.of(origin)
  return core.digest(("image %s %d %d%s"):format(origin:digest(), entry_count, instructions or -1,
    own and " " .. own.early or ""))
end

---A run is one whole history of the recording, with its inputs.
---@class dejavm.audit.Run
---@field history dejavm.History
---@field intervals dejavm.Interval[]
---@field entries dejavm.Entry[]
---@field packed string The same entries, as they are stored.
---@field stdin string
---@field is_by_lines boolean
---@field forks table<dejavm.Interval, true> The intervals of the recording that more than one other continues.

---@param rec dejavm.Recording
---@return dejavm.audit.Run[]
function claims.runs(rec)
  local runs, is_parent, forks = {}, {}, {}
  for _, interval in ipairs(rec.intervals) do
    if interval.parent then
      forks[rec.intervals[interval.parent]] = is_parent[interval.parent]
      is_parent[interval.parent] = true
    end
  end
  for i, leaf in ipairs(recording.leaves(rec)) do
    local history = recording.history(rec, leaf)
    local packed, stdin, is_by_lines = history:entries(), history.intervals[1].state:input()
    runs[i] = {
      history = history, intervals = history.intervals, packed = packed, entries = journal.unpack(packed),
      stdin = stdin, is_by_lines = is_by_lines, forks = forks,
    }
  end
  return runs
end

---The values from open leaks are too many for a person to read, so they appear only in the journal's digest.
---@param run dejavm.audit.Run
---@return table claim Everything that a trace says of a run, except its outputs.
function claims.of_run(run)
  local actions, last = {}, run.intervals[#run.intervals]
  for _, entry in ipairs(run.entries) do
    if entry.kind ~= "leak" then
      actions[#actions + 1] = readable(entry)
    end
  end
  return {
    image = claims.image(run.intervals[1].state),
    inputs = {
      stdin = claims.text(run.stdin), by_lines = run.is_by_lines, actions = actions,
      leaked_values = #run.entries - #actions, journal = core.digest(run.packed),
      files = (files.of(run.intervals[1].state) or {}).late,
    },
    length = { time_ns = last.time_ns, exits = last.exits, instructions = last.instructions },
  }
end

---The labels are the facts that `info` and `replay` show, but that no re-execution can confirm.
---@param rec dejavm.Recording
---@return table
function claims.labels(rec)
  local lives = {}
  for _, interval in ipairs(rec.intervals) do
    if interval.node and not interval.parent then
      lives[#lives + 1] = recording.label({}, interval)
    end
  end
  return readable {
    command = rec.command, seed = rec.seed, status = rec.status, reason = rec.reason,
    script_printed = recording.printed(rec), lives = lives[1] and lives, world = rec.world,
  }
end

---@param value any
---@return boolean
local function has_parts(value)
  return type(value) == "table" and not value.hex
end

---@param a any
---@param b any
---@param path string
---@return string? path The path to the first value that differs, such as "inputs.stdin".
function claims.difference(a, b, path)
  if not (has_parts(a) and has_parts(b)) then
    local are_equal = a == b or type(a) == "table" and type(b) == "table" and a.hex == b.hex
    return not are_equal and path or nil
  end
  for _, side in ipairs { a, b } do
    for key in pairs(side) do
      local format = type(key) == "string" and "%s.%s" or "%s[%s]"
      local found = (side == a or a[key] == nil) and claims.difference(a[key], b[key], format:format(path, key))
      if found then
        return found
      end
    end
  end
end

return claims
