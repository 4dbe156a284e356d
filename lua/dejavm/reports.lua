-- Reads what a guest's SDK sends: the fields of guest/dejavm.h, or the JSON of the Antithesis SDKs.
local json = require "dejavm.guest_json"

local reports = {}

---Equal messages give the same table, which must not be changed.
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

local FIELDS, JSON = 4, 5 -- DEJAVM_REPORT and DEJAVM_REPORT_JSON
local MOST_REMEMBERED_BYTES, MOST_WARNINGS, MOST_SHOWN_BYTES = 4 << 20, 10, 200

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

---@param body any
---@return dejavm.Report
local function read_assertion(body)
  body = type(body) == "table" and body or {}
  local kind, name, condition = body.assert_type, if_filled(body.message) or if_filled(body.id), body.condition
  if kind == "reachability" and type(body.must_hit) == "boolean" then -- being there is all that counts
    kind, condition = body.must_hit and "reachable" or "unreachable", body.must_hit
  elseif kind ~= "always" and kind ~= "sometimes" then
    error("an assertion's assert_type is always, sometimes, or reachability with must_hit", 0)
  end
  if not name or type(body.hit) ~= "boolean" or body.hit and type(condition) ~= "boolean" then
    error("an assertion needs a message, and true or false for hit and condition", 0)
  end
  local place = type(body.location) == "table" and body.location or {}
  return completed {
    kind = kind, name = name, outcome = body.hit and tostring(condition) or "declared",
    must_reach = body.must_hit == true, details = body.details, file = place.file, line = place.begin_line,
  }
end

---@param bytes string
---@return dejavm.Report[]
local function read_json(bytes)
  local read = {}
  if not bytes:find "%S" then
    return read
  end
  for name, body in pairs(json.decode_object(bytes) or error("it is not a JSON object", 0)) do
    if name == "antithesis_assert" then
      read[#read + 1] = read_assertion(body)
    elseif name == "antithesis_setup" then
      if type(body) ~= "table" or body.status ~= "complete" then
        error("the status of antithesis_setup is not 'complete'", 0)
      end
      read[#read + 1] = completed { kind = "setup", name = "setup-complete", details = body.details }
    elseif name ~= "antithesis_sdk" and name ~= "antithesis_guidance" then
      read[#read + 1] = completed { kind = "event", name = name, details = body }
    end
  end
  return read
end

local warned, warning_count = {}, 0

---@param problem string
---@param bytes string
local function warn(problem, bytes)
  local text = ("dejavm: warning: ignored a message from the guest's SDK: %s: %s\n"):format(problem,
    reports.one_line(bytes))
  if not warned[text] and warning_count < MOST_WARNINGS then
    warned[text], warning_count = true, warning_count + 1
    io.stdout:flush()
    io.stderr:write(text)
  end
end

-- Branches send much the same messages, and share those of their past.
local remembered, remembered_bytes = { [FIELDS] = {}, [JSON] = {} }, 0

---@param format integer
---@param bytes string
---@return dejavm.Report[] reports none, and a warning, if it is malformed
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
    warn(tostring(read), bytes)
    read = {}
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
  local has_details = details ~= nil and (type(details) ~= "table" or next(details) ~= nil)
  return table.concat {
    report.kind == "setup" and "setup complete" or ("%s '%s'"):format(report.kind, name),
    report.outcome and " " .. (VERDICTS[report.kind][report.outcome] or "declared") or "",
    report.outcome and report.line and (" (%s:%d)"):format(reports.one_line(report.file), report.line) or "",
    has_details and ": " .. reports.one_line(type(details) == "string" and details or json.encode(details)) or "",
  }
end

return reports
