-- Refuses a command line that would write over a file that it reads, or write one file twice.
local core = require "dejavm.core"
local validate = require "dejavm.validate"

---One name for a file, which need not exist yet; none for a device or a pipe, which loses nothing.
---@param path? string
---@return string?
local function identify(path)
  if not path then
    return nil
  end
  local status = core.file_status(core.real_path(path) or path)
  if status then
    return status.kind == "file" and core.real_path(path) or nil
  end
  local directory, name = path:match "^(.-)([^/]*)$"
  return (core.real_path(directory .. ".") or directory) .. "/" .. name
end

---@param command string
---@param request dejavm.Request
return function(command, request)
  local uses = {}
  local function reads(path, what)
    uses[identify(path) or ""] = what
  end
  local function writes(path, what)
    local file = identify(path)
    if file and uses[file] then
      validate.fail("%s cannot be both %s and %s", path, uses[file], what)
    end
    uses[file or ""] = what
  end
  reads(request.script or request.program and request.program:match ".*/.*", "what is to run")
  reads(request.input, "the new input")
  for _, path in ipairs(request.files or {}) do
    reads(path, "the recording")
  end
  writes(request.output, "the recording")
  for _, path in ipairs(request.trace) do
    (command == "record" and writes or reads)(path, "the trace")
  end
  writes(request.report, "the report")
end
