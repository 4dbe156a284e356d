-- Gathers files from the host into a guest's file tree, with all that the executables among them need. It finds that
-- out by reading the files, and never runs them.
local executable = require "dejavm.image.executable"
local host = require "dejavm.util.host"
local loader_cache = require "dejavm.image.loader_cache"
local runtimes = require "dejavm.image.runtimes"
local sdk = require "dejavm.image.sdk"
local search = require "dejavm.image.search"
local tree = require "dejavm.image.tree"

---@class dejavm.linux.Gatherer
---@field tree dejavm.linux.Tree
---@field variables table<string, string> the guest's environment, as given
---@field directories string[] that the guest's PATH must have
---@field missing string[] what was needed and not found, as sentences
---@field package host_libraries table<string, string>
---@field package cached_libraries table<string, string> those that the guest finds only by its ld.so.cache
---@field package seen table<string, boolean>
local gather = {}
gather.__index = gather

local SYSTEM_LIBRARIES = "/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/lib64:/usr/lib64:/lib:/usr/lib"

---@param variables table<string, string>
---@return dejavm.linux.Gatherer
function gather.new(variables)
  return setmetatable({
    tree = tree.new(), variables = variables, directories = {}, missing = {},
    host_libraries = loader_cache.read(), cached_libraries = {}, seen = {},
  }, gather)
end

---@param key string
---@return boolean is_new only the first time
function gather:is_new(key)
  local was_seen = self.seen[key]
  self.seen[key] = true
  return not was_seen
end

---@param path? string
---@return string?
local function if_library(path)
  local needs = path and host.kind(path) == "file" and executable.read(path)
  return needs and not needs.is_script and path or nil
end

---@param name string
---@param directories string
---@return string?
local function library_in(name, directories)
  for directory in directories:gmatch "[^:]+" do
    if if_library(directory .. "/" .. name) then
      return host.absolute(directory .. "/" .. name)
    end
  end
end

---@param directories? string
---@param path string of the file that names them
---@return string
local function expand(directories, path)
  local origin = host.parent(path)
  return ((directories or ""):gsub("%${?(%u+)}?", { ORIGIN = origin, LIB = "lib/x86_64-linux-gnu" }))
end

---@param name string
---@param directories string to try before the system's
---@return string?
function gather:find_library(name, directories)
  local path = name:find "/" and if_library(host.absolute(name)) or library_in(name, directories)
  if not path and if_library(self.host_libraries[name]) then
    path = self.host_libraries[name]
    self.cached_libraries[name] = path
  end
  return path or library_in(name, SYSTEM_LIBRARIES)
end

---Adds the libraries that an executable needs. It searches as the dynamic loader does: breadth first, and only once for
---each name.
---@param path string
---@param needs dejavm.linux.Needs
function gather:add_libraries(path, needs)
  local queue, loaded = { { path = path, needs = needs, rpath = "" } }, { [sdk.LIBRARY] = true }
  if (needs.interpreter or ""):find "/ld%-musl%-" then -- musl's loader is its C library too
    loaded["libc.so"], loaded["libc.musl-x86_64.so.1"] = true, true
  end
  for _, user in ipairs(queue) do
    local runpath = user.needs.runpath
    local rpath = expand(not runpath and user.needs.rpath or nil, user.path) .. ":" .. user.rpath
    local directories = table.concat({
      runpath and "" or rpath, expand(self.variables.LD_LIBRARY_PATH, path), expand(runpath, user.path),
    }, ":")
    for _, name in ipairs(user.needs.libraries) do
      local library = not loaded[name] and self:find_library(expand(name, user.path), directories)
      if library and self:is_new(library .. ":" .. rpath:gsub(":", "")) and self.tree:mirror(library) then
        queue[#queue + 1] = { path = library, needs = executable.read(library), rpath = rpath }
      elseif not library and not loaded[name] then
        table.insert(self.missing, ("the library %s, which '%s' needs, is not found"):format(name, user.path))
      end
      loaded[name] = true
    end
  end
end

---Adds a library that a program opens by name while it runs. It is no error if the host lacks the library.
---@param name string
function gather:add_library(name)
  local path = self:find_library(name, "")
  if path then
    self:add(path)
  end
end

---@param name string
---@param directories? string where to look, if not on the host's PATH
---@return string? path
function gather:add_command(name, directories)
  local path = search.program(name, directories)
  if path and not name:find "/" then
    table.insert(self.directories, host.parent(path))
  end
  return path and self:add(path) and path or nil
end

---@param path string
---@param needs dejavm.linux.Needs
function gather:add_interpreter(path, needs)
  local function check(is_found, name)
    if not is_found then
      local shown = name:gsub("\r", "\\r")
      table.insert(self.missing, ("the interpreter '%s', which '%s' needs, is not found"):format(shown, path))
    end
  end
  check(self:add(host.absolute(needs.interpreter)), needs.interpreter)
  for word in (needs.is_script and host.name(needs.interpreter) == "env" and needs.argument or ""):gmatch "[^ \t]+" do
    if not word:find "^%-" and not word:find "=" then
      return check(self:add_command(word, self.variables.PATH), word)
    end
  end
end

---Adds files whose missing libraries are no error. A program should start even if, say, one of its runtime's modules
---lacks a library.
---@param add fun(gatherer: dejavm.linux.Gatherer, path: string)
---@param path string
function gather:add_optional(add, path)
  local missing = self.missing
  self.missing = {}
  add(self, path)
  self.missing = missing
end

---@param node dejavm.linux.Node
---@param path string with no links in it
function gather:add_needs(node, path)
  local may_have_needs = tree.is_executable(node) or path:find(".so", 1, true)
  local needs = may_have_needs and self:is_new(path) and executable.read(path)
  if needs == nil and executable.is_32_bit(path) then
    -- Without the 32-bit loader the guest would say "not found", and init could not name the real cause.
    self.tree:mirror "/lib/ld-linux.so.2"
  end
  if not needs then
    return
  end
  if needs.interpreter then
    self:add_interpreter(path, needs)
  end
  if not needs.is_script then
    self:add_libraries(path, needs)
    self:add_optional(runtimes.add, path)
  end
end

---@alias dejavm.linux.Filter fun(name: string, depth: integer): any true for what is left out

---Adds the contents of a directory. The target of a link is added only if it is a file, because a directory might hold
---anything.
---@param directory dejavm.linux.Node
---@param path string
---@param depth integer
---@param omits? dejavm.linux.Filter which also says that these are a runtime's files, and no scripts to run
function gather:add_children(directory, path, depth, omits)
  for _, name in ipairs(tree.list_host(path)) do
    local child_path = host.join(path, name)
    if not (omits and omits(name, depth)) and not (path == "/" and tree.is_hidden(child_path)) then
      local child = directory.children[name] or tree.host_node(child_path)
      directory.children[name] = child
      if child and child.children then
        self:add_children(child, child_path, depth + 1, omits)
      elseif child and child.target and host.kind(child_path) == "file" then
        self:add(child_path, omits)
      elseif child and child.source and (not omits or name:find(".so", 1, true)) then
        self:add_needs(child, child_path)
      end
    end
  end
end

---Adds a file with what it needs, or a directory with all that is in it.
---@param path string absolute
---@param omits? dejavm.linux.Filter
---@return boolean is_found
function gather:add(path, omits)
  local node, real = self.tree:mirror(path)
  if node and node.children then
    self:add_children(node, real, 1, omits)
  elseif node then
    self:add_optional(runtimes.add_virtual_environment, path)
    if not omits or real:find(".so", 1, true) then
      self:add_needs(node, real)
    end
  end
  return node ~= nil
end

---Adds /etc/ld.so.cache, which lists the libraries that were gathered. So call this last.
function gather:add_loader_cache()
  if next(self.cached_libraries) then
    self:add_library "libgcc_s.so.1" -- glibc opens this library when a thread exits or is cancelled.
    self.tree:offer(loader_cache.PATH, tree.file(loader_cache.write(self.cached_libraries)))
  end
end

return gather
