-- Finds a kernel and its modules. They are decompressed here, because the host does that far faster than the guest
-- would.
local cache = require "dejavm.util.cache"
local command_line = require "dejavm.image.command_line"
local core = require "dejavm.core"
local debian = require "dejavm.image.debian"
local host = require "dejavm.util.host"
local initramfs = require "dejavm.image.initramfs"
local installed = require "dejavm.image.installed"
local validate = require "dejavm.util.validate"

local kernel = {}

---@class dejavm.linux.Kernel
---@field vmlinux string|dejavm.core.Mapping
---@field path string where the vmlinux is, unless the cache cannot be written
---@field initramfs string
---@field command_line string
---@field name string its release and its hash
---@field init string the hash of init

local DEFAULT_ENTRY = "kernels/pinned"
local ELF_MAGIC, GZIP_MAGIC = "\127ELF", "\x1f\x8b"

---Extracts the vmlinux from a bzImage. The fields of its header are described in Linux's Documentation/x86/boot.rst.
---@param image string
---@param title string
---@return string vmlinux
local function decompress(image, title)
  if #image < 0x250 or image:sub(0x203, 0x206) ~= "HdrS" or string.unpack("<I2", image, 0x207) < 0x208 then
    validate.fail("%s is neither a bzImage nor a vmlinux", title)
  end
  local offset, size = string.unpack("<I4I4", image, 0x249)
  local start = (image:byte(0x1f2) + 1) * 512 + offset
  local payload = image:sub(start + 1, start + size)
  if #payload < size then
    validate.fail("%s is cut short", title)
  end
  -- The last four bytes are the decompressed size. Only in gzip are they part of the compressed format, so the other
  -- formats must not see them.
  local vmlinux = host.decompress(payload:sub(1, 2) == GZIP_MAGIC and payload or payload:sub(1, -5), title)
  if vmlinux:sub(1, 4) ~= ELF_MAGIC then
    validate.fail("%s is compressed in an unknown way; give its vmlinux instead", title)
  end
  return vmlinux
end

---@param vmlinux string
---@param title string
---@return string release as `uname -r` prints it
local function release_of(vmlinux, title)
  local last = 0 ---@type integer?
  repeat
    last = select(2, vmlinux:find("Linux version ", last + 1, true))
  until not last or vmlinux:find("^%d[%w.+~_-]* ", last + 1)
  if not last then
    validate.fail("%s is an ELF file, but not a Linux kernel", title)
  end
  return vmlinux:match("^%S+", last + 1)
end

---@param release string
---@param part string
---@return string name in the cache
local function entry(release, part)
  return ("kernels/%s/%s"):format(release, part)
end

---@param release? string
---@return dejavm.core.Mapping? vmlinux
---@return string? modules
---@return string? hash of the vmlinux
local function read_cached(release)
  local modules = release and cache.read(entry(release, "modules"))
  if release and modules then
    local vmlinux, hash = cache.map(entry(release, "vmlinux"))
    return vmlinux, modules, vmlinux and hash
  end
end

---@return string? release of the default kernel, if it need not be fetched
function kernel.cached_release()
  local release = cache.read(DEFAULT_ENTRY)
  return read_cached(release) and release
end

---@class dejavm.linux.Found
---@field vmlinux string|dejavm.core.Mapping
---@field hash? string of the vmlinux, if it has been worked out already
---@field path string
---@field modules string
---@field release string

---@param wanted? string a release; by default the pinned one
---@return dejavm.linux.Found
local function load_packaged(wanted)
  local release = wanted or cache.read(DEFAULT_ENTRY)
  local vmlinux, modules, hash = read_cached(release) ---@type string|dejavm.core.Mapping?, string?, string?
  if not vmlinux then
    local image, files = debian.fetch_kernel(wanted)
    vmlinux = decompress(image, "the packaged kernel")
    release = release_of(vmlinux, "the packaged kernel")
    modules = initramfs.pack_modules(vmlinux, function(name) return files[name] end,
      "the packaged kernel lacks the module %s; give another with --kernel FILE")
    cache.write(entry(release, "vmlinux"), vmlinux)
    cache.write(entry(release, "modules"), modules)
    if not wanted then
      cache.write(DEFAULT_ENTRY, release)
    end
  end
  local path = cache.path(entry(assert(release), "vmlinux"))
  return { vmlinux = vmlinux, hash = hash, path = path, modules = modules, release = release }
end

---@param directory string
---@param paths table<string, string> gets each file below, by its name
local function index_files(directory, paths)
  for _, path in ipairs(host.matches(directory, "")) do
    if (core.file_status(path) or {}).kind == "directory" then
      index_files(path, paths)
    else
      paths[host.name(path)] = paths[host.name(path)] or path
    end
  end
end

---@param path string of the kernel
---@param vmlinux string
---@param title string
---@return string modules
local function find_modules(path, vmlinux, title)
  local release, beside, paths = release_of(vmlinux, title), host.parent(path), {}
  for _, module in ipairs(host.matches(beside, "%.ko[.%a]*$")) do
    paths[host.name(module)] = module
  end
  for _, prefix in ipairs { beside, beside .. "/..", beside .. "/../usr", "" } do
    index_files(("%s/lib/modules/%s"):format(prefix, release), paths)
  end
  local cached = cache.read(entry(release, "modules"))
  if cached and not next(paths) then
    return cached
  end
  local complaint = ("%s needs the module %%s, which is not beside it, in ../lib/modules/%s or in /lib/modules/%s")
    :format(title:gsub("%%", "%%%%"), release, release)
  return initramfs.pack_modules(vmlinux, function(name) return paths[name] and host.read(paths[name]) end, complaint)
end

---@param path string
---@return dejavm.linux.Found
local function load_given(path)
  local title, image = ("the kernel '%s'"):format(path), host.read(path)
  if not image then
    validate.fail("cannot read %s: %s", title, host.kind(path) and "not a readable file" or "no such file")
  end
  ---@cast image string
  local vmlinux, vmlinux_path = image, path
  if image:sub(1, 4) ~= ELF_MAGIC then
    local name = entry(core.hash(image), "vmlinux")
    vmlinux, vmlinux_path = cache.remember(name, function() return decompress(image, title) end), cache.path(name)
  end
  return {
    vmlinux = vmlinux, path = vmlinux_path, modules = find_modules(path, vmlinux, title),
    release = release_of(vmlinux, title),
  }
end

---Takes the newest of the host's own kernels that has what a guest needs. It is kept in the cache, so that an update of
---the host does not change any run.
---@return dejavm.linux.Found
local function load_installed()
  local paths, problems = installed.kernels(), {}
  for _, path in ipairs(paths) do
    local is_loaded, found = pcall(load_given, path)
    if is_loaded then
      cache.write(entry(found.release, "vmlinux"), found.vmlinux --[[@as string]])
      cache.write(entry(found.release, "modules"), found.modules)
      cache.write(DEFAULT_ENTRY, found.release)
      return found
    end
    problems[#problems + 1] = "\n  " .. tostring(found)
  end
  return validate.fail("a Linux guest needs a kernel, and this host has no apt-get to fetch one, and none installed "
    .. "that will do; %s, or give one with --kernel FILE%s", installed.advice(), table.concat(problems))
end

---@param name? string
---@return dejavm.linux.Found
local function find(name)
  if name and not host.kind(name) and name:find "^%d+%.%d+[%w.+~_-]*$" then
    return load_packaged(name:find "%-%a" and name or name .. debian.FLAVOUR)
  elseif name then
    return load_given(name)
  end
  return (cache.read(DEFAULT_ENTRY) or debian.has_apt()) and load_packaged() or load_installed()
end

---@type table<string, dejavm.linux.Kernel>
local loaded = {}

---@param name? string a bzImage, a vmlinux, or a release of Debian's kernel; by default the pinned one
---@param as_string? boolean `vmlinux` must be no mapping
---@return dejavm.linux.Kernel
function kernel.load(name, as_string)
  local key = name and host.absolute(name) or "default"
  if not loaded[key] then
    local found = find(name)
    loaded[key] = {
      vmlinux = found.vmlinux, path = found.path, initramfs = initramfs.make(found.modules),
      command_line = command_line, name = found.release .. " " .. (found.hash or core.hash(found.vmlinux)),
      init = core.hash((require "guest.init")),
    }
  end
  local vmlinux = loaded[key].vmlinux
  loaded[key].vmlinux = as_string and type(vmlinux) ~= "string" and vmlinux:bytes() or vmlinux
  return loaded[key]
end

return kernel
