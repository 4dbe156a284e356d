-- The options of all commands, from which both the parser and --help are made.
local names = require "dejavm.names"
local recipe = require "dejavm.recipe"
local units = require "dejavm.units"
local validate = require "dejavm.validate"

local options = {}

---@class dejavm.Request
---@field arguments string[] the whole command line
---@field script? string
---@field program? string
---@field args string[]
---@field help? boolean
---@field seed? integer
---@field engine? string
---@field clock? string
---@field memory? integer
---@field with string[]
---@field env table<string, string>[]
---@field leak string[]
---@field timeout? integer
---@field report? string
---@field exact? boolean
---@field tty? boolean
---@field runs? integer
---@field interval? integer
---@field engines? string[]

---@param least? integer
---@return dejavm.Checker
local function whole_number(least)
  return function(text, name)
    local number = (text:match "^[-+]?%d+$" or text:match "^0[xX]%x+$") and tonumber(text)
    if math.type(number) ~= "integer" then
      validate.fail("%s must be a whole number below 2^63, not '%s'", name, text)
    end
    return validate.integer(least)(number, name)
  end
end

---@type dejavm.Checker
local function check_timeout(text, name)
  local ns = units.duration(text:match "^[%d.]+$" and text .. "s" or text, name)
  return ns > 0 and ns or validate.fail("%s must be more than zero", name)
end

---@type dejavm.Checker
local function check_engines(text, name)
  local first, second = text:match "^([^,]+),([^,]+)$"
  if not first then
    validate.fail("%s needs two engines with a comma between, not '%s'", name, text)
  end
  return { recipe.check_engine(first, name), recipe.check_engine(second, name) }
end

---@class dejavm.Option
---@field name string
---@field value? string what --help calls the value, if it takes one
---@field check dejavm.Checker
---@field help? string
---@field repeats? boolean
---@field command? string the only one that takes it

---@type dejavm.Option[]
local all = {
  { name = "seed", value = "N", check = whole_number(), help = "seed of all randomness and scheduling (default 0)" },
  { name = "engine", value = "NAME", check = recipe.check_engine, help = "auto, kvm, soft or interp" },
  { name = "clock", value = "NAME", check = recipe.check_clock, help = "what moves time: exits or instructions" },
  { name = "linux", check = validate.boolean, help = "run even a static program inside Linux" },
  { name = "kernel", value = "FILE", check = validate.text,
    help = "a bzImage or vmlinux (default: Debian's cloud kernel)" },
  { name = "root", value = "DIR|TAR", check = validate.text, help = "the root file system of the Linux guest" },
  { name = "console", check = validate.boolean, help = "show the kernel's console on standard error" },
  { name = "cold", check = validate.boolean, help = "boot Linux afresh, not from the cache" },
  { name = "tty", check = validate.boolean, command = "run" },
  { name = "no-tty", check = validate.boolean, command = "run" },
  { name = "memory", value = "SIZE", check = recipe.check_memory, help = "the guest's memory (default 256M)" },
  { name = "with", value = "PATH", check = validate.text, repeats = true,
    help = "give the guest a read-only file or directory" },
  { name = "env", value = "K=V", repeats = true, help = "set a variable; the host's are not inherited",
    check = function(text, name) return recipe.check_environment({ text }, name) end },
  { name = "leak", value = "NAME", check = names.leak.check, repeats = true,
    help = "reopen a leak: " .. table.concat(names.leak.list, ", ") },
  { name = "timeout", value = "TIME", check = check_timeout, help = "give up after this much host time, as in 30s" },
  { name = "report", value = "FILE", check = validate.text, help = "write the result as JSON" },
  { name = "runs", value = "N", check = whole_number(2), command = "check", help = "how many replays (default 3)" },
  { name = "interval", value = "N", check = whole_number(1), command = "check",
    help = "exits or instructions, by the clock, between checkpoints" },
  { name = "engines", value = "A,B", check = check_engines, command = "check", help = "take turns on two engines" },
  { name = "exact", check = validate.boolean, command = "check", help = "also catch differences that heal; slower" },
}

local HELP = [[
DejaVM runs x86-64 programs deterministically.

Usage:
  dejavm run   [options] -- PROGRAM [args]    run a program; inside Linux unless it is static
  dejavm run   [options] SCRIPT.lua [args]    run a script that drives machines
  dejavm check [options] -- PROGRAM [args]    replay it in separate processes, and
  dejavm check [options] SCRIPT.lua [args]    name the first instruction that differs
  dejavm doctor                               test what this host can do
  dejavm --help | --version

Options:
%s
Options of check:
%s
Exit status:
  run      the guest's (128 + signal; 137 for a deadlock), 124 time-out, 125 our own error
  check    0 identical, 1 divergent, 2 trouble
  doctor   0 usable, 1 an engine misbehaves
]]

---@return string
function options.help()
  local lines = { all = "", check = "" }
  for _, option in ipairs(all) do
    if option.help then
      local group, usage = option.command or "all", ("--%s %s"):format(option.name, option.value or "")
      lines[group] = lines[group]
        .. ("  %-16s %s%s\n"):format(usage, option.help, option.repeats and "; repeatable" or "")
    end
  end
  return HELP:format(lines.all, lines.check)
end

---@param command string
---@param flag string
---@return dejavm.Option
local function find_option(command, flag)
  local flags = {}
  for _, option in ipairs(all) do
    local applies = (option.command or command) == command
    if "--" .. option.name == flag then
      return applies and option or validate.fail("%s is an option of `dejavm %s`", flag, option.command)
    end
    flags[#flags + 1] = applies and "--" .. option.name or nil
  end
  return validate.unknown("option", flag, flags)
end

---@param request dejavm.Request
---@param command string
---@param words string[] starts with the option, which is removed with its value
local function take_option(request, command, words)
  local word = table.remove(words, 1)
  local flag, value = word:match "^(%-%-[^=]+)=(.*)$"
  flag = flag or word
  local option = find_option(command, flag)
  if value and not option.value then
    validate.fail("%s takes no value", flag)
  elseif option.value and not value then
    value = words[1] ~= "--" and table.remove(words, 1)
      or validate.fail("%s needs a value: %s %s", flag, flag, option.value)
  end
  local checked = option.check(value or true, flag)
  if option.repeats then
    table.insert(request[option.name], checked)
  else
    request[option.name] = checked
  end
end

---@param command string
---@param arguments string[] the first is the command
---@return dejavm.Request
function options.parse(command, arguments)
  local words = table.move(arguments, 2, #arguments, 1, {})
  local request = { arguments = arguments, args = words, with = {}, env = {}, leak = {} }
  while words[1] and words[1] ~= "--" and words[1]:match "^%-." do
    if words[1] == "--help" or words[1] == "-h" then
      request.help = true
      return request
    end
    take_option(request, command, words)
  end
  if words[1] == "--" then
    table.remove(words, 1)
    request.program = table.remove(words, 1)
  else
    request.script = table.remove(words, 1)
  end
  if command ~= "doctor" and not (request.program or request.script) then
    validate.fail("nothing to %s: give a script, or -- and a program (see dejavm --help)", command)
  end
  return request
end

return options
