-- A view is the tree of files that a guest can see. Its upper part is planned beforehand. Below a directory that stands
-- for one of the host's, nothing is looked at until the guest asks for it.
--
-- A link is only ever given to the guest as a link. The guest's kernel follows it within the view, so no link leads to
-- anything that the view lacks.
local answers = require "dejavm.files.answers"
local core = require "dejavm.core"
local host = require "dejavm.util.host"
local raw_next = require("dejavm.util.reproducible").raw_next
local validate = require "dejavm.util.validate"

---@alias dejavm.files.Kind "file"|"directory"|"link"

---Says how the host's files below a directory appear to the guest.
---@class dejavm.files.Rule
---@field is_software? boolean they all have one time, and no hard links, so it does not matter when they were installed
---@field owner? { user: integer, group: integer } or else they keep their owners
---@field as_root? { user: integer, group: integer } of the owners that they keep, these become root
---@field has_whole_seconds? boolean their times are cut to seconds, as most archives keep them
---@field shows? fun(path: string, status: dejavm.core.FileStatus): boolean whether the guest may see this of the host

---@class dejavm.files.Node
---@field kind dejavm.files.Kind
---@field mode integer
---@field user? integer
---@field group? integer
---@field target? string of a link
---@field source? string the host's path that it stands for, with no link in it
---@field rule? dejavm.files.Rule
---@field content? string of a file, in place of what is at `source`
---@field size? integer
---@field time_ns? integer on the host; a file without it has a fixed time
---@field identity? string equal for the hard links of one file
---@field links? integer
---@field children? table<string, dejavm.files.Node|false> that were planned; false hides a name of the host
---@field found? table<string, dejavm.files.Node> the directories that have been found below `source`
---@field below? dejavm.files.Node another directory, which shows through where this one has nothing
---@field supply? fun(name: string): dejavm.files.Node? makes up a child that is not listed
---@field is_unlisted? boolean only a guest that knows the name finds it, so it does not enter other runs

---@class dejavm.files.View
---@field root dejavm.files.Node
local view = {}
view.__index = view

view.PLAIN, view.EXECUTABLE, view.SHARED = tonumber("644", 8), tonumber("755", 8), tonumber("1777", 8)

local MOST_NAME_BYTES = 255

---@param mode? integer
---@return dejavm.files.Node
function view.directory(mode)
  return { kind = "directory", mode = mode or view.EXECUTABLE, children = {}, found = {} }
end

---@param target string
---@param is_unlisted? boolean
---@return dejavm.files.Node
function view.link(target, is_unlisted)
  return { kind = "link", mode = tonumber("777", 8), target = target, is_unlisted = is_unlisted }
end

---@param node dejavm.files.Node
---@return dejavm.files.Node node
function view.unlisted(node)
  node.is_unlisted = true
  return node
end

---@param content string
---@param is_executable? any
---@return dejavm.files.Node
function view.file(content, is_executable)
  return { kind = "file", mode = is_executable and view.EXECUTABLE or view.PLAIN, content = content, size = #content }
end

---@param path string of the host, with no link before its last name
---@param rule dejavm.files.Rule
---@return dejavm.files.Node? # nil if nothing is there, or a device, a socket or a pipe
function view.host_node(path, rule)
  local status = core.file_status(path)
  if not status or status.kind == "other" or rule.shows and not rule.shows(path, status) then
    return nil
  end
  local node, owner = status --[[@as dejavm.files.Node]], rule.owner or status
  node.source, node.rule, node.user, node.group = path, rule, owner.user, owner.group
  node.time_ns = status.time_ns - (rule.has_whole_seconds and status.time_ns % 1000000000 or 0)
  if rule.as_root and node.user == rule.as_root.user then
    node.user, node.group = 0, node.group ~= rule.as_root.group and node.group or 0
  end
  if node.kind == "directory" then
    node.children, node.found = {}, {}
  end
  return node
end

---@return dejavm.files.View
function view.new()
  return setmetatable({ root = view.directory() }, view)
end

---A link on the host may have taken a directory's place since the guest saw it.
---@param directory dejavm.files.Node
---@return string? path of the host, if the directory stands for one
local function source_of(directory)
  return directory.source and core.real_path(directory.source) == directory.source and directory.source or nil
end

---@param directory dejavm.files.Node
---@param name string
---@return dejavm.files.Node?
function view.child(directory, name)
  local known = directory.children[name]
  if known == nil then
    known = directory.found[name]
  end
  if known ~= nil then
    return known or nil
  end
  local source, lower = source_of(directory), directory.below and view.child(directory.below, name)
  local node = source and view.host_node(host.join(source, name), directory.rule)
  if node and node.children and lower and lower.children then
    node.below = lower
  end
  node = node or lower or directory.supply and directory.supply(name)
  directory.found[name] = node and node.children and node or nil
  return node
end

---@param directory dejavm.files.Node
---@return table<string, dejavm.files.Kind>? kinds by name
---@return integer? errno if the host refuses
function view.list(directory)
  local kinds, source = directory.below and view.list(directory.below) or {}, source_of(directory)
  local names, host_kinds, errno = {}, {}, nil ---@type string[]?, table, integer?
  if source then
    names, host_kinds, errno = core.list_directory(source)
  end
  for i, name in ipairs(names or {}) do
    local kind = host_kinds[i]
    if kind == "unknown" or directory.rule.shows then
      kind = (view.host_node(host.join(assert(source), name), directory.rule) or {}).kind
    end
    kinds[name] = kind ~= "other" and kind or kinds[name]
  end
  for name, node in raw_next, directory.children do
    kinds[name] = node and (kinds[name] or not node.is_unlisted) and node.kind or nil
  end
  return names and kinds, errno
end

---@param path string absolute, with no link before its last name
---@return dejavm.files.Node?
function view:at(path)
  local node = self.root ---@type dejavm.files.Node?
  for name in path:gmatch "[^/]+" do
    node = node and node.children and view.child(node, name) or nil
  end
  return node
end

---Follows a path as the guest will.
---@param path string absolute
---@return dejavm.files.Node? node
---@return string? path with no links in it
function view:find(path)
  local real = answers.resolve(path, function(step) return self:at(step) end)
  return real and self:at(real), real
end

---Follows a path, and makes the directories that are missing on the way.
---@param path string absolute
---@param is_unlisted? boolean
---@return dejavm.files.Node? directory unless a file is in the way
function view:make_directory(path, is_unlisted)
  local real = answers.resolve(path, function(step)
    local node, parent, name = self:at(step), self:at(host.parent(step)), host.name(step)
    if not node and parent and parent.children and #name <= MOST_NAME_BYTES then
      node = view.directory()
      parent.children[name], node.is_unlisted = node, is_unlisted
    elseif node and node.children then
      node.is_unlisted = is_unlisted and node.is_unlisted
    end
    return node
  end)
  local node = real and self:at(real)
  return node and node.children and node or nil
end

---Puts a node in place of what is at a path. Where both are directories, the old one shows through.
---@param path string absolute
---@param node dejavm.files.Node
function view:put(path, node)
  local old, real = self:find(path)
  if node.children and old and old.children then
    node.below, path = old, assert(real)
  end
  if path == "/" then
    self.root = node
    return
  end
  local parent, name = self:make_directory(host.parent(path), node.is_unlisted), host.name(path)
  if not parent or #name > MOST_NAME_BYTES then
    validate.fail("cannot put '%s' into the guest: %s", path,
      parent and "the name is too long" or "its parent is not a directory there")
  end
  assert(parent).children[name] = node
end

---Does the same as `put`, but only if nothing is at the path yet and its parents can be directories.
---@param path string absolute
---@param node dejavm.files.Node
---@return boolean is_put
function view:offer(path, node)
  local parent = self:make_directory(host.parent(path), node.is_unlisted)
  if not parent or path == "/" or view.child(parent, host.name(path)) then
    return false
  end
  parent.children[host.name(path)] = node
  return true
end

---Reads a small file.
---@param path string absolute
---@return string?
function view:read(path)
  local node = self:find(path)
  return node and node.kind == "file" and (node.content or host.read(node.source)) or nil
end

---@param node? dejavm.files.Node
---@return boolean
function view.is_executable(node)
  return node ~= nil and node.kind == "file" and node.mode & tonumber("111", 8) ~= 0
end

return view
