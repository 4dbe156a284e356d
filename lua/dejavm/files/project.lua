-- The project is the host's working directory. The guest sees it at /project, wherever it lies on the host.
local core = require "dejavm.core"
local host = require "dejavm.util.host"
local system = require "dejavm.files.system"
local view = require "dejavm.files.view"

local project = { PATH = "/project" }

-- The guest has a use of its own for these folders, so none of them can be just another name for the project.
local OWN_FOLDERS = { "/", "/tmp", "/var", "/var/tmp", "/root", "/run", "/etc", "/home" }

---@return string? path of the user's home directory on the host, with no link in it
function project.home()
  local home = os.getenv "HOME"
  return home and home:find "^/" and core.real_path(home) or nil
end

---@param directory string
---@return boolean
local function is_own_folder(directory)
  for _, folder in ipairs(OWN_FOLDERS) do
    if directory == folder then
      return true
    end
  end
  return system.is_software(directory) and not (directory:find "^/opt/" or directory:find "/src/")
end

---Returns the path at which the guest sees one of the host's.
---@param path string absolute, with no "." or ".." in it
---@return string
function project.guest_path(path)
  local directory = host.working_directory()
  if not host.is_within(path, directory) or is_own_folder(directory) and system.is_software(path) then
    return path
  end
  return host.normal(project.PATH .. "/" .. path:sub(#directory + 1))
end

---Makes the names that are missing in one directory lead to those of another. They are not listed.
---@param files dejavm.files.View
---@param path string
---@param other string
function project.lead_to(files, path, other)
  local directory = files:make_directory(path, true)
  local earlier = directory and directory.supply
  if directory and directory ~= files:find(other) then
    function directory.supply(name)
      local target = files:find(other)
      local is_there = target and target.children and (target.children[name] or target.source
        and view.child(target, name))
      return is_there and view.link(host.join(other, name)) or earlier and earlier(name)
    end
  end
end

---@param files dejavm.files.View
---@param rule dejavm.files.Rule
function project.add(files, rule)
  local directory, home = host.working_directory(), project.home()
  local node = assert(view.host_node(directory, rule))
  node.mode = view.EXECUTABLE -- A copy of the project often has another mode here, as one that `mktemp -d` made does.
  files.root.children[host.name(project.PATH)] = node
  for _, hidden in ipairs { "/dev", "/proc", "/sys", home } do
    local parent = hidden ~= directory and host.is_within(hidden, directory)
      and files:at(host.parent(host.normal(project.PATH .. "/" .. hidden:sub(#directory + 1))))
    if parent then
      parent.children[host.name(hidden)] = false
    end
  end
end

---Makes the project's path on the host lead to it too. That path enters a run only if the guest asks for it.
---@param files dejavm.files.View
---@param keeps_others boolean what the view has at that path stays
function project.add_host_path(files, keeps_others)
  local directory, as_typed = host.working_directory(), os.getenv "PWD" or ""
  if is_own_folder(directory) then
    return directory ~= "/" and project.lead_to(files, directory, project.PATH)
  elseif not host.is_within(directory, project.PATH) and not system.is_of_kernel(directory) then
    local add = keeps_others and files.offer or files.put
    add(files, directory, view.link(project.PATH, true))
  end
  if as_typed:find "^/" and core.real_path(as_typed) == directory and not system.is_of_kernel(as_typed) then
    files:offer(host.normal(as_typed), view.link(project.PATH, true))
  end
end

return project
