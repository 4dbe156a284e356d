-- Puts the host's system folders into a view, and the few files that every guest has of its own.
local core = require "dejavm.core"
local host = require "dejavm.util.host"
local loader_cache = require "dejavm.files.loader_cache"
local search = require "dejavm.files.search"
local view = require "dejavm.files.view"

local system = {}

system.SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
system.SDK_LIBRARY = "libvoidstar.so"

---@type dejavm.files.Rule
system.SOFTWARE = { is_software = true, owner = { user = 0, group = 0 } }

local FOLDERS = {
  "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/nix/store", "/gnu/store", "/snap",
}
local MOUNT_POINTS = { "/dev", "/proc", "/sys" }

-- The dynamic loader looks here if there is no /etc/ld.so.cache. Debian has the first, and other systems the others.
local LIBRARY_FOLDERS = { "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib" }

-- These describe the host and its users, and not its software. The guest has its own, or does without.
system.HOST_SETTINGS = {
  "passwd", "passwd-", "group", "group-", "subuid", "subuid-", "subgid", "subgid-", "hostname", "hosts", "resolv.conf",
  "nsswitch.conf", "machine-id", "machine-info", "localtime", "timezone", "adjtime", "fstab", "crypttab", "environment",
  "ld.so.cache", "ld.so.preload", "apt", "yum.repos.d", "pip.conf", "network", "netplan", "NetworkManager", "docker",
}

local OWN_SETTINGS = {
  passwd = "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n",
  group = "root:x:0:\nnogroup:x:65534:\n",
  hostname = "dejavm\n",
  hosts = "127.0.0.1 localhost dejavm\n::1 localhost\n",
  ["nsswitch.conf"] = "passwd: files\ngroup: files\nhosts: files\n",
}

-- Only a guest that asks for the list of all libraries depends on the host's cache.
local LDCONFIG = [[#!/bin/sh
case $1 in -p | --print-cache) set -- -C /run/dejavm/ld.so.cache "$@" ;; esac
exec /run/dejavm/ldconfig "$@"
]]

---@param path string
---@param folders string[]
---@return boolean
local function is_in_any(path, folders)
  for _, folder in ipairs(folders) do
    if host.is_within(path, folder) then
      return true
    end
  end
  return false
end

---@param path string absolute
---@return boolean # whether it lies in the folders of the host's installed software
function system.is_software(path)
  return is_in_any(path, FOLDERS)
end

---@param path string absolute
---@return boolean # whether it lies where the guest's kernel mounts its own file systems
function system.is_of_kernel(path)
  return is_in_any(path, MOUNT_POINTS)
end

---@param _ string
---@param status dejavm.core.FileStatus
---@return boolean # whether everyone may read it
function system.is_public(_, status)
  local needed = status.kind == "directory" and 5 or 4
  return status.mode & needed == needed
end

---The host's ld.so.cache changes with every library that is installed, and every dynamic program would read it. So the
---guest has none. A library that the host finds only through its cache gets a link in a folder that the loader
---searches.
---@param files dejavm.files.View
local function link_cached_libraries(files)
  local first, real_paths = nil, {}
  for _, path in ipairs(LIBRARY_FOLDERS) do
    first = first or host.kind(path .. "/libc.so.6") and files:find(path)
  end
  for name, path in pairs(first and loader_cache.read() or {}) do
    local parent = host.parent(path)
    real_paths[parent] = real_paths[parent] or core.real_path(parent)
    local folder = real_paths[parent]
    if first and folder and folder ~= first.source then
      local own = view.child(first, name)
      if not system.is_software(folder) then
        files:offer(path, view.host_node(core.real_path(path) or path, system.SOFTWARE) or view.link(path))
      end
      if not own or name:find "%.so%.%d" then
        first.children[name] = view.link(path, true)
      end
    end
  end
  local ldconfig, path = files:find "/sbin/ldconfig"
  local cache = view.host_node(loader_cache.PATH, system.SOFTWARE)
  if ldconfig and path and cache then
    files:put("/run/dejavm/ldconfig", ldconfig)
    files:put("/run/dejavm/ld.so.cache", cache)
    files:put(path, view.file(LDCONFIG, true))
  end
end

---Gives BusyBox's applets the names in /bin that the host leaves free.
---@param files dejavm.files.View
local function add_applets(files)
  local folder, applets = assert(files:make_directory "/bin"), nil
  function folder.supply(name)
    local busybox = search.program("busybox", system.SEARCH_PATH)
    applets = applets or ("\n" .. (busybox and select(2, host.run(host.quote(busybox) .. " --list")) or ""))
    return busybox and applets:find("\n" .. name .. "\n", 1, true) and view.link(busybox) or nil
  end
end

---@param files dejavm.files.View
function system.add_software(files)
  for _, path in ipairs(FOLDERS) do
    local node = view.host_node(path, system.SOFTWARE)
    local real = node and node.target and core.real_path(path)
    if node then
      files:put(path, real and not system.is_software(real) and view.host_node(real, system.SOFTWARE) or node)
    end
  end
  local settings = view.host_node("/etc", { is_software = true, owner = system.SOFTWARE.owner,
    shows = system.is_public })
  if settings then
    files:put("/etc", settings)
    for _, name in ipairs(system.HOST_SETTINGS) do
      settings.children[name] = false
    end
  end
  link_cached_libraries(files)
  add_applets(files)
end

---Adds what every Linux guest needs, even one with a root of its own.
---@param files dejavm.files.View
function system.add_skeleton(files)
  for _, path in ipairs(MOUNT_POINTS) do
    files.root.children[host.name(path)] = view.directory()
  end
  for _, path in ipairs { "/tmp", "/var/tmp" } do
    files:offer(path, view.directory(view.SHARED))
  end
  for _, path in ipairs { "/root", "/run" } do
    files:make_directory(path)
  end
  for name, content in pairs(OWN_SETTINGS) do
    local old = files:find("/etc/" .. name)
    -- An exported container has empty files here, because its engine would mount the real ones.
    local add = old and old.size == 0 and files.put or files.offer
    add(files, "/etc/" .. name, view.file(content))
  end
end

---Adds what a guest needs to make assertions; see docs/assertions.md. Our library replaces the stub that programs are
---linked with.
---@param files dejavm.files.View
function system.add_sdk(files)
  local path = "/usr/lib/" .. system.SDK_LIBRARY
  local add = files:find(path) and files.put or files.offer
  add(files, path, view.file((require "guest.libvoidstar"), true))
  files:offer("/bin/dejavm", view.file((require "guest.command"), true))
end

return system
