-- The command line: finds the command, and turns whatever goes wrong into a message and a status.
require "dejavm.util.reproducible"
local commands = require "dejavm.cli.commands"
local core = require "dejavm.core"
local options = require "dejavm.cli.options"
local overwriting = require "dejavm.util.overwriting"
local validate = require "dejavm.util.validate"

---@param arguments string[]
---@return integer status
local function dispatch(arguments)
  local name = arguments[1]
  if name == "--replica" then
    local request = options.parse("check", arguments)
    overwriting.start(commands.by_name.check, request)
    return require "dejavm.checker.replica"(request)
  elseif name == "--version" or name == "version" then
    print("dejavm " .. require("dejavm").version)
    return 0
  elseif name == nil or name == "--help" or name == "-h" or name == "help" then
    (name and io.stdout or io.stderr):write(options.help())
    return name and 0 or commands.OWN_ERROR
  elseif name:find "[./]" then
    validate.fail("a command comes first, as in: dejavm run %s%s", name:match "%.lua$" and "" or "-- ", name)
  elseif not commands.by_name[name] then
    validate.unknown("command", name, validate.sorted_keys(commands.by_name))
  end
  local request = options.parse(name, arguments)
  if request.help then
    io.write(options.help())
    return 0
  end
  overwriting.start(commands.by_name[name], request)
  require "dejavm.cli.usage_hints"(name, request)
  return require "dejavm.cli.restart"(require(commands.by_name[name].module), request)
end

---@param arguments string[]
---@return integer status
return function(arguments)
  local command = commands.by_name[arguments[1]]
  local trouble = command and command.trouble or commands.OWN_ERROR
  core.set_trouble_status(trouble)
  io.stdout:setvbuf "line"
  local done, result = pcall(dispatch, arguments)
  core.set_timeout(nil)
  if done then
    return result
  end
  io.stdout:flush()
  io.stderr:write("dejavm: ", tostring(result), "\n")
  return trouble
end
