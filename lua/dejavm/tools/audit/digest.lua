-- `dejavm digest` computes, from the verifier's own files, the image digest that a trace of this command must have.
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
  local clock
  if not recipe.is_linux { program = request.program } then
    clock = recipe.clock {} -- This is the clock that --engine implies, although the machine is made on the interpreter.
  end
  local made = recipe.make { program = request.program, args = request.args, engine = "interp", clock = clock }
  print(claims.image(core.machine(made):snapshot()))
  return 0
end
