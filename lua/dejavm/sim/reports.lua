-- Reads what a guest's SDK sends: the fields of guest/dejavm.h, or the JSON of the Antithesis SDKs.
local json = require "dejavm.sim.guest_json"

local reports = {}

-- Where each report came from: its format, its place among those that were sent together, and their bytes.
local sources = setmetatable({}, { __mode = "k" }) ---@type table<dejavm.Report, [integer, integer, string]>

---A report is one assertion or event that a guest has sent. Equal messages give the same table, so it must not be
---changed.
---@class dejavm.Report
---@field kind "always"|"sometimes"|"reachable"|"unreachable"|"event"|"setup"
---@field name string
---@field outcome? "declared"|"true"|"false" of a property
---@field key? string the same for all reports of a property
---@field must_reach? boolean an `always` that does not hold until it is reached
---@field is_failure boolean
---@field details? any
---@field file? string
---@field line? integer

local FIELDS, JSON = 4, 5 -- These are DEJAVM_REPORT and DEJAVM_REPORT_JSON.
local MOST_REMEMBERED_BYTES, MOST_SHOWN_BYTES = 4 << 20, 200
local MOST_MESSAGE_BYTES = 1 << 20 -- The guest cuts a message at this size, which is MAX_REPORT_BYTES.

local IS_INVARIANT = { always = true, unreachable = true, sometimes = false, reachable = false }
local OUTCOMES = { declared = true, ["true"] = true, ["false"] = true }

---@param text string
---@return string line short, and safe on a terminal
function reports.one_line(text)
  if #text > MOST_SHOWN_BYTES then
    text = text:sub(1, MOST_SHOWN_BYTES):gsub("[\xc0-\xff][\x80-\xbf]*$", "") .. "..."
  end
  return (text:gsub("%c", " "))
end

---@param text any
---@return string?
local function if_filled(text)
  return type(text) == "string" and text ~= "" and text or nil
end

---@param report table
---@return dejavm.Report
local function completed(report)
  report.key = report.outcome and report.name .. "\0" .. report.kind
  report.is_failure = report.outcome == "false" and IS_INVARIANT[report.kind]
  report.file = if_filled(report.file)
  report.line = report.file and math.type(report.line) == "integer" and report.line > 0 and report.line or nil
  return report
end

---@param bytes string
---@return dejavm.Report[]
local function read_fields(bytes)
  local kind, outcome, name, file, line, details = bytes:match("^" .. ("([^\0]*)\0"):rep(5) .. "(.*)$")
  local is_event = kind == "event" or kind == "setup"
  if not is_event and not (IS_INVARIANT[kind] ~= nil and OUTCOMES[outcome]) then
    error("it is not one of dejavm.h", 0)
  end
  return {
    completed {
      kind = kind, outcome = not is_event and outcome or nil, name = name, file = file, line = tonumber(line),
      details = if_filled(details),
    },
  }
end

-- Python's SDK sends a condition as it was given, and these are the values that Python takes for false.
local IS_FALSE = { ["false"] = true, null = true, ['""'] = true, ["[]"] = true, ["{}"] = true }

---@param body table
---@param key string
---@return boolean? truth none if the member is missing
local function truth(body, key)
  local text = json.member(body, key)
  return text and not IS_FALSE[text] and body[key] ~= 0
end

---@param body table
---@param key string
---@return string?
local function name_in(body, key)
  local value = body[key]
  return if_filled(type(value) == "string" and value or value ~= nil and json.member(body, key))
end

---@param body any
---@return dejavm.Report
local function read_assertion(body)
  body = type(body) == "table" and body or {}
  local kind, is_hit, must_hit = body.assert_type, truth(body, "hit"), truth(body, "must_hit")
  local condition = truth(body, "condition")
  if kind == "reachability" and must_hit ~= nil then -- Only reaching it counts, and not its condition.
    kind, condition = must_hit and "reachable" or "unreachable", must_hit
  elseif kind ~= "always" and kind ~= "sometimes" then
    error("an assertion's assert_type is always, sometimes, or reachability with must_hit", 0)
  end
  if is_hit == nil or is_hit and condition == nil then
    error("an assertion needs hit and condition", 0)
  end
  local place = type(body.location) == "table" and body.location or {}
  return completed {
    kind = kind, name = name_in(body, "message") or name_in(body, "id") or "",
    outcome = is_hit and tostring(condition) or "declared",
    must_reach = must_hit == true, details = body.details, file = place.file, line = place.begin_line,
  }
end

---@param bytes string
---@return dejavm.Report[]
local function read_json(bytes)
  local read = {}
  for _, object in ipairs(json.decode_objects(bytes) or error("it is not a JSON object", 0)) do
    for _, name in ipairs(json.keys(object)) do
      local body = object[name]
      if name == "antithesis_assert" then
        read[#read + 1] = read_assertion(body)
      elseif name == "antithesis_setup" and type(body) == "table" and body.status == "complete" then
        read[#read + 1] = completed { kind = "setup", name = "setup-complete", details = body.details }
      elseif name ~= "antithesis_sdk" and name ~= "antithesis_guidance" then
        read[#read + 1] = completed { kind = "event", name = name, details = body }
      end
    end
  end
  return read
end

---A message that cannot be read may have told of a failure, so it counts as one.
---@param problem string
---@param bytes string
---@return dejavm.Report
local function unreadable(problem, bytes)
  return completed {
    kind = "unreachable", name = "unreadable message from the SDK", outcome = "false",
    details = ("%s: %s"):format(#bytes >= MOST_MESSAGE_BYTES and "it is longer than 1 MiB" or problem,
      reports.one_line(bytes)),
  }
end

-- Decoded messages are cached, because branches send mostly the same messages and share those of their past.
local remembered, remembered_bytes = { [FIELDS] = {}, [JSON] = {} }, 0

---@param format integer
---@param bytes string
---@return dejavm.Report[] reports a failure if it is malformed
function reports.read(format, bytes)
  format = format == JSON and JSON or FIELDS
  local known = remembered[format][bytes]
  if known then
    return known
  elseif remembered_bytes > MOST_REMEMBERED_BYTES then
    remembered, remembered_bytes = { [FIELDS] = {}, [JSON] = {} }, 0
  end
  local is_read, read = pcall(format == JSON and read_json or read_fields, bytes)
  if not is_read then
    read = { unreadable(tostring(read), bytes) }
  end
  for index, report in ipairs(read) do
    sources[report] = { format, index, bytes }
  end
  remembered[format][bytes], remembered_bytes = read, remembered_bytes + #bytes
  return read
end

local VERDICTS = {
  always = { ["true"] = "passed", ["false"] = "failed" }, sometimes = { ["true"] = "met", ["false"] = "not met" },
  reachable = { ["true"] = "reached", ["false"] = "not met" }, unreachable = { ["false"] = "reached" },
}

---@param report dejavm.Report
---@return string line as "always 'sum is kept' failed (bank.c:12): sum 99"
function reports.show(report)
  local name, details = reports.one_line(report.name), report.details
  local has_details = details ~= nil and (type(details) ~= "table" or json.keys(details)[1] ~= nil)
  return table.concat {
    report.kind == "setup" and "setup complete" or ("%s '%s'"):format(report.kind, name),
    report.outcome and " " .. (VERDICTS[report.kind][report.outcome] or "declared") or "",
    report.outcome and report.line and (" (%s:%d)"):format(reports.one_line(report.file), report.line) or "",
    has_details and ": " .. reports.one_line(type(details) == "string" and details or json.encode(details)) or "",
  }
end

---A report is stored as the guest sent it, because a Lua table cannot hold all of its details exactly.
---@param value table
---@return string? stored unless the table is no report
function reports.store(value)
  return sources[value] and string.pack("<i8i8s8", table.unpack(sources[value]))
end

---@param stored string
---@return dejavm.Report
function reports.restore(stored)
  local format, index, bytes = string.unpack("<i8i8s8", stored)
  return reports.read(format, bytes)[index]
end

return reports
