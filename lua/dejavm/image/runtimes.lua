-- Adds the files that some programs need besides their libraries, such as Python's standard library.
local host = require "dejavm.util.host"

local runtimes = {}

local MULTIARCH = "x86_64-linux-gnu"

---@type dejavm.linux.Filter
local function omits_nothing() end

-- These folders are left out, because they are large and are no part of the standard library that programs import.
-- Installed packages come with a virtual environment, or by --with.
local PYTHON_EXTRAS = { test = true, idlelib = true, ["site-packages"] = true, ["dist-packages"] = true }

---@type dejavm.linux.Filter
local function omits_python_extras(name, depth)
  return depth == 1 and (PYTHON_EXTRAS[name] or name:find "^config%-") or name:find "%.opt%-%d%.pyc$"
    or name:find "%.pyo$"
end

---@param gatherer dejavm.linux.Gatherer
---@param prefix string
---@param version string
local function add_python(gatherer, prefix, version)
  for _, library in ipairs { "/lib/python", "/lib64/python" } do
    gatherer:add(prefix .. library .. version, omits_python_extras)
  end
end

---@type dejavm.linux.Filter
local function omits_perl_extras(name)
  return name == "CORE" or name == "site_perl" or name:find "%.pod$"
end

---@param gatherer dejavm.linux.Gatherer
---@param prefix string
local function add_perl(gatherer, prefix)
  local directories = host.matches(prefix .. "/lib", "^5%.[%d.]+$")
  for _, place in ipairs { "share/perl", "lib/perl5", "lib64/perl5", "lib/" .. MULTIARCH .. "/perl" } do
    table.insert(directories, prefix .. "/" .. place)
  end
  table.insert(directories, host.kind(prefix .. "/share/perl") and ("%s/lib/%s/perl-base"):format(prefix, MULTIARCH)
    or prefix .. "/share/perl5")
  for _, directory in ipairs(directories) do
    gatherer:add(directory, omits_perl_extras)
  end
end

---Adds the headers and libraries of one of Debian's packages. All of /usr/include would be ten times as much.
---@param gatherer dejavm.linux.Gatherer
---@param package string
local function add_development_files(gatherer, package)
  local list = "/var/lib/dpkg/info/" .. package
  for path in (host.read(list .. ":amd64.list") or host.read(list .. ".list") or ""):gmatch "[^\n]+" do
    if not path:find "^/usr/share/" and not path:find "san[._]" then
      gatherer.tree:mirror(path)
    end
  end
end

---@param compiler string the executable that compiles
---@param packages string[] where %s is the version
---@return fun(gatherer: dejavm.linux.Gatherer, prefix: string, version: string)
local function gcc_adder(compiler, packages)
  return function(gatherer, prefix, version)
    for _, name in ipairs { compiler, "collect2", "lto-wrapper", "liblto_plugin.so" } do
      gatherer:add(("%s/lib/gcc/%s/%s/%s"):format(prefix, MULTIARCH, version, name))
      gatherer:add(("%s/libexec/gcc/%s/%s/%s"):format(prefix, MULTIARCH, version, name))
    end
    for _, name in ipairs { "as", "ld", MULTIARCH .. "-as", MULTIARCH .. "-ld" } do
      gatherer:add(prefix .. "/bin/" .. name)
    end
    for _, package in ipairs { "libc6-dev", "linux-libc-dev", "libgcc-%s-dev", table.unpack(packages) } do
      add_development_files(gatherer, package:format(version))
    end
    gatherer:add_library "libm.so.6"
    gatherer:add_library "libmvec.so.1"
  end
end

---@param gatherer dejavm.linux.Gatherer
---@param prefix string
local function add_openssl(gatherer, prefix)
  gatherer:add(prefix .. "/lib/ssl/openssl.cnf")
  gatherer:add(("%s/lib/%s/ossl-modules"):format(prefix, MULTIARCH))
end

-- A runtime is recognised by the name of its executable, after links have been followed. A pattern's capture is the
-- version.
local RUNTIMES = {
  { "^python(%d%.%d+t?)[dm]*$", add_python },
  { "^perl[%d.]*$", add_perl },
  { "^x86_64%-linux%-gnu%-gcc%-(%d+)$", gcc_adder("cc1", {}) },
  { "^x86_64%-linux%-gnu%-g%+%+%-(%d+)$", gcc_adder("cc1plus", { "libstdc++-%s-dev" }) },
  { "^openssl$", add_openssl },
}

---@param gatherer dejavm.linux.Gatherer
---@param path string of an ELF file, with no links in it
function runtimes.add(gatherer, path)
  for _, runtime in ipairs(RUNTIMES) do
    local version = host.name(path):match(runtime[1])
    if version then
      runtime[2](gatherer, host.parent(host.parent(path)), version)
    end
  end
end

---Python finds its virtual environment from the path that it is started by, and not from the target of that link.
---@param gatherer dejavm.linux.Gatherer
---@param path string
function runtimes.add_virtual_environment(gatherer, path)
  local prefix = path:match "^(.*)/bin/python[%d.]*$"
  local settings = prefix and gatherer:is_new(prefix .. "/pyvenv.cfg") and host.read(prefix .. "/pyvenv.cfg")
  if not settings then
    return
  end
  gatherer:add(prefix .. "/pyvenv.cfg")
  gatherer:add(prefix .. "/lib", omits_nothing)
  gatherer.tree:mirror(prefix .. "/lib64")
  local home, version = settings:match "home *= *(/[^\n]*)", settings:match "version[_%a]* *= *(%d+%.%d+)"
  if home and version then
    gatherer:add(("%s/python%s"):format(home, version))
  end
end

return runtimes
