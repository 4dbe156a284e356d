-- `dejavm diff`: says where two recordings first differ. checker/diff.lua does the comparison.
local compare = require "dejavm.checker.diff"
local core = require "dejavm.core"
local recording = require "dejavm.recording"
local report = require "dejavm.util.report"
local verdict = require "dejavm.checker.verdict"

local TROUBLE = 2

---@param request dejavm.Request
---@return integer status
return function(request)
  local write_report, a, b = report.open(request.report), table.unpack(request.files)
  core.set_timeout(request.timeout, function()
    io.stderr:write "dejavm: timed out (--timeout) before the comparison was done\n"
    os.exit(TROUBLE)
  end)
  local first = recording.open(a)
  local found = compare(first, recording.open(b))
  if found then
    io.write(verdict.divergence(found, ("%s and %s"):format(a, b), a, b))
  else
    io.write(("identical: %s and %s have the same inputs, and the same states at their checkpoints.\n"):format(a, b),
      verdict.ending("Both runs", first))
  end
  write_report(verdict.report { runs = 2, divergence = found })
  return found and 1 or 0
end
