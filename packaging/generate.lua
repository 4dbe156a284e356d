-- Prints a template with each @NAME@ filled in from the tables that drive the command line.
-- Usage: dejavm run packaging/generate.lua TEMPLATE
local commands = require "dejavm.cli.commands"
local dejavm = require "dejavm"
local host = require "dejavm.util.host"
local leaks = require "dejavm.image.leaks"
local options = require "dejavm.cli.options"
local validate = require "dejavm.util.validate"

---@type table<string, fun(): string>
local parts = {}

---@generic T
---@param list T[]
---@param separator string
---@param show fun(item: T): string? nothing leaves the item out
---@return string
local function join(list, separator, show)
  local texts = {}
  for _, item in ipairs(list) do
    texts[#texts + 1] = show(item)
  end
  return table.concat(texts, separator)
end

---Leaves out the options that `doctor` only tolerates, as --help does.
---@param command dejavm.Command
---@return dejavm.Option[]
local function options_of(command)
  local list = {}
  for _, option in ipairs(options.all) do
    for _, name in ipairs(options.commands_of(option)) do
      list[#list + 1] = name == command.name and option or nil
    end
  end
  return list
end

---@param option dejavm.Option
---@return string[]
local function flags_of(option)
  return option.short and { "-" .. option.short, "--" .. option.name } or { "--" .. option.name }
end

---@param option dejavm.Option
---@return "file"|"directory"|"list"|"word" kind of value, beside its choices
local function value_kind(option)
  local value = option.value or ""
  return value == "DIR" and "directory" or value:find "," and "list"
    or (value:find "FILE" or value:find "PATH" or value:find "DIR") and "file" or "word"
end

---@param command dejavm.Command
---@return "file"|"directory"|"leak"|"subject"|"nothing"
local function operand_kind(command)
  return command.operands and command.operands.kind or command.usage == "" and "nothing" or "subject"
end

function parts.VERSION()
  return dejavm.version
end

function parts.LEAK_NAMES()
  return join(leaks.all, " ", function(leak) return leak.name end)
end

-- The manual page.

---@param text string
---@return string
local function roff(text)
  return (text:gsub("[\\'-]", { ["\\"] = "\\e", ["'"] = "\\(aq", ["-"] = "\\-" }):gsub("`(.-)`", "\\fB%1\\fR"))
end

---Flags are bold, and what stands for a value is italic.
---@param usage string
---@return string
local function roff_usage(usage)
  return (roff(usage):gsub("%f[\\]\\%-[%l\\-]*", "\\fB%0\\fR"):gsub("%f[%w]%u+%f[%W]", "\\fI%0\\fR"))
end

---@param text string
---@return string
local function roff_sentence(text)
  return roff(text:gsub("^%l", string.upper) .. (text:find "%?$" and "" or "."))
end

function parts.MAN_SYNOPSIS()
  return join(commands.all, "\n", function(command)
    return (".SY \"dejavm %s\"\n%s\\&\n.YS"):format(command.name, roff_usage(command.usage))
  end)
end

function parts.MAN_COMMANDS()
  return join(commands.all, "\n", function(command)
    local flags = join(options_of(command), ", ", function(option) return roff_usage("--" .. option.name) end)
    return (".TP\n.B %s\n%s%s"):format(command.name, roff_sentence(command.summary),
      flags == "" and "" or "\n.br\nOptions: " .. flags .. ".")
  end)
end

function parts.MAN_OPTIONS()
  return join(options.all, "\n", function(option)
    local usage = table.concat(flags_of(option), ", ") .. (option.value and " " .. option.value or "")
    return (".TP\n%s\n%s\n.br\nFor %s."):format(roff_usage(usage), roff(options.describe(option)),
      table.concat(options.commands_of(option), ", "))
  end)
end

function parts.MAN_LEAKS()
  return join(leaks.all, "\n", function(leak)
    return (".TP 13\n.B %s\n%s%s"):format(roff(leak.name), roff(leak.summary),
      leak.is_simulated and " (simulated)" or "")
  end)
end

function parts.MAN_STATUSES()
  return join(commands.statuses, "\n", function(status)
    return (".TP\n.B %s\n%s"):format(status.of, roff(status.meaning))
  end)
end

-- Bash.

function parts.COMMAND_NAMES()
  return join(commands.all, " ", function(command) return command.name end)
end

function parts.BASH_COMMANDS()
  return join(commands.all, "\n    ", function(command)
    local flags = join(options_of(command), " ", function(option) return table.concat(flags_of(option), " ") end)
    return ("%s) operand=%s flags='%s' ;;"):format(command.name, operand_kind(command), flags)
  end)
end

function parts.BASH_VALUES()
  return join(options.all, "\n    ", function(option)
    return option.value and ("%s) kind=%s choices='%s' ;;"):format(table.concat(flags_of(option), " | "),
      value_kind(option), table.concat(option.choices or {}, " "))
  end)
end

-- Zsh.

---@param option dejavm.Option
---@return string action for _arguments
local function zsh_action(option)
  local kind, choices = value_kind(option), option.choices and table.concat(option.choices, " ")
  if kind == "list" then
    return "_sequence -n 2 compadd - " .. choices
  elseif choices then
    return kind == "file" and ("{compadd %s || _files}"):format(choices) or "(" .. choices .. ")"
  end
  return kind == "file" and "_files" or kind == "directory" and "_files -/" or " "
end

---@param option dejavm.Option
---@return string specifications for _arguments
local function zsh_option(option)
  local value = option.value and (":%s:%s"):format(option.value:gsub(":", "\\:"), zsh_action(option)) or ""
  return join(flags_of(option), " ", function(flag)
    return host.quote(("%s%s%s[%s]%s"):format(option.repeats and "*" or "", flag,
      option.value and #flag > 2 and "=" or "", option.help:gsub("[][]", "\\%0"), value))
  end)
end

function parts.ZSH_SUMMARIES()
  return join(commands.all, "\n    ", function(command) return host.quote(command.name .. ":" .. command.summary) end)
end

function parts.ZSH_COMMANDS()
  return join(commands.all, "\n", function(command)
    return ("%s)\n    operand=%s\n    flags=(\n        %s\n    )\n    ;;"):format(command.name, operand_kind(command),
      join(options_of(command), "\n        ", zsh_option))
  end)
end

---@param name string
---@return string
local function fill(name)
  return (parts[name] or validate.unknown("part", name, validate.sorted_keys(parts)))()
end

-- Where a bare @NAME@ would break a shell's syntax, the template has it as a comment.
local template = host.read(arg[1] or "") or validate.fail "give the path of a template"
io.write((template:gsub("# (@[%u_]+@)", "%1"):gsub("@([%u_]+)@", fill)))
