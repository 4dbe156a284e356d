-- Catches command lines that are well formed, but cannot be what was meant.
local core = require "dejavm.core"
local host = require "dejavm.util.host"
local options = require "dejavm.cli.options"
local validate = require "dejavm.util.validate"

---Warns of a DejaVM option that stands after the script's name, and so goes to the script. Without the warning, `check
---SCRIPT --leak tsc` would just say "identical". If the script's source mentions the option, we assume that it was
---meant for the script.
---@param command string
---@param request dejavm.Request
local function warn_of_late_options(command, request)
  for _, word in ipairs(request.args) do
    for _, option in ipairs(options.all) do
      local flag = "--" .. option.name
      local text = word:match "^[^=]*" == flag and options.commands_of(option)[command] and host.read(request.script)
      if text and not text:find(flag, 1, true) then
        io.stderr:write(("dejavm: warning: %s goes to the script; DejaVM's options stand before it\n"):format(flag))
      end
    end
  end
end

---@param command string
---@param request dejavm.Request
return function(command, request)
  local program, script = request.program or "", request.script or ""
  if program:match "%.lua$" and host.kind(program) and not core.is_executable(program) then
    validate.fail("%s is a script, so leave out the -- before it", program)
  elseif script:match "%.c$" or program:match "%.c$" and not core.is_executable(program) then
    validate.fail("%s is C source; compile it first, as with cc -static, and put -- before the program",
      script .. program)
  elseif (script:match "^\u{2013}" or script:match "^\u{2014}") and not host.kind(script) then
    validate.fail("%s starts with a typographic dash; an option starts with two hyphens", script)
  elseif request.script then
    warn_of_late_options(command, request)
  end
end
