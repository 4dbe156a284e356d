-- Prepares what a Linux guest is given: see vmm/linux/image.h and docs/linux.md.
local bytecode = require "dejavm.linux.bytecode"
local erofs = require "dejavm.linux.erofs"
local executable = require "dejavm.linux.executable"
local host = require "dejavm.linux.host"
local kernel = require "dejavm.linux.kernel"
local root = require "dejavm.linux.root"
local validate = require "dejavm.validate"

local linux = {}

---@class dejavm.linux.Request
---@field program string as typed
---@field args string[]
---@field env string[] each NAME=value
---@field with string[]
---@field root? string a directory or a tar archive
---@field kernel? string a bzImage or vmlinux
---@field stdin_is_ready? boolean reading it never waits, so init may read ahead

---@class dejavm.linux.Image
---@field kernel string the vmlinux
---@field kernel_path string
---@field initramfs string
---@field command_line string
---@field job string
---@field disk dejavm.core.Disk
---@field disk_bytes integer
---@field files dejavm.linux.PackedFile[]

---@class dejavm.linux.Job
---@field mode "run"|"symbols"
---@field input "ready"|"waits"
---@field directory string
---@field program string
---@field arguments string[]
---@field variables table<string, string>

---guest/init/job.c reads this.
---@param job dejavm.linux.Job
---@return string
local function encode(job)
  local strings = { job.mode, job.input, job.directory, job.program, #job.arguments }
  table.move(job.arguments, 1, #job.arguments, #strings + 1, strings)
  for _, name in ipairs(validate.sorted_keys(job.variables)) do
    strings[#strings + 1] = name .. "=" .. job.variables[name]
  end
  return table.concat(strings, "\0") .. "\0"
end

---@param kernel_path? string
---@param files dejavm.linux.Tree
---@param job dejavm.linux.Job
---@return dejavm.linux.Image
local function assemble(kernel_path, files, job)
  local loaded = kernel.load(kernel_path)
  bytecode.redate_all(files.root, erofs.FILE_TIME)
  local disk, disk_bytes, packed = erofs.pack(files.root)
  return {
    kernel = loaded.vmlinux, kernel_path = loaded.path, initramfs = loaded.initramfs,
    command_line = (require "dejavm.linux.command_line"), job = encode(job),
    disk = disk, disk_bytes = disk_bytes, files = packed,
  }
end

---@param path string
---@return boolean needs_linux true for a dynamic executable or a #! script
function linux.needs_linux(path)
  local needs = host.kind(path) == "file" and executable.read(path)
  return needs and needs.interpreter ~= nil or false
end

---@param request dejavm.linux.Request
---@return dejavm.linux.Image
function linux.prepare(request)
  local variables = {}
  for _, variable in ipairs(request.env) do
    local name, value = variable:match "^([^=]*)=(.*)$"
    variables[name] = value
  end
  local made = root.make(request, variables)
  variables.PATH, variables.HOME = variables.PATH or made.search_path, variables.HOME or "/root"
  local directory = made.tree:find(host.working_directory())
  return assemble(request.kernel, made.tree, {
    mode = "run", input = request.stdin_is_ready and "ready" or "waits",
    directory = directory and directory.children and host.working_directory() or "/", program = made.program,
    arguments = table.move(request.args, 1, #request.args, 2, { request.program }), variables = variables,
  })
end

return linux
