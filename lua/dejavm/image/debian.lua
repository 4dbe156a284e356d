-- Fetches a kernel through the host's apt, without root and without installing it.
local files = require "dejavm.util.files"
local host = require "dejavm.util.host"
local shell = require "dejavm.util.shell"
local tables = require "dejavm.util.tables"
local validate = require "dejavm.util.validate"

local debian = { FLAVOUR = "-cloud-amd64" }

-- The default kernel is the first of these that apt knows. The first two are pinned releases, for Debian 12 and 13. The
-- others name the newest kernel of a series, for when Debian has dropped those, for its later releases, and for Ubuntu.
local PINNED = { "linux-image-6.12.122+deb12-cloud-amd64", "linux-image-6.12.117+deb13-cloud-amd64" }
local NEWEST = { "linux-image-6.12-cloud-amd64", "linux-image-cloud-amd64", "linux-image-virtual" }
local ADVICE = "give a kernel with --kernel FILE (a bzImage or vmlinux)"

---Lists the packages of one kernel. Debian 13 has it in one package. Debian sid and Ubuntu have its modules apart, and
---sid its executable too.
---@param name string
---@param options string for apt
---@return string[] names none if apt does not know the package
local function packages_of(name, options)
  local names, seen, queue = {}, { [name] = true }, { name }
  for _, package in ipairs(queue) do
    local _, shown = host.run(("LC_ALL=C apt-cache %s --no-all-versions show %s"):format(options,
      host.quote((package:gsub("[.+]", "[%0]"):gsub(".+", "^%0$")))))
    names[#names + 1] = shown:find "\nFilename: " and package:find "%-%d+%.%d+%.%d" and package or nil
    for needed in (shown:match "\nDepends: ([^\n]*)" or ""):gmatch "linux%-%l+%-%d[%w.+~-]*" do
      local is_part = needed:find "^linux%-image" or needed:find "^linux%-binary" or needed:find "^linux%-modules"
      queue[#queue + 1], seen[needed] = is_part and not seen[needed] and needed or nil, true
    end
  end
  return names
end

---@param directory string
---@param options string for apt
---@param choices string[] packages, of which the first that apt knows is taken
---@return string[]? paths of the packages
---@return string? complaint
local function download(directory, options, choices)
  for _, choice in ipairs(choices) do
    local names = packages_of(choice, options)
    if names[1] then
      io.stderr:write(("dejavm: fetching %s into the cache\n"):format(names[1]))
      local succeeded, output = host.run(("cd %s && apt-get %s -qq download %s"):format(host.quote(directory), options,
        shell.quote(names)))
      return succeeded and host.matches(directory, "%.deb$") or nil, output
    end
  end
  return nil, "apt knows no such package"
end

---The host's package lists may be missing, or name a version that is gone; only root can update them.
---@param directory string
---@param choices string[]
---@return string[]? paths
---@return string? complaint
local function download_with_own_lists(directory, choices)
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
  local paths, complaint = download(directory, options, choices)
  return paths, output .. (complaint or "")
end

---@param paths string[]
---@return string image the bzImage
---@return table<string, string> modules the files of /lib/modules, by their names alone
local function unpack_packages(paths)
  local image, modules = nil, {}
  local function take(member, read)
    if member.kind == "file" and member.path:find "/vmlinuz[^/]*$" then
      image = read()
    elseif member.kind == "file" and member.path:find "/lib/modules/" then
      modules[host.name(member.path)] = read()
    end
  end
  for _, path in ipairs(paths) do
    host.unpack(path, "file", host.name(path), function(member, read)
      if member.path:find "^data%.tar" then
        host.unpack(read(), "bytes", host.name(path), take)
      end
    end)
  end
  return image or validate.fail("%s holds no kernel; %s", host.name(paths[1]), ADVICE), modules
end

---@return boolean
function debian.has_apt()
  return (host.run "command -v apt-get && command -v apt-cache")
end

---@param release? string by default the pinned one
---@return string image the bzImage
---@return table<string, string> modules the files of /lib/modules, by their names alone
function debian.fetch_kernel(release)
  local what = release and "the kernel " .. release or "a kernel"
  if not debian.has_apt() then
    validate.fail("cannot fetch %s, as there is no apt-get on PATH; %s", what, ADVICE)
  end
  local directory <close> = files.temporary_directory "to fetch a kernel into"
  local wanted = release and { "linux-image-" .. release } or PINNED
  local paths, complaint = download(directory.path, "", wanted)
  if not paths then
    paths, complaint = download_with_own_lists(directory.path, tables.joined(wanted, not release and NEWEST or nil))
  end
  if not paths then
    validate.fail("cannot fetch %s; %s%s\n%s", what, ADVICE,
      release and ", or one of the releases that `apt-cache search cloud-amd64` lists" or "",
      (complaint or ""):match "^(.-)%s*$")
  end
  return unpack_packages(assert(paths))
end

return debian
