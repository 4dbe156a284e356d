-- `dejavm digest`: the image's digest that a trace of this command must have, from the verifier's own files.
local claims = require "dejavm.tools.audit.claims"
local core = require "dejavm.core"
local recipe = require "dejavm.sim.recipe"
local subject = require "dejavm.launch.subject"
local validate = require "dejavm.util.validate"

---@param request dejavm.Request
---@return integer status
return function(request)
  if not request.program then
    validate.fail "digest needs a program, as in: dejavm digest -- PROGRAM [args]"
  elseif request.report or request.timeout then
    validate.fail "digest runs nothing, so it takes neither --report nor --timeout"
  end
  subject.configure(request)
  local clock = not recipe.is_linux { program = request.program } and recipe.clock {} or nil -- that of --engine
  local made = recipe.make { program = request.program, args = request.args, engine = "interp", clock = clock }
  print(claims.image(core.machine(made):snapshot()))
  return 0
end
