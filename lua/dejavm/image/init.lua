-- Prepares what a Linux guest is given: see vmm/guests/linux/image.h and docs/linux.md.
local boot = require "dejavm.image.boot"
local cache = require "dejavm.util.cache"
local core = require "dejavm.core"
local executable = require "dejavm.files.executable"
local frozen = require "dejavm.files.frozen"
local host = require "dejavm.util.host"
local inputs = require "dejavm.files.inputs"
local job = require "dejavm.image.job"
local kernel = require "dejavm.image.kernel"
local tables = require "dejavm.util.tables"
local validate = require "dejavm.util.validate"

local linux = {}

-- The machine that lists the kernel's symbols has the default size of memory, whose boot is the likeliest to be cached.
local SYMBOLS_MEMORY_BYTES = 2 << 30

-- Nearly every terminal understands this type. Using the host's own TERM would make the run depend on the host.
local TERMINAL_TYPE = "xterm-256color"

---@class dejavm.linux.Image
---@field kernel string|dejavm.core.Mapping the vmlinux
---@field initramfs string
---@field command_line string
---@field job string

-- This turns off the throttling of real-time tasks. If a node is paused while init is running, Linux counts the pause
-- as init's real-time work, and would then keep init from running for a twentieth as long.
local NODE_OPTIONS = " sysctl.kernel.sched_rt_runtime_us=-1"

local frozen_kernel ---@type dejavm.linux.Kernel? the last that came from a frozen image

---@param kernel_path? string
---@param facts dejavm.files.Facts
---@return dejavm.linux.Kernel
local function take_kernel(kernel_path, facts)
  if not frozen.is_in_use() and not frozen.is_freezing() then
    return kernel.load(kernel_path)
  end
  local taken = {}
  for _, part in ipairs { "vmlinux", "initramfs", "command_line", "name", "init" } do
    taken[part] = facts(part, function() return kernel.load(kernel_path, true)[part] end, "a kernel")
  end
  if frozen.is_in_use() then
    frozen_kernel = frozen_kernel and frozen_kernel.name == taken.name and frozen_kernel or taken
  end
  return taken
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
  return job.decode(handle:job()).mode == "terminal"
end

---@param request dejavm.files.Request
---@param files dejavm.files.Prepared whose notes are added to
---@param options { kernel?: string, tty?: boolean }
---@return dejavm.linux.Image
function linux.prepare(request, files, options)
  local launch = files.launch()
  local loaded = take_kernel(options.kernel, files.facts)
  local variables = tables.merged(launch.variables, request.variables)
  variables.TERM = request.variables.TERM or options.tty and TERMINAL_TYPE or variables.TERM
  files.notes.kernel, files.notes.init = loaded.name, loaded.init
  inputs.note_linux(loaded.name, loaded.init)
  return {
    kernel = loaded.vmlinux, initramfs = loaded.initramfs,
    command_line = loaded.command_line .. (request.program and "" or NODE_OPTIONS),
    job = job.encode {
      mode = not request.program and "node" or options.tty and "terminal" or "run", directory = launch.directory,
      program = launch.program, arguments = tables.joined(launch.words, request.program and request.args or {}),
      variables = variables, user = launch.user, start_ns = request.start_ns,
    },
  }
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
    handle:vary { job = job.encode(SYMBOLS_JOB) }
    assert(handle:run { deadline_ns = SYMBOLS_PATIENCE_NS }.status == 0)
  end)
  local text = is_listed and table.concat(handle:history "stdout") or ""
  handle:close()
  return text
end

---@param loaded dejavm.linux.Kernel
---@return string
local function list_symbols(loaded)
  local image = {
    kernel = loaded.vmlinux, initramfs = loaded.initramfs, command_line = loaded.command_line,
    job = job.encode(SYMBOLS_JOB),
  }
  local handle = core.machine {
    linux = image, path = "init", arguments = { "init" }, environment = {}, memory = SYMBOLS_MEMORY_BYTES,
  }
  local limits = { deadline_ns = math.maxinteger }
  local stop = boot.skip(handle, limits) or handle:run(limits)
  local text = table.concat(handle:history "stdout")
  handle:close()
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
  local loaded = frozen_kernel or kernel.load(kernel_path)
  if not symbols[loaded] then
    local name = "symbols-" .. core.hash(core.hash(loaded.vmlinux) .. loaded.initramfs .. loaded.command_line)
    symbols[loaded] = cache.remember(name, function() return list_symbols(loaded) end)
  end
  return symbols[loaded]
end

return linux
