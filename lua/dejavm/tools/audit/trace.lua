-- Writes and reads traces. A trace is a JSON file that states the inputs and outputs of a run, and it is all that a
-- verifier trusts. docs/audit.md describes the format.
local claims = require "dejavm.tools.audit.claims"
local core = require "dejavm.core"
local Executor = require "dejavm.tools.audit.executor"
local files = require "dejavm.util.files"
local guest_files = require "dejavm.tools.audit.files"
local json = require "dkjson"
local recording = require "dejavm.recording"
local segments = require "dejavm.tools.audit.segments"
local validate = require "dejavm.util.validate"

local trace = {}

local FORMAT, VERSION = "dejavm-trace", 2

local ORDER = {
  "format", "version", "runs", "labels", "path", "image", "inputs", "outputs", "length", "stdin", "by_lines", "actions",
  "leaked_values", "journal", "stdout", "stderr", "command", "seed", "ending", "reason", "status", "script_printed",
  "kind", "time_ns", "exits", "instructions",
}

---Gets a run's outputs by executing it again. That is needed for a script, whose machines are gone by now.
---@param run dejavm.audit.Run
---@param executor dejavm.audit.Executor
---@param expects_deadlock boolean
---@return dejavm.audit.Outputs
local function find_outputs(run, executor, expects_deadlock)
  local stdout, stderr, outputs = {}, {}, nil
  for i, segment in ipairs(segments.cut(run, expects_deadlock)) do
    local outcome = executor:execute(segment)
    local reason = segments.refuse_end(segment, outcome)
    if reason then
      validate.fail("cannot make a trace, as the recording does not replay: %s", reason)
    end
    outputs, stdout[i], stderr[i] = outcome.outputs, outcome.outputs.stdout, outcome.outputs.stderr
  end
  outputs.stdout, outputs.stderr = table.concat(stdout), table.concat(stderr)
  return assert(outputs)
end

---@param rec dejavm.Recording
---@param path string
---@param machine? dejavm.core.Machine The machine that ran last, which has kept its output.
function trace.write(rec, path, machine)
  local runs, executor, lists = {}, Executor.new "soft", setmetatable({}, { __jsontype = "object" })
  for i, run in ipairs(claims.runs(rec)) do
    local last = run.intervals[#run.intervals]
    local ends_program = not rec.is_script and last == rec.intervals[#rec.intervals]
    local expects_deadlock = ends_program and rec.reason == "deadlock"
    local is_at_end = machine and ends_program and not machine:abandoned_at() and not recording.mismatch(machine, last)
    local outputs
    if machine and is_at_end then
      outputs = Executor.outputs(machine, { stdout = 0, stderr = 0 }, expects_deadlock)
    else
      outputs = find_outputs(run, executor, expects_deadlock)
    end
    runs[i] = claims.of_run(run)
    local own = assert(guest_files.of(run.intervals[1].state))
    lists[own.late] = own.list
    runs[i].outputs = {
      stdout = claims.text(outputs.stdout), stderr = claims.text(outputs.stderr), ending = outputs.ending,
      status = outputs.status or json.null,
    }
    runs[i].length.instructions = runs[i].length.instructions or json.null
  end
  local content = { format = FORMAT, version = VERSION, runs = runs, files = lists, labels = claims.labels(rec) }
  core.replace_file(path, json.encode(content, { indent = true, keyorder = ORDER }) .. "\n")
end

---@type dejavm.Checker
local function check_bytes(value, name)
  local hex = type(value) == "table" and value.hex
  if type(value) ~= "string" and (type(hex) ~= "string" or hex:find "%X" or #hex % 2 == 1) then
    validate.fail("%s must be a string, or {\"hex\": digits}", name)
  end
  return claims.bytes(value)
end

---@type dejavm.Checker
local function check_text(value, name)
  return claims.text(check_bytes(value, name))
end

---@type dejavm.Checker
local function check_digest(value, name)
  if #validate.bytes(value, name) ~= 64 or value:find "%X" then
    validate.fail("%s must be 64 hexadecimal digits", name)
  end
  return value:lower()
end

---@param checkers table<string, dejavm.Checker>
---@param nullable? string The one key that may be null.
---@return dejavm.Checker
local function object(checkers, nullable)
  return function(value, name)
    local checked = {}
    for key in pairs(validate.table(value, name)) do
      if not checkers[key] then
        validate.unknown(("key in %s:"):format(name), key, validate.sorted_keys(checkers))
      end
    end
    for key, check in pairs(checkers) do
      if value[key] ~= nil then
        checked[key] = check(value[key], ("%s.%s"):format(name, key))
      elseif key ~= nullable then
        validate.fail("%s has no \"%s\"", name, key)
      end
    end
    return checked
  end
end

local count = validate.integer(0)

local check_list = validate.list(object {
  path = check_text, kind = validate.one_of("kind", { "status", "listing", "piece", "rank" }), number = validate.text,
  hash = check_digest,
})

---Checks the lists of files, each of which is kept under its own digest.
---@type dejavm.Checker
local function check_lists(value, name)
  local lists = {}
  for digest, list in pairs(validate.table(value, name)) do
    lists[digest] = check_list(list, ("%s.%s"):format(name, digest))
    if guest_files.digest(lists[digest]) ~= digest then
      validate.fail("%s.%s is not the list with that digest", name, digest)
    end
  end
  return lists
end

local check_trace = object({
  format = validate.bytes, version = count, labels = validate.table, files = check_lists,
  runs = validate.list(object {
    image = check_digest,
    inputs = object({
      stdin = check_text, by_lines = validate.boolean, actions = validate.list(validate.table), leaked_values = count,
      journal = check_digest, files = check_digest,
    }, "files"),
    outputs = object({
      stdout = check_bytes, stderr = check_bytes, status = validate.integer(),
      ending = validate.one_of("ending", { "exit", "crash", "deadlock", "unfinished" }),
    }, "status"),
    length = object({ time_ns = count, exits = count, instructions = count }, "instructions"),
  }),
}, "files")

---@class dejavm.audit.Trace
---@field runs { image: string, inputs: table, outputs: dejavm.audit.Outputs, length: table }[]
---@field labels table
---@field files? table<string, dejavm.audit.File[]> by their digests; version 1 has none

---@param text string
---@return dejavm.audit.Trace
local function parse(text)
  local content, after, problem = json.decode(text)
  if problem or text:find("%S", after) then
    validate.fail("it is not JSON (%s)", recording.printable(problem or "there is more after the value"))
  elseif type(content) ~= "table" or content.format ~= FORMAT then
    validate.fail "it is not a trace; `dejavm record --trace` writes one"
  elseif content.version ~= VERSION and content.version ~= 1 then
    validate.fail("it has version %s, and this DejaVM reads up to %d", validate.show(content.version), VERSION)
  end
  local checked = check_trace(content, "trace")
  for number, run in ipairs(checked.runs) do
    if run.inputs.files and not (checked.files or {})[run.inputs.files] then
      validate.fail("trace.files lacks the list of run %d", number)
    end
  end
  return checked
end

---@param path string
---@return dejavm.audit.Trace
function trace.read(path)
  local is_parsed, result = pcall(parse, files.read(path, "the trace"))
  return is_parsed and result or validate.fail("cannot use the trace %s: %s", path, result)
end

return trace
