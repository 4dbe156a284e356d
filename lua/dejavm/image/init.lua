-- Prepares what a Linux guest is given: see vmm/guests/linux/image.h and docs/linux.md.
local boot = require "dejavm.image.boot"
local bytecode = require "dejavm.image.bytecode"
local cache = require "dejavm.util.cache"
local command_line = require "dejavm.image.command_line"
local core = require "dejavm.core"
local encode = require("dejavm.image.job").encode
local erofs = require "dejavm.image.erofs"
local executable = require "dejavm.image.executable"
local host = require "dejavm.util.host"
local kernel = require "dejavm.image.kernel"
local root = require "dejavm.image.root"
local sdk = require "dejavm.image.sdk"
local validate = require "dejavm.util.validate"

local linux = {}

-- The machine that lists the kernel's symbols has the default size of memory, whose boot is the likeliest to be cached.
local SYMBOLS_MEMORY_BYTES = 2 << 30

-- Nearly every terminal understands this type. Using the host's own TERM would make the run depend on the host.
local TERMINAL_TYPE = "xterm-256color"

---@class dejavm.linux.Request
---@field program string as typed
---@field args string[]
---@field env string[] each NAME=value
---@field with string[]
---@field root? string a directory or a tar archive
---@field kernel? string a bzImage or vmlinux
---@field tty? boolean
---@field is_node? boolean a world's node has no program of its own
---@field contents dejavm.linux.Contents

---What a script puts into the image.
---@class dejavm.linux.Contents
---@field programs string[] as typed
---@field files table<string, string> contents by path

---@class dejavm.linux.Image
---@field kernel string|dejavm.core.Mapping the vmlinux
---@field initramfs string
---@field command_line string
---@field job string
---@field disk dejavm.core.Disk
---@field disk_bytes integer
---@field files dejavm.linux.PackedFile[]

-- This turns off the throttling of real-time tasks. If a node is paused while init is running, Linux counts the pause
-- as init's real-time work, and would then keep init from running for a twentieth as long.
local NODE_OPTIONS = " sysctl.kernel.sched_rt_runtime_us=-1"

---@param kernel_path? string
---@param files dejavm.linux.Tree
---@param job dejavm.linux.Job
---@return dejavm.linux.Image
local function assemble(kernel_path, files, job)
  local loaded = kernel.load(kernel_path)
  bytecode.redate_all(files.root, erofs.FILE_TIME)
  local disk, disk_bytes, packed = erofs.pack(files.root)
  return {
    kernel = loaded.vmlinux, initramfs = loaded.initramfs,
    command_line = command_line .. (job.mode == "node" and NODE_OPTIONS or ""), job = encode(job),
    disk = disk, disk_bytes = disk_bytes, files = packed,
  }
end

---@param path string
---@return boolean needs_linux true for a dynamic executable or a #! script
function linux.needs_linux(path)
  local needs = host.kind(path) == "file" and executable.read(path)
  return needs and needs.interpreter ~= nil or false
end

---@param handle dejavm.core.Machine
---@return boolean
function linux.has_terminal(handle)
  return handle:job():match "^[^\0]*" == "terminal"
end

---@param request dejavm.linux.Request
---@return dejavm.linux.Image
function linux.prepare(request)
  local variables = {}
  for _, variable in ipairs(request.env) do
    local name, value = variable:match "^([^=]*)=(.*)$"
    variables[name] = value
  end
  variables.TERM = variables.TERM or request.tty and TERMINAL_TYPE or nil
  local made = root.make(request, variables)
  variables.PATH, variables.HOME = variables.PATH or made.search_path, variables.HOME or "/root"
  sdk.add_variables(variables)
  local directory = made.tree:find(host.working_directory())
  return assemble(request.kernel, made.tree, {
    mode = request.is_node and "node" or request.tty and "terminal" or "run",
    directory = directory and directory.children and host.working_directory() or "/", program = made.program,
    arguments = table.move(request.args, 1, #request.args, 2, { request.program }), variables = variables,
  })
end

local SYMBOLS_JOB = { mode = "symbols", directory = "/", program = "", arguments = {}, variables = {} }
local SYMBOLS_PATIENCE_NS = 20000000000

---Boots a copy of a machine to list its kernel's symbols. The state may come from an untrusted file, so the result is
---not cached.
---@param origin dejavm.core.Snapshot
---@return string text empty if the machine has its job already
function linux.symbols_of(origin)
  local handle = origin:branch { engine = "soft" }
  local is_listed = handle:clock() == 0 and pcall(function()
    handle:vary { job = encode(SYMBOLS_JOB) }
    assert(handle:run { deadline_ns = SYMBOLS_PATIENCE_NS }.status == 0)
  end)
  local text = is_listed and table.concat(handle:history "stdout") or ""
  handle:close()
  return text
end

---@param kernel_path? string
---@return string
local function list_symbols(kernel_path)
  local image = assemble(kernel_path, root.bare(), SYMBOLS_JOB)
  local handle = core.machine {
    linux = image, path = "init", arguments = { "init" }, environment = {}, with = {}, memory = SYMBOLS_MEMORY_BYTES,
  }
  local limits = { deadline_ns = math.maxinteger }
  local stop = boot.skip(handle, limits) or handle:run(limits)
  local text = table.concat(handle:history "stdout")
  handle:close()
  image.disk:close()
  if stop.status ~= 0 then
    validate.fail("cannot list the kernel's symbols: %s", stop.message or stop.reason)
  end
  return text
end

---@type table<dejavm.linux.Kernel, string>
local symbols = {}

---Returns a kernel's symbols. The first call for a kernel boots it to get them.
---@param kernel_path? string as for prepare
---@return string text of /proc/kallsyms
function linux.kernel_symbols(kernel_path)
  local loaded = kernel.load(kernel_path)
  if not symbols[loaded] then
    local name = "symbols-" .. core.hash(core.hash(loaded.vmlinux) .. loaded.initramfs .. command_line)
    symbols[loaded] = cache.remember(name, function() return list_symbols(kernel_path) end)
  end
  return symbols[loaded]
end

return linux
