-- Puts into a view the software that is installed outside the system's folders: what is on the host's PATH, and the
-- program that is to run. None of it is listed, so it enters a run only if the guest uses it.
local core = require "dejavm.core"
local executable = require "dejavm.files.executable"
local host = require "dejavm.util.host"
local project = require "dejavm.files.project"
local search = require "dejavm.files.search"
local system = require "dejavm.files.system"
local view = require "dejavm.files.view"

local installations = {}

-- This folder is on the guest's PATH in place of the host's own folders, whose names would make every run depend on the
-- user. It has whatever command the guest asks for and the host would find there.
installations.COMMANDS = "/run/dejavm/bin"

-- The only files that are shown directly in an installation's top folder. Others there may be a user's credentials.
local TOP_FILES = { ["pyvenv.cfg"] = true, ["go.env"] = true, release = true, version = true, VERSION = true }
-- In ~/.local these hold the user's data.
local DATA_FOLDERS = { share = true, state = true }
local COMMAND_FOLDERS = { bin = true, sbin = true, shims = true }
local MOST_STEPS = 16

---@param files dejavm.files.View
---@param path string of a host's directory, with no link in it
---@param shows fun(path: string, status: dejavm.core.FileStatus): boolean
local function add_folder(files, path, shows)
  local node = view.host_node(path, system.SOFTWARE)
  local directory = node and node.children and files:make_directory(path, true)
  if node and directory and not directory.source then
    node.rule = { is_software = true, owner = system.SOFTWARE.owner, shows = shows }
    node.below, directory.below = directory.below, node
  end
end

---@param path string with no link in it
---@return boolean # whether the guest sees it anyway, or never can
local function needs_nothing(path)
  return system.is_software(path) or system.is_of_kernel(path) or project.guest_path(path) ~= path
    and host.working_directory() ~= "/"
end

---Adds a folder of commands. If it is a `bin`, the folders beside it are its installation, and are added too. Where
---everyone may read the commands, files that not everyone may read are secrets, and stay hidden.
---@param files dejavm.files.View
---@param folder string
local function add_installation(files, folder)
  local real, home = core.real_path(folder), project.home() or "/"
  if not real or real == "/" or host.is_within(home, real) and not system.is_software(real) then
    return
  end
  if not needs_nothing(real) then
    local prefix, is_open = host.parent(real), system.is_public(real, assert(core.file_status(real)))
    local is_shared = assert(core.file_status(prefix)).mode & view.SHARED == view.SHARED
    local has_prefix = COMMAND_FOLDERS[host.name(real)] and not host.is_within(home, prefix) and not is_shared
      and not host.is_within(host.working_directory(), prefix)
    add_folder(files, has_prefix and prefix or real, function(path, status)
      local name = host.name(path)
      if host.parent(path) == prefix then
        local is_data = name:find "^%." or host.name(prefix) == ".local" and DATA_FOLDERS[name]
        return (status.kind ~= "file" and not is_data or TOP_FILES[name] or false)
          and (not is_open or system.is_public(path, status))
      end
      return not is_open or system.is_public(path, status)
    end)
  end
  if real ~= host.normal(folder) then
    files:offer(host.normal(folder), view.link(project.guest_path(real), true))
  end
end

---Adds the installations that a command passes through as it starts: those of its links, and of its interpreter.
---@param files dejavm.files.View
---@param path string absolute
function installations.add_for(files, path)
  for _ = 1, MOST_STEPS do
    local folder, status = core.real_path(host.parent(path)), core.file_status(path)
    if not (folder and status) then
      return
    elseif COMMAND_FOLDERS[host.name(folder)] then
      add_installation(files, host.parent(path))
    end
    local needs = status.kind == "file" and executable.read(path) or {}
    local following = status.target or needs.interpreter
    if not following then
      local node = not needs_nothing(folder) and core.is_executable(path)
        and view.host_node(host.join(folder, host.name(path)), system.SOFTWARE)
      return node and files:offer(node.source, view.unlisted(node))
    end
    path = following:find "^/" and following or host.join(folder, following)
  end
end

---A link would do for most programs. But a script may look beside the name that it was started by, and so does the
---Python of a virtual environment. Those are started by their own paths.
---@param name string
---@return dejavm.files.Node?
local function command_named(name)
  local path = search.program(name)
  if not path or core.real_path(path) == core.real_path(search.program(name, system.SEARCH_PATH) or "/") then
    return nil
  end
  local target, needs = project.guest_path(host.normal(path)), executable.read(path)
  if needs and not needs.is_script and not host.kind(host.parent(path) .. "/../pyvenv.cfg") then
    return view.link(target)
  end
  return view.file(('#!/bin/sh\nexec %s "$@"\n'):format(host.quote(target)), true)
end

---@param files dejavm.files.View
function installations.add_path(files)
  for _, folder in ipairs(search.directories()) do
    add_installation(files, folder)
    -- Tools such as pipx and Homebrew put links on PATH, to installations of their own.
    local real = core.real_path(folder) or "/usr"
    local names, kinds = {}, {} ---@type string[]?, table
    if not system.is_software(real) or real:find "^/usr/local/" then
      names, kinds = core.list_directory(real)
    end
    for i, name in ipairs(names or {}) do
      local path = kinds[i] == "link" and host.join(real, name)
      if path and host.parent(core.real_path(path) or path) ~= real and core.is_executable(path) then
        installations.add_for(files, path)
      end
    end
  end
  assert(files:make_directory(installations.COMMANDS)).supply = function(name)
    return name ~= "dejavm" and command_named(name) or nil
  end
end

return installations
