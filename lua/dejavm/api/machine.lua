-- A single machine as scripts see it. It has the methods of common.lua, node.lua and runner.lua, and these.
-- docs/lua.md is the reference.
local Common = require "dejavm.api.common"
local image = require "dejavm.image"
local node = require "dejavm.api.node"
local objects = require "dejavm.api.objects"
local Runner = require "dejavm.api.runner"
local validate = require "dejavm.util.validate"

---@class dejavm.Machine: dejavm.Common, dejavm.AnyNode, dejavm.Runner
local Machine = {}

---@param vm dejavm.Machine
---@param message_type string
---@param bytes string
local function tell_terminal(vm, message_type, bytes)
  if not image.has_terminal(node.handle_of(vm)) then
    validate.fail "the machine has no terminal; make it with tty = true"
  end
  node.enter(vm, { kind = "message", type = message_type, bytes = bytes })
end

---Types at the guest's terminal. The guest sees the keys when it next runs.
---@param keys string
function Machine:type(keys)
  tell_terminal(self, "keys", validate.bytes(keys, "the text"))
end

---@param columns integer
---@param rows integer
function Machine:resize(columns, rows)
  local check = validate.integer(1, 0xffff)
  tell_terminal(self, "window", string.pack("<I2I2", check(columns, "the columns"), check(rows, "the rows")))
end

---@return { number: integer, name: string, status: string }[]
function Machine:threads()
  return (node.handle_of(self):threads())
end

---@return string
function Machine:engine()
  return node.handle_of(self):identity().engine
end

---The hash of the guest's files: the program and `with`, or Linux's kernel, disk and command.
---@return string
function Machine:image()
  return node.handle_of(self):identity().image
end

---All that the main command has written in this history, through any restarts.
---@param stream? "stdout"|"stderr"
---@return string
function Machine:output(stream)
  stream = validate.one_of("stream", { "stdout", "stderr" })(stream or "stdout", "the stream")
  return (objects.simulation(self).state.past[stream] or "") .. table.concat(node.handle_of(self):history(stream))
end

objects.define("machine", Common, node.methods, Runner, Machine)
