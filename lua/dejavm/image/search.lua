-- Finds a program by its name on the host.
local core = require "dejavm.core"
local host = require "dejavm.util.host"
local validate = require "dejavm.util.validate"

local search = {}

local SHIM_BYTES = 1024

---@param root string of pyenv
---@return string versions separated by colons or spaces
local function chosen_versions(root)
  local versions = os.getenv "PYENV_VERSION"
  local directory = host.working_directory() ---@type string?
  while (versions or "") == "" and directory do
    versions = host.read(host.join(directory, ".python-version"))
    directory = directory ~= "/" and host.parent(directory) or nil
  end
  return versions or host.read(root .. "/version") or ""
end

---A pyenv shim is a script that runs many more scripts to choose a Python. This function makes the same choice without
---running them.
---@param path string
---@return string? path itself unless it is a shim; none for a shim that passes on to the rest of PATH
local function behind_shim(path)
  local root = path:find "/shims/[^/]+$" and (host.read(path, SHIM_BYTES) or ""):match '\nexport PYENV_ROOT="(.-)"'
  if not root then
    return path
  end
  for version in chosen_versions(root):gmatch "[^:%s]+" do
    local candidates = host.matches(root .. "/versions", "^" .. version:gsub("%p", "%%%0") .. "%.[%d.]+$")
    table.sort(candidates, function(a, b) return #a > #b or (#a == #b and a > b) end)
    table.insert(candidates, 1, ("%s/versions/%s"):format(root, version))
    for _, prefix in ipairs(candidates) do
      if core.is_executable(prefix .. "/bin/" .. host.name(path)) then
        return prefix .. "/bin/" .. host.name(path)
      end
    end
  end
end

---@param name string a name or a path
---@param directories? string as in PATH; by default the host's
---@return string? path absolute
function search.program(name, directories)
  if name:find("/", 1, true) then
    return behind_shim(host.absolute(name)) or search.program(host.name(name), directories)
  end
  for directory in ((directories or os.getenv "PATH" or "/usr/bin:/bin") .. ":"):gmatch "([^:]*):" do
    local path = host.join(host.absolute(directory == "" and "." or directory), name)
    local found = core.is_executable(path) and behind_shim(path)
    if found then
      return found
    end
  end
end

---@param name string
---@return any # never
function search.fail_not_found(name)
  local hint = core.is_executable(name) and ("; for the one here, write ./%s"):format(name) or ""
  return validate.fail("program '%s' not found on PATH%s", name, hint)
end

return search
