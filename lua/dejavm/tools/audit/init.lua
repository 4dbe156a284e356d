-- `dejavm audit` decides whether recorded runs really gave the outputs that their traces state. The trace is trusted,
-- and the recording is not. docs/audit.md has the reasoning.
local Case = require "dejavm.tools.audit.case"
local core = require "dejavm.core"
local execute_batch = require "dejavm.tools.audit.batch"
local frozen = require "dejavm.files.frozen"
local report = require "dejavm.util.report"
local trace = require "dejavm.tools.audit.trace"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"
local verdict = require "dejavm.checker.verdict"

local REJECTED, TROUBLE = 1, 2

---@param request dejavm.Request
local function check_request(request)
  if #request.trace ~= #request.files then
    validate.fail("audit needs one --trace for each recording, in the same order, and got %d for %d", #request.trace,
      #request.files)
  elseif request.engine == "kvm" then
    validate.fail "an audit cannot run on the kvm engine, where a guest can take values from the host unseen"
  end
  for _, path in ipairs(request.files) do
    if not core.real_path(path) then
      validate.fail("there is no recording %s", path)
    end
  end
end

---@param cases dejavm.audit.Case[]
---@param executed integer
---@return table summary The content of the report.
local function summarise(cases, executed)
  local summary = { accepted = true, recordings = {}, segments = 0, executed = executed }
  for i, case in ipairs(cases) do
    summary.accepted, summary.segments = summary.accepted and case.verdict == "accepted", summary.segments + #case.steps
    summary.recordings[i] = { file = case.path, verdict = case.verdict, reason = report.or_null(case.reason) }
  end
  return summary
end

---@param request dejavm.Request
---@return integer status
return function(request)
  check_request(request)
  local write_report, traces, cases = report.open(request.report), {}, {}
  core.set_timeout(request.timeout, function()
    io.stderr:write(("dejavm: timed out after %s (--timeout), with no verdict\n"):format(
      units.show_duration(request.timeout)))
    os.exit(TROUBLE)
  end)
  if request.image then
    frozen.open(request.image)
  end
  for i, path in ipairs(request.trace) do
    traces[i] = trace.read(path)
  end
  for i, path in ipairs(request.files) do
    cases[i] = Case.open(path, traces[i])
  end
  local executed = execute_batch(cases, request.engine == "interp" and "interp" or "soft", request.jobs)
  core.set_timeout(nil)
  local summary, counts = summarise(cases, executed), { accepted = 0, rejected = 0, trouble = 0 }
  for _, case in ipairs(cases) do
    counts[case.verdict] = counts[case.verdict] + 1
    local remark = case.reason or case.is_script and "its machines' outputs; the script itself is not checked"
    print(("%s: %s%s"):format(case.path, case.verdict, remark and ": " .. remark or ""))
    if case.verdict == "accepted" and not case.is_script then
      local outputs = case.trace.runs[1].outputs
      io.write(verdict.ending("Its run", { status = outputs.status, errors = outputs.stderr }))
      if not request.image and ((case.trace.files or {})[case.trace.runs[1].inputs.files] or {})[1] then
        print "It used files that the image's digest does not cover; `dejavm digest --trace` compares them with yours."
      end
    end
  end
  if #cases > 1 then
    print(("%d of %d accepted; executed %d of %d segments"):format(counts.accepted, #cases, executed, summary.segments))
  end
  write_report(summary)
  if counts.rejected > 0 then
    return REJECTED
  end
  return counts.trouble > 0 and TROUBLE or 0
end
