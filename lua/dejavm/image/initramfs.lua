-- The initramfs: init and the modules that it needs, as an uncompressed cpio archive ("newc").
local host = require "dejavm.util.host"
local validate = require "dejavm.util.validate"

local initramfs = {}

local DIRECTORY, EXECUTABLE, FILE = tonumber("40755", 8), tonumber("100755", 8), tonumber("100644", 8)

-- These are the drivers that every guest needs. Each `sign` is a text that a kernel contains only if that driver is
-- built in.
local DRIVERS = {
  { module = "virtio_mmio", sign = "virtio-mmio\0" }, { module = "virtio_blk", sign = "virtio-blk\0" },
  { module = "virtiofs", sign = "virtio-fs: " }, { module = "overlay", sign = "ovl_inode\0" },
}
-- Only a guest with a network or a data disk loads these drivers, so other guests can use a kernel that lacks them.
local NODE_DRIVERS = { "virtio_net", "crc32c_generic", "ext4" }

---@param bytes string
---@return string
local function padded(bytes)
  return bytes .. ("\0"):rep(-#bytes % 4)
end

---@param name string
---@param mode integer
---@param content string
---@return string
local function member(name, mode, content)
  local header = ("070701" .. ("%08x"):rep(13)):format(0, mode, 0, 0, 1, 0, #content, 0, 0, 0, 0, #name + 1, 0)
  return padded(header .. name .. "\0") .. padded(content)
end

---@alias dejavm.linux.ModuleReader fun(file_name: string): string?

---@param read dejavm.linux.ModuleReader
---@param name string
---@return string?
local function find_module(read, name)
  for _, spelling in ipairs { name, (name:gsub("_", "-")) } do
    for _, ending in ipairs { ".ko", ".ko.xz", ".ko.zst", ".ko.gz" } do
      local bytes = read(spelling .. ending)
      if bytes then
        return host.decompress(bytes, spelling .. ending)
      end
    end
  end
end

---Packs the part of the archive that depends on the kernel. The modules are named so that they sort in the order in
---which they must be loaded.
---@param vmlinux string
---@param read dejavm.linux.ModuleReader
---@param complaint string the error, with %s for the module that is missing
---@return string
function initramfs.pack_modules(vmlinux, read, complaint)
  local members, seen, directory = {}, {}, "modules"
  local function add(name, sign)
    local module = not seen[name] and find_module(read, name)
    if not module and not seen[name] and not (sign and vmlinux:find(sign, 1, true)) then
      validate.fail(complaint, name)
    end
    seen[name] = true
    if module then
      for dependency in (module:match "\0depends=([^\0]*)" or ""):gmatch "[^,]+" do
        add(dependency)
      end
      members[#members + 1] = member(("%s/%02d-%s.ko"):format(directory, #members, name), FILE, module)
    end
  end
  for _, driver in ipairs(DRIVERS) do
    add(driver.module, driver.sign)
  end
  directory = "node-modules"
  for _, name in ipairs(NODE_DRIVERS) do
    if find_module(read, name) then
      add(name)
    end
  end
  return table.concat(members)
end

---@param modules string from pack_modules
---@return string
function initramfs.make(modules)
  return member("init", EXECUTABLE, (require "guest.init")) .. member("modules", DIRECTORY, "")
    .. member("node-modules", DIRECTORY, "") .. modules .. member("TRAILER!!!", 0, "")
end

return initramfs
