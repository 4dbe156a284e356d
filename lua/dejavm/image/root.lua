-- Makes the guest's root file system, from the host's files or from --root, and finds the program in it.
local core = require "dejavm.core"
local gather = require "dejavm.image.gather"
local host = require "dejavm.util.host"
local sdk = require "dejavm.image.sdk"
local search = require "dejavm.image.search"
local tree = require "dejavm.image.tree"
local validate = require "dejavm.util.validate"

local root = {}

---@class dejavm.linux.Root
---@field tree dejavm.linux.Tree
---@field program string its path in the guest
---@field search_path string for PATH

local SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

local SETTINGS = {
  passwd = "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n",
  group = "root:x:0:\nnogroup:x:65534:\n",
  hostname = "dejavm\n",
  hosts = "127.0.0.1 localhost dejavm\n::1 localhost\n",
  ["nsswitch.conf"] = "passwd: files\ngroup: files\nhosts: files\n",
}

---@param files dejavm.linux.Tree
local function add_skeleton(files)
  for _, mount_point in ipairs(tree.MOUNT_POINTS) do
    files.root.children[host.name(mount_point)] = tree.directory()
  end
  for _, path in ipairs { "/tmp", "/var/tmp" } do
    files:offer(path, tree.directory(true))
  end
  for _, path in ipairs { "/root", "/run" } do
    files:offer(path, tree.directory())
  end
  for name, content in pairs(SETTINGS) do
    local old = files:find("/etc/" .. name)
    -- An exported container has empty files here, because its engine would mount the real ones.
    if old and old.size == 0 then
      files:put("/etc/" .. name, tree.file(content))
    end
    files:offer("/etc/" .. name, tree.file(content))
  end
end

---@param files dejavm.linux.Tree
---@param name string a value of TERM
local function add_terminal_description(files, name)
  local entry = ("/terminfo/%s/%s"):format(name:sub(1, 1), name)
  local content = name:find "^%w[^/]*$"
    and (host.read("/etc" .. entry) or host.read("/lib" .. entry) or host.read("/usr/share" .. entry))
  if content then
    files:offer("/usr/share" .. entry, tree.file(content))
  end
end

---@param path string given to --with
---@return string path with no links in it
local function check_with(path)
  local real, message = core.real_path(path)
  if not real then
    validate.fail("cannot put a path into the guest: %s", message)
  elseif tree.is_hidden(real) then
    validate.fail("cannot put '%s' into the guest, which has its own /dev, /proc and /sys", path)
  elseif host.kind(real) == "other" then
    validate.fail("cannot put '%s' into the guest: it is neither a regular file nor a directory", path)
  end
  return real --[[@as string]]
end

---Adds a shell and the basic commands. The host's /bin/sh is preferred, because BusyBox's shell would run its own
---applets in place of the programs in the image.
---@param gatherer dejavm.linux.Gatherer
local function add_userland(gatherer)
  gatherer:add "/bin/sh"
  local busybox = search.program("busybox", SEARCH_PATH)
  if busybox and gatherer:add(busybox) then
    local succeeded, applets = host.run(host.quote(busybox) .. " --list")
    for applet in (succeeded and applets or ""):gmatch "[^\n/]+" do
      gatherer.tree:offer("/bin/" .. applet, tree.link(busybox))
    end
  end
end

---@param variables table<string, string>
---@return boolean
local function names_locale(variables)
  for name in pairs(variables) do
    if name == "LANG" or name:find "^LC_" then
      return true
    end
  end
  return false
end

---@param directories string[]
---@return string
local function search_path_with(directories)
  local path = SEARCH_PATH
  for i = #directories, 1, -1 do
    path = (":" .. path .. ":"):find(":" .. directories[i] .. ":", 1, true) and path or directories[i] .. ":" .. path
  end
  return path
end

---@param gatherer dejavm.linux.Gatherer
---@param name string
---@return string path
local function add_program(gatherer, name)
  local path = search.program(name) or search.fail_not_found(name)
  check_with(path)
  if not core.is_executable(path) then
    validate.fail("cannot run '%s': it is not an executable file", name)
  end
  gatherer:add_command(name)
  if gatherer.missing[1] then
    validate.fail("cannot run '%s': %s", name, gatherer.missing[1])
  end
  return path
end

---A command that the host finds by its name is found by that name in the guest too.
---@param gatherer dejavm.linux.Gatherer
---@param path string absolute
local function add_with(gatherer, path)
  local program = core.is_executable(path) and search.program(path) or path
  gatherer:add(program)
  if program ~= path then -- The path is a pyenv shim.
    gatherer.tree:offer(path, tree.link(program))
  end
  if search.program(host.name(path)) == program then
    gatherer:add_command(host.name(path))
  end
end

---@param request dejavm.linux.Request
---@return string? program if there is none to look for, or if it is one of the script's own files
local function own_program(request)
  return request.is_node and "" or request.contents.files[request.program] and request.program
end

---@param request dejavm.linux.Request
---@param variables table<string, string>
---@return dejavm.linux.Root
local function from_host(request, variables)
  local gatherer = gather.new(variables)
  local program = own_program(request) or add_program(gatherer, request.program)
  for _, name in ipairs(request.contents.programs) do
    if name ~= "sh" and name ~= "dejavm" and search.program(name) then
      add_program(gatherer, name)
    end
  end
  for _, path in ipairs(request.with) do
    check_with(path)
    add_with(gatherer, host.absolute(path))
  end
  for _, argument in ipairs(request.args) do
    if host.read(argument, 0) then
      gatherer:add(host.absolute(argument))
    end
  end
  if names_locale(variables) then
    gatherer:add "/usr/lib/locale"
  end
  add_userland(gatherer)
  gatherer:add_loader_cache()
  return { tree = gatherer.tree, program = program, search_path = search_path_with(gatherer.directories) }
end

---@param files dejavm.linux.Tree
---@param path string in the guest
---@param source string on the host
local function copy_all(files, path, source)
  local node = not tree.is_hidden(path) and tree.host_node(source)
  if node then
    files:put(path, node)
    for _, name in ipairs(node.children and tree.list_host(source) or {}) do
      copy_all(files, host.join(path, name), host.join(source, name))
    end
  end
end

---@param files dejavm.linux.Tree
---@param archive string
local function unpack_all(files, archive)
  host.unpack(archive, "file", ("the root '%s'"):format(archive), function(member, read)
    local node = tree.node_like(member)
    if member.kind == "hard link" then
      local parent = files:find(host.parent(member.target))
      node = parent and parent.children and parent.children[host.name(member.target)]
      if not node or node.children then
        validate.fail("in '%s', the hard link '%s' lacks its file '%s'", archive, member.path, member.target)
      end
    elseif node and node.kind == "file" then
      node.content = read()
      node.size = #node.content
    end
    if node then
      files:put(member.path, node)
    end
  end)
end

---@param files dejavm.linux.Tree
---@param name string
---@param directories string
---@return string? path
local function find_inside(files, name, directories)
  if name:find "/" then
    directories = name:find "^/" and "/" or files:find(host.working_directory()) and host.working_directory() or "/"
  end
  for directory in directories:gmatch "[^:]+" do
    local path = name:find "^/" and name or host.join(directory, name)
    local node = files:find(path)
    if node and tree.is_executable(node) then
      return path
    end
  end
end

---Makes the file system from --root. An argument brings in a file from the host only if it is a relative path. An
---absolute path means the root's own file.
---@param request dejavm.linux.Request
---@param variables table<string, string>
---@return dejavm.linux.Root
local function from_given_root(request, variables)
  local files, real, message = tree.new(), core.real_path(request.root)
  if not real then
    validate.fail("cannot read the root: %s", message)
  elseif host.kind(real) == "directory" then
    copy_all(files, "/", real)
  else
    unpack_all(files, request.root)
  end
  for _, path in ipairs(request.with) do
    copy_all(files, host.absolute(path), check_with(path))
  end
  for _, argument in ipairs(request.args) do
    if not argument:find "^/" and host.read(argument, 0) then
      copy_all(files, host.absolute(argument), check_with(argument))
    end
  end
  local program = own_program(request) or find_inside(files, request.program, variables.PATH or SEARCH_PATH)
  if not program then
    validate.fail("program '%s' not found in the root '%s'", request.program, request.root)
  end
  return { tree = files, program = program, search_path = SEARCH_PATH }
end

---@param request dejavm.linux.Request
---@param variables table<string, string> the environment that was given
---@return dejavm.linux.Root
function root.make(request, variables)
  local made = (request.root and from_given_root or from_host)(request, variables)
  for path, content in pairs(request.contents.files) do
    made.tree:put(path, tree.file(content, content:find "^#!" or content:find "^\127ELF"))
  end
  sdk.add_files(made.tree)
  for _, name in ipairs(request.contents.programs) do -- BusyBox or `files` may provide the program.
    if not find_inside(made.tree, name, variables.PATH or made.search_path) then
      validate.fail("program '%s' not found %s", name, request.root and "in the root" or "on PATH")
    end
  end
  add_skeleton(made.tree)
  if request.tty then
    add_terminal_description(made.tree, variables.TERM)
  end
  return made
end

---Returns a root file system with no programs.
---@return dejavm.linux.Tree
function root.bare()
  local files = tree.new()
  add_skeleton(files)
  return files
end

return root
