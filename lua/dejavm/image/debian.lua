-- Fetches Debian's cloud kernel through the host's apt, without root and without installing it.
local files = require "dejavm.util.files"
local host = require "dejavm.util.host"
local validate = require "dejavm.util.validate"

local debian = {}

local PACKAGE = "linux-image-cloud-amd64"
local ADVICE = "give a kernel with --kernel FILE (a bzImage or vmlinux)"

---@param directory string
---@param options string for apt
---@return string? path of the package
---@return string? complaint
local function download(directory, options)
  local _, dependencies = host.run(("LC_ALL=C apt-cache %s depends %s"):format(options, PACKAGE))
  local name = dependencies:match "Depends: (linux%-image%-%d[%w.+~-]*)"
  if not name then
    return nil, "apt knows no such package"
  end
  local command = ("cd %s && apt-get %s -qq download %s"):format(host.quote(directory), options, name)
  local succeeded, output = host.run(command)
  return succeeded and host.matches(directory, "%.deb$")[1] or nil, output
end

---The host's package lists may be missing, or name a version that is gone; only root can update them.
---@param directory string
---@return string? path
---@return string? complaint
local function download_with_own_lists(directory)
  host.make_parents(directory .. "/lists/partial/")
  -- The host's apt hooks are meant for the host's own package lists, so they must not run for ours.
  local configuration = assert(io.open(directory .. "/apt.conf", "w"))
  configuration:write(([[
    Dir::State::Lists "%s/lists"; Dir::Cache "%s"; Acquire::Languages "none";
    #clear APT::Update::Pre-Invoke;
    #clear APT::Update::Post-Invoke;
    #clear APT::Update::Post-Invoke-Success;
  ]]):format(directory, directory))
  configuration:close()
  local options = "-c " .. host.quote(directory .. "/apt.conf")
  local _, output = host.run(("apt-get %s -qq update"):format(options))
  local path, complaint = download(directory, options)
  return path, output .. (complaint or "")
end

---@param path string
---@return string image the bzImage
---@return table<string, string> modules the files of /lib/modules, by their names alone
local function unpack_package(path)
  local image, modules = nil, {}
  local function take(member, read)
    if member.kind == "file" and member.path:find "/vmlinuz[^/]*$" then
      image = read()
    elseif member.kind == "file" and member.path:find "/lib/modules/" then
      modules[host.name(member.path)] = read()
    end
  end
  host.unpack(path, "file", host.name(path), function(member, read)
    if member.path:find "^data%.tar" then
      host.unpack(read(), "bytes", host.name(path), take)
    end
  end)
  if not image then
    validate.fail("%s holds no kernel; %s", host.name(path), ADVICE)
  end
  return image --[[@as string]], modules
end

---@return string image the bzImage
---@return table<string, string> modules the files of /lib/modules, by their names alone
function debian.fetch_kernel()
  if not host.run "command -v apt-get && command -v apt-cache" then
    validate.fail("cannot fetch Debian's kernel, as there is no apt-get on PATH; %s", ADVICE)
  end
  local directory <close> = files.temporary_directory "to fetch Debian's kernel into"
  io.stderr:write(("dejavm: fetching Debian's %s into the cache\n"):format(PACKAGE))
  local path, complaint = download(directory.path, "")
  if not path then
    path, complaint = download_with_own_lists(directory.path)
  end
  if not path then
    validate.fail("cannot fetch %s; %s\n%s", PACKAGE, ADVICE, (complaint or ""):match "^(.-)%s*$")
  end
  return unpack_package(path --[[@as string]])
end

return debian
