-- Finds a program by its name on the host.
local core = require "dejavm.core"
local host = require "dejavm.util.host"
local validate = require "dejavm.util.validate"

local search = {}

---@param directories? string as in PATH; by default the host's
---@return string[] directories absolute
function search.directories(directories)
  local list = {}
  for directory in ((directories or os.getenv "PATH" or "/usr/bin:/bin") .. ":"):gmatch "([^:]*):" do
    list[#list + 1] = host.normal(directory)
  end
  return list
end

---A version manager such as pyenv, rbenv or asdf puts a folder of shims on PATH. A shim chooses a version by variables
---and files that the guest does not have. So the manager is asked on the host, with its command `which`.
---@param path string of an executable
---@return string? path itself unless it is a shim; nil for a shim that passes on to the rest of PATH
local function behind_shim(path)
  local prefix, name = path:match "^(.*)/shims/([^/]+)$"
  local manager_name = prefix and host.name(prefix):gsub("^%.", "")
  for _, directory in ipairs(prefix and { prefix .. "/bin", table.unpack(search.directories()) } or {}) do
    local manager = host.join(directory, manager_name)
    if core.is_executable(manager) then
      local _, output = host.run(("%s which %s 2>/dev/null"):format(host.quote(manager), host.quote(name)))
      local chosen = output:match "^(/[^\n]*)\n$"
      return chosen and core.is_executable(chosen) and chosen or nil
    end
  end
  return path
end

---@param name string a name or a path
---@param directories? string as in PATH; by default the host's
---@return string? path absolute
function search.program(name, directories)
  if name:find("/", 1, true) then
    return behind_shim(host.absolute(name)) or search.program(host.name(name), directories)
  end
  for _, directory in ipairs(search.directories(directories)) do
    local path = host.join(directory, name)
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
