-- Turns the options of dejavm.machine into a recipe, which is the table from which the VMM makes a machine.
local core = require "dejavm.core"
local disks = require "dejavm.sim.disks"
local host = require "dejavm.util.host"
local journal = require "dejavm.sim.journal"
local leaks = require "dejavm.image.leaks"
local overwriting = require "dejavm.util.overwriting"
local settings = require "dejavm.util.settings"
local tables = require "dejavm.util.tables"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

local recipe = {}

recipe.ENGINES = { "auto", "kvm", "soft", "interp" }

---`auto` is `soft` on every host, since `kvm` can show a guest its host.
---@type dejavm.Checker
function recipe.check_engine(value, name)
  local engine = validate.one_of("engine", recipe.ENGINES)(value, name)
  return engine == "auto" and "soft" or engine
end

---@alias dejavm.Clock "both"|"exits"|"instructions"
recipe.CLOCKS = { "both", "exits", "instructions" }
recipe.check_clock = validate.one_of("clock", recipe.CLOCKS)

---Chooses the clock of a program guest. The kvm engine supports only `exits`.
---@param given table<string, any> checked options
---@return dejavm.Clock
function recipe.clock(given)
  return given.clock or settings.clock or (given.engine or settings.engine) == "kvm" and "exits" or "both"
end

---@type dejavm.Checker
function recipe.check_memory(value, name)
  local bytes = units.size(value, name)
  if bytes < 1 << 20 or bytes > 1 << 40 then
    validate.fail("%s must be from 1M to 1T, not %s", name, validate.show(value))
  end
  return bytes
end

---Checks environment variables, which are given as a table by name or as a list of "NAME=value".
---@type dejavm.Checker
function recipe.check_environment(value, name)
  local variables = {}
  for key, item in pairs(validate.table(value, name)) do
    local text = validate.text(item, name)
    local variable, content = text:match "^([^=]+)=(.*)$"
    if type(key) == "string" then
      variable, content = validate.text(key, name):match "^[^=]+$", text
    end
    if not variable then
      validate.fail("%s needs NAME=value, not %s", name, validate.show(type(key) == "string" and key or item))
    end
    variables[variable] = content
  end
  return variables
end

---@type dejavm.Checker
local function check_input(value, name)
  return type(value) == "boolean" and value or validate.bytes(value or "", name)
end

---@type dejavm.Checker
function recipe.check_files(value, name)
  local files = {}
  for path, content in pairs(validate.table(value, name)) do
    files[disks.check_absolute(path, "a key of " .. name)] = validate.bytes(content, ("%s[%q]"):format(name, path))
  end
  return files
end

local keys = {
  program = validate.text, args = validate.list(validate.text), env = recipe.check_environment,
  with = validate.list(validate.text), stdin = check_input, memory = recipe.check_memory,
  seed = validate.integer(), engine = recipe.check_engine, clock = recipe.check_clock,
  leaks = validate.list(leaks.check_of_machine), faults = validate.table,
  journal = validate.list(journal.check), echo = validate.boolean, linux = validate.boolean, kernel = validate.text,
  root = validate.text, console = validate.boolean, cold = validate.boolean, tty = validate.boolean,
  files = recipe.check_files, programs = validate.list(validate.text), disk = disks.check,
}

---@param program string
---@return string?
local function search_path(program)
  if program:find("/", 1, true) then
    return program
  end
  for directory in ((os.getenv "PATH" or "/usr/bin:/bin") .. ":"):gmatch "([^:]*):" do
    local path = (directory == "" and "." or directory) .. "/" .. program
    if core.is_executable(path) then
      return path
    end
  end
  return nil
end

---@param own? table<string, string>
---@return string[]
local function environment(own)
  local variables, list = tables.merged(settings.env, own), {}
  for i, name in ipairs(validate.sorted_keys(variables)) do
    list[i] = name .. "=" .. variables[name]
  end
  return list
end

---@param given table<string, any>
---@return boolean?
local function has_terminal(given)
  return given.tty or given.tty == nil and settings.tty
end

---@param given table<string, any> checked options
---@return boolean
function recipe.is_linux(given)
  if given.root or settings.root or given.linux or settings.linux or given.kernel or settings.kernel then
    return true
  elseif given.files or given.programs or given.disk then
    return true
  end
  local path = search_path(given.program)
  return has_terminal(given) or path ~= nil and require("dejavm.image").needs_linux(path)
end

---@param made table<string, any> the recipe, to which the Linux image is added
---@param given table<string, any>
local function add_linux(made, given)
  if made.engine == "kvm" then
    validate.fail("%s runs in a Linux guest, which the kvm engine cannot run; "
      .. "leave out the engine, or link it with -static", given.program)
  elseif (given.clock or settings.clock) == "exits" then
    validate.fail "a Linux guest runs on clock instructions, not exits"
  elseif has_terminal(given) and given.stdin then
    validate.fail "a guest with a terminal has no 'stdin'; give it keys with vm:type"
  end
  local kernel = given.kernel or settings.kernel
  made.linux = require("dejavm.image").prepare {
    program = given.program, args = given.args or {}, env = made.environment, with = made.with,
    root = given.root or settings.root, kernel = kernel, tty = has_terminal(given), is_node = given.is_node,
    contents = { programs = given.programs or {}, files = given.files or {} },
  }
  made.notes = require("dejavm.image.places").notes(kernel, made.linux.files)
end

---Gives a program guest each regular file that one of its arguments names, as is done for a Linux guest.
---@param made table<string, any> the recipe of a program guest
---@param arguments string[]
local function add_named_files(made, arguments)
  for _, argument in ipairs(arguments) do
    if host.read(argument, 0) and not require("dejavm.image.tree").is_hidden(host.absolute(argument)) then
      made.with[#made.with + 1] = argument
    end
  end
end

---@param options any
---@param is_node? boolean it has no program, and its `args` only name files for it to have
---@return table<string, any> recipe for core.machine
---@return table<string, any> options checked
function recipe.make(options, is_node)
  local given = validate.options(options, keys, "dejavm.machine")
  if is_node then
    given.is_node, given.program, given.linux, given.tty = true, "a node", true, false
  elseif not given.program then
    validate.fail "dejavm.machine needs 'program': the executable to run"
  end
  overwriting.check_machine(given)
  local leak_bits = leaks.pack(tables.joined(settings.leaks, given.leaks))
  local engine, with = given.engine or settings.engine, tables.joined(settings.with, given.with)
  table.sort(with)
  local input = given.stdin or journal.input(given.journal or {})
  local path = search_path(given.program)
  local made = {
    path = path or given.program, arguments = tables.joined({ given.program }, given.args),
    environment = environment(given.env), with = with, memory = given.memory or settings.memory,
    seed = given.seed or settings.seed, engine = engine, leaks = leak_bits,
    input = input ~= true and input or nil, inherits_input = input == true, echo = given.echo,
    clock = recipe.clock(given), folds = settings.exact,
    console = given.console or settings.console, cold = given.cold or settings.cold, forgetful = settings.forgetful,
  }
  if not path and not (is_node or given.root or settings.root) then
    require("dejavm.image.search").fail_not_found(given.program)
  end
  if recipe.is_linux(given) then
    add_linux(made, given)
  else
    add_named_files(made, given.args or {})
  end
  return made, given
end

return recipe
