-- Finds the kernels that are installed on the host, for a host that cannot fetch Debian's.
local host = require "dejavm.util.host"

local installed = {}

-- The command that installs a kernel with its modules, by the ID or ID_LIKE of /etc/os-release.
local COMMANDS = {
  fedora = "dnf install kernel-core kernel-modules-core", rhel = "dnf install kernel-core kernel-modules-core",
  arch = "pacman -S linux", suse = "zypper install kernel-default", alpine = "apk add linux-virt",
  debian = "apt-get install linux-image-cloud-amd64", ubuntu = "apt-get install linux-image-virtual",
}

---@param path string
---@return string key that sorts the numbers in a path by their values
local function version_key(path)
  return (path:gsub("^[^%d]*", ""):gsub("%d+", function(digits) return ("0"):rep(12 - #digits) .. digits end))
end

---@return string[] paths the newest first
function installed.kernels()
  local paths = host.matches("/boot", "^vmlinuz")
  for _, folder in ipairs(host.matches("/lib/modules", "")) do
    paths[#paths + 1] = host.kind(folder .. "/vmlinuz") and folder .. "/vmlinuz" or nil
  end
  table.sort(paths, function(a, b) return version_key(a) > version_key(b) end)
  return paths
end

---@return string advice what to install on this host
function installed.advice()
  local release = "\n" .. (host.read "/etc/os-release" or "")
  for name in ((release:match "\nID=([^\n]*)" or "") .. " " .. (release:match "\nID_LIKE=([^\n]*)"
    or "")):gmatch "%l+" do
    if COMMANDS[name] then
      return ("install one with `%s`, which need not be booted"):format(COMMANDS[name])
    end
  end
  return "install your system's kernel package, with the modules virtio_mmio, virtio_blk, virtiofs and overlay"
end

return installed
