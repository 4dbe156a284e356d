-- Finds a kernel and its modules. They are decompressed here, because the host does that far faster than the guest
-- would.
local cache = require "dejavm.util.cache"
local core = require "dejavm.core"
local debian = require "dejavm.image.debian"
local host = require "dejavm.util.host"
local initramfs = require "dejavm.image.initramfs"
local validate = require "dejavm.util.validate"

local kernel = {}

---@class dejavm.linux.Kernel
---@field vmlinux string|dejavm.core.Mapping
---@field path string where the vmlinux is, unless the cache cannot be written
---@field initramfs string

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

---@return string? release
---@return dejavm.core.Mapping? vmlinux
---@return string? modules
local function read_default()
  local release = cache.read "kernels/default"
  return release, release and cache.map(entry(release, "vmlinux")), release and cache.read(entry(release, "drivers"))
end

---@return string? release of the default kernel, if it need not be fetched
function kernel.cached_release()
  local release, vmlinux, modules = read_default()
  return vmlinux and modules and release
end

---@return string|dejavm.core.Mapping vmlinux
---@return string path
---@return string modules
local function load_default()
  local release, cached, modules = read_default()
  if release and cached and modules then
    return cached, cache.path(entry(release, "vmlinux")), modules
  end
  local image, files = debian.fetch_kernel()
  local vmlinux = decompress(image, "Debian's kernel")
  release = release_of(vmlinux, "Debian's kernel")
  modules = initramfs.pack_modules(vmlinux, function(name) return files[name] end,
    "Debian's kernel lacks the module %s; give another with --kernel FILE")
  cache.write(entry(release, "vmlinux"), vmlinux)
  cache.write(entry(release, "drivers"), modules)
  cache.write("kernels/default", release)
  return vmlinux, cache.path(entry(release, "vmlinux")), modules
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
  local cached = cache.read(entry(release, "drivers"))
  if cached and not next(paths) then
    return cached
  end
  local complaint = ("%s needs the module %%s, which is not beside it, in ../lib/modules/%s or in /lib/modules/%s")
    :format(title:gsub("%%", "%%%%"), release, release)
  return initramfs.pack_modules(vmlinux, function(name) return paths[name] and host.read(paths[name]) end, complaint)
end

---@param path string
---@return string vmlinux
---@return string path
---@return string modules
local function load_given(path)
  local title, image = ("the kernel '%s'"):format(path), host.read(path)
  if not image then
    validate.fail("cannot read %s: %s", title, host.kind(path) and "not a readable file" or "no such file")
  end
  ---@cast image string
  if image:sub(1, 4) == ELF_MAGIC then
    return image, path, find_modules(path, image, title)
  end
  local name = entry(core.hash(image), "vmlinux")
  local vmlinux = cache.remember(name, function() return decompress(image, title) end)
  return vmlinux, cache.path(name), find_modules(path, vmlinux, title)
end

---@type table<string, dejavm.linux.Kernel>
local loaded = {}

---@param path? string a bzImage or vmlinux; by default Debian's cloud kernel
---@return dejavm.linux.Kernel
function kernel.load(path)
  local key = path and host.absolute(path) or "default"
  if not loaded[key] then
    local vmlinux, vmlinux_path, modules = (path and load_given or load_default)(path --[[@as string]])
    loaded[key] = { vmlinux = vmlinux, path = vmlinux_path, initramfs = initramfs.make(modules) }
  end
  return loaded[key]
end

return kernel
