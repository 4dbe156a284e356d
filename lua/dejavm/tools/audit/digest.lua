-- `dejavm digest` computes, from the verifier's own files, the image digest that a trace of this command must have. It
-- runs the start of the command with no input, to learn which files that reads.
local claims = require "dejavm.tools.audit.claims"
local core = require "dejavm.core"
local dejavm = require "dejavm"
local files = require "dejavm.tools.audit.files"
local node = require "dejavm.api.node"
local recipe = require "dejavm.sim.recipe"
local recording = require "dejavm.recording"
local settings = require "dejavm.util.settings"
local subject = require "dejavm.launch.subject"
local trace = require "dejavm.tools.audit.trace"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

local DIFFERENT, TROUBLE = 1, 2

---@param path string of a trace
---@param digest string
---@param known dejavm.core.Answers
---@return string? complaint
local function compare(path, digest, known)
  local trusted = trace.read(path)
  for _, run in ipairs(trusted.runs) do
    local other = files.find_other(known, (trusted.files or {})[run.inputs.files] or {})
    if run.image ~= digest then
      return ("%s has the image %s"):format(path, run.image)
    elseif other then
      return ("%s has another %s than the one here"):format(path, recording.printable(other))
    end
  end
end

---@param request dejavm.Request
---@return integer status
return function(request)
  if not request.program then
    validate.fail "digest needs a program, as in: dejavm digest -- PROGRAM [args]"
  elseif request.report then
    validate.fail "digest prints its result, and takes no --report"
  end
  subject.configure(request)
  core.set_timeout(request.timeout, function()
    io.stderr:write(("dejavm: timed out after %s (--timeout)\n"):format(units.show_duration(request.timeout)))
    os.exit(TROUBLE)
  end)
  -- This is the clock that --engine implies, although the machine runs on the software CPU.
  local clock = not recipe.is_linux { program = request.program } and recipe.clock {} or nil
  settings.forgetful = true
  local vm = dejavm.machine { program = request.program, args = request.args, engine = "soft", clock = clock }
  local origin = node.handle_of(vm):snapshot()
  vm:run { at = files.EARLY_NS, instructions = files.EARLY_NS }
  local digest, status = claims.image(origin), 0
  print(digest)
  for _, path in ipairs(request.trace) do
    local complaint = compare(path, digest, assert(origin:answers()))
    io.stderr:write(complaint and ("dejavm: %s\n"):format(complaint) or "")
    status = complaint and DIFFERENT or status
  end
  return status
end
