-- Keeps a command from writing over a file that it reads, and from writing one file twice.
--
-- A file that is named as an input can never be an output. A file that is only read along the way, such as one in a
-- `--with` directory, can be an output if DejaVM wrote it. That lets a user run the same command again.
local core = require "dejavm.core"
local host = require "dejavm.util.host"

local overwriting = {}

-- These patterns recognise DejaVM's own output files by their first bytes. Our JSON has no space after a colon, unlike
-- that of most other programs.
local RECORDING_START, JSON_START = "^DEJAVM\r\n", '^{\n  "[%l_]+":%S'

local FIRST_KEYS = { engine = true, deterministic = true, runs = true, format = true, accepted = true }
local USUAL_ENDINGS = { rec = true, json = true, snap = true, snapshot = true, img = true, image = true }
local MOST_CANDIDATES = 1000 -- A directory with more such names is one of data, and opening them all would be slow.

---@class dejavm.Output
---@field path string
---@field what string
---@field is_foreign boolean the file is there, and holds something other than an earlier output of its kind

local outputs = {} ---@type table<string, dejavm.Output> by identity
local unlisted = {} ---@type string[]
local trouble_status ---@type integer
local exit = os.exit -- The os.exit that scripts are given would save the outputs.

---Returns an identity that is the same for all names of a file, even if the file does not exist yet. A device or a pipe
---has none, because writing to it destroys nothing.
---@param path string
---@return string?
local function identify(path)
  local status = core.file_status(core.real_path(path) or path)
  if status then
    return status.kind == "file" and status.identity or nil
  end
  return host.join(core.real_path(host.parent(path)) or host.parent(path), host.name(path))
end

---Reports the conflict and ends the process. Raising an error would not be enough: a script or `record` could catch it,
---and the outputs would still be written.
---@param output dejavm.Output
---@param what string
local function refuse(output, what)
  io.stderr:write(("dejavm: %s cannot be both %s and %s\n"):format(output.path, what, output.what))
  exit(trouble_status)
end

---Declares a file that was named as an input.
---@param path? string
---@param what string
function overwriting.check_named(path, what)
  local output = path and next(outputs) and outputs[identify(path)]
  if output then
    refuse(output, what)
  end
end

---Declares a file that is read along the way.
---@param path string
---@param what string
function overwriting.check_read(path, what)
  local output = next(outputs) and outputs[identify(path)]
  if output and output.is_foreign then
    refuse(output, what)
  end
end

---@param path? string of a file or a directory
---@param what string
local function check_tree(path, what)
  overwriting.check_named(path, what)
  local directory = path and next(outputs) and core.real_path(path)
  local prefix = directory and host.join(directory, "") or ""
  for _, output in pairs(directory and outputs or {}) do
    if output.is_foreign and assert(core.real_path(output.path)):find(prefix, 1, true) == 1 then
      refuse(output, ("a file in %s, which is %s,"):format(path, what))
    end
  end
end

---Declares the files that a machine is made from as inputs.
---@param inputs { program?: string, args?: string[], with?: string[], root?: string, kernel?: string }
function overwriting.check_machine(inputs)
  overwriting.check_named(inputs.program and inputs.program:match ".*/.*", "what is to run")
  for _, argument in ipairs(next(outputs) and inputs.args or {}) do
    overwriting.check_named(host.kind(argument) and argument, "an argument's file")
    for word in argument:gmatch "[^%s=<>|&;()'\",]+" do -- as in `sh -c "cat FILE"` or `dd if=FILE`
      overwriting.check_read(word, "named in an argument")
    end
  end
  for _, path in ipairs(inputs.with or {}) do
    check_tree(path, "given to the guest")
  end
  check_tree(inputs.root, "the guest's root")
  overwriting.check_named(inputs.kernel, "the kernel")
end

---@param path string
---@return boolean # whether it is a recording, a snapshot, an image, a report or a trace
local function is_own_file(path)
  local start = core.read_part(path, 0, 64) or ""
  return start:find(RECORDING_START) ~= nil or FIRST_KEYS[start:match '^{\n  "([%l_]+)":%S'] or false
end

---Takes DejaVM's own outputs out of a listing that a guest is to see. Otherwise making them would change the next run
---of any program that lists its directory, as `make` and Python do. They are this command's outputs, and those of
---earlier commands that lie directly in the working directory under a usual name.
---@param directory string with no link in it
---@param names table<string, any>
function overwriting.leave_out_outputs(directory, names)
  for _, path in ipairs(unlisted) do
    if core.real_path(host.parent(path)) == directory then
      names[host.name(path)] = nil
    end
  end
  local candidates = {}
  for name in pairs(directory == host.working_directory() and names or {}) do
    candidates[#candidates + 1] = USUAL_ENDINGS[name:match "%.(%l+)$"] and name or nil
  end
  for _, name in ipairs(#candidates <= MOST_CANDIDATES and candidates or {}) do
    names[name] = not is_own_file(host.join(directory, name)) and names[name] or nil
  end
end

---Wraps the Lua functions with which a script reads files, so that they declare each file as an input.
local function watch_reading()
  for _, reader in ipairs { { io, "open" }, { io, "lines" }, { io, "input" }, { _G, "loadfile" }, { _G, "dofile" } } do
    local library, name = reader[1] --[[@as table]], reader[2]
    local read = library[name]
    rawset(library, name, function(...)
      local path, mode = ...
      if type(path) == "string" and (name ~= "open" or mode == nil or mode == "r" or mode == "rb") then
        overwriting.check_read(path, "an input")
      end
      return read(...)
    end)
  end
end

---@param path? string
---@param what string
---@param own_start string
---@return boolean? is_foreign
local function add_output(path, what, own_start)
  overwriting.check_named(path, what)
  local identity = path and identify(path)
  if path and identity then
    local start = host.read(path, 64) or ""
    outputs[identity] = { path = path, what = what, is_foreign = start ~= "" and not start:find(own_start) }
    unlisted[#unlisted + 1] = not outputs[identity].is_foreign and host.normal(path) or nil
    return outputs[identity].is_foreign
  end
end

---Takes note of a command's outputs, and checks the inputs that its command line names.
---@param command dejavm.Command
---@param request dejavm.Request
function overwriting.start(command, request)
  trouble_status = command.trouble
  local is_at_risk = add_output(request.output, "the recording", RECORDING_START)
  for _, path in ipairs(command.name == "record" and request.trace or {}) do
    is_at_risk = add_output(path, "the trace", JSON_START) or is_at_risk
  end
  is_at_risk = add_output(request.report, "the report", JSON_START) or is_at_risk
  is_at_risk = add_output(request.freeze, "the frozen image", RECORDING_START) or is_at_risk
  table.move({ host.normal "dejavm-failures", request.out and host.normal(request.out) }, 1, 2, #unlisted + 1, unlisted)
  overwriting.check_machine(request)
  overwriting.check_named(request.image, "the image")
  overwriting.check_named(request.script, "what is to run")
  overwriting.check_named(request.input, "the new input")
  overwriting.check_named("/dev/stdin", "standard input")
  overwriting.check_named(request.out and request.out .. "/campaign.json", "the campaign")
  for _, path in ipairs(request.files) do
    overwriting.check_named(path, "the recording")
    overwriting.check_named(path .. "/campaign.json", "a shard's campaign")
  end
  for _, path in ipairs(command.name ~= "record" and request.trace or {}) do
    overwriting.check_named(path, "the trace")
  end
  if is_at_risk then
    watch_reading()
  end
end

return overwriting
