-- The tree of a guest's files before they are packed. Only three things are taken from a file of the host: its name,
-- its content, and whether it is executable.
local core = require "dejavm.core"
local host = require "dejavm.util.host"
local overwriting = require "dejavm.util.overwriting"
local validate = require "dejavm.util.validate"

---@class dejavm.linux.Node
---@field kind "file"|"directory"|"link"
---@field mode integer
---@field children? table<string, dejavm.linux.Node>
---@field target? string of a link
---@field source? string the host's file that has the content, or else:
---@field content? string
---@field size? integer
---@field time? integer of the original; never packed, see bytecode.lua
---@field first_page? string packed in place of the content's start

---@class dejavm.linux.Tree
---@field root dejavm.linux.Node
local tree = {}
tree.__index = tree

local MOST_LINKS, MOST_NAME_BYTES = 40, 255
local OWNER_EXECUTES, STICKY = tonumber("100", 8), tonumber("1000", 8)
local PLAIN, EXECUTABLE, SHARED = tonumber("644", 8), tonumber("755", 8), tonumber("1777", 8)

---The guest's kernel mounts its own file systems here.
tree.MOUNT_POINTS = { "/dev", "/proc", "/sys" }

---@param is_shared? boolean like /tmp
---@return dejavm.linux.Node
function tree.directory(is_shared)
  return { kind = "directory", mode = is_shared and SHARED or EXECUTABLE, children = {} }
end

---@param target string
---@return dejavm.linux.Node
function tree.link(target)
  return { kind = "link", mode = SHARED & ~STICKY, target = target }
end

---@param content string
---@param is_executable? any
---@return dejavm.linux.Node
function tree.file(content, is_executable)
  return { kind = "file", mode = is_executable and EXECUTABLE or PLAIN, content = content, size = #content }
end

---@param status dejavm.core.FileStatus|dejavm.core.Member
---@return dejavm.linux.Node? node with no content; none for a device, socket or pipe
function tree.node_like(status)
  if status.kind == "directory" then
    return tree.directory(status.mode & STICKY ~= 0)
  elseif status.kind == "link" then
    return tree.link(status.target or "")
  elseif status.kind == "file" then
    return { kind = "file", mode = status.mode & OWNER_EXECUTES ~= 0 and EXECUTABLE or PLAIN, time = status.time }
  end
end

---@param path string
---@return dejavm.linux.Node? node without its children
function tree.host_node(path)
  local status, message = core.file_status(path)
  if not status then
    validate.fail("cannot put a file into the guest: %s", message)
  end
  ---@cast status -nil
  local node = tree.node_like(status)
  if node and node.kind == "file" then
    overwriting.check_read(path, "one of the guest's files")
    node.source, node.size = path, status.size
  end
  return node
end

---@param node dejavm.linux.Node
---@return boolean
function tree.is_executable(node)
  return node.kind == "file" and node.mode == EXECUTABLE
end

---@param path string with no links in it
---@return boolean
function tree.is_hidden(path)
  for _, mount_point in ipairs(tree.MOUNT_POINTS) do
    if (path .. "/"):sub(1, #mount_point + 1) == mount_point .. "/" then
      return true
    end
  end
  return false
end

---@return dejavm.linux.Tree
function tree.new()
  return setmetatable({ root = tree.directory() }, tree)
end

---@param pending string[] a stack
---@param path string
local function push_names(pending, path)
  for name in path:reverse():gmatch "[^/]+" do
    pending[#pending + 1] = name ~= "." and name:reverse() or nil
  end
end

---Follows a path as the guest will. Links never lead out of the tree.
---@param path string
---@param make? fun(path: string): dejavm.linux.Node? supplies what is missing
---@return dejavm.linux.Node? node
---@return string path with no links in it
function tree:find(path, make)
  local pending, nodes, paths, depth, links = {}, { self.root }, { "/" }, 1, 0
  push_names(pending, path)
  while #pending > 0 do
    local name, children = table.remove(pending), nodes[depth].children
    if not children or #name > MOST_NAME_BYTES then
      return nil, path
    elseif name == ".." then
      depth = math.max(depth - 1, 1)
    else
      local here = host.join(paths[depth], name)
      local node = children[name] or make and make(here)
      children[name] = node
      if not node or links > MOST_LINKS then
        return nil, path
      elseif node.target then
        links, depth = links + 1, node.target:sub(1, 1) == "/" and 1 or depth
        push_names(pending, node.target)
      else
        depth = depth + 1
        nodes[depth], paths[depth] = node, here
      end
    end
  end
  return nodes[depth], paths[depth]
end

---Adds a path of the host, and the links and directories on the way, but not what a directory holds.
---@param path string absolute
---@return dejavm.linux.Node? node none if the host lacks it, or the guest could not see it
---@return string path with no links in it
function tree:mirror(path)
  local real = core.real_path(path)
  if not real or tree.is_hidden(real) then
    return nil, path
  end
  return self:find(path, function(missing)
    return not tree.is_hidden(missing) and tree.host_node(missing) or nil
  end)
end

---Puts a file, link or directory in place of what is at a path, and makes its parents. A directory keeps its children.
---@param path string
---@param node dejavm.linux.Node
function tree:put(path, node)
  local parent_path, name = path:match "^(.-)([^/]*)/*$"
  local parent = self:find(parent_path, function() return tree.directory() end)
  if not parent or not parent.children or #name > MOST_NAME_BYTES then
    validate.fail("cannot put '%s' into the guest: %s", path,
      #name > MOST_NAME_BYTES and "the name is too long" or "its parent is not a directory there")
  end
  ---@cast parent -?
  local old = node.children and self:find(path)
  if old and old.children then
    old.mode = math.max(old.mode, node.mode)
  elseif name ~= "" and name ~= "." and name ~= ".." then
    parent.children[name] = node
  end
end

---Does the same as `put`, but only if nothing is at the path yet and its parents can be directories.
---@param path string
---@param node dejavm.linux.Node
function tree:offer(path, node)
  local parent = self:find(host.parent(path), function() return tree.directory() end)
  if parent and parent.children then
    parent.children[host.name(path)] = parent.children[host.name(path)] or node
  end
end

---@param path string
---@return string[] names
function tree.list_host(path)
  local names, message = core.list_directory(path)
  if not names then
    validate.fail("cannot put a directory into the guest: %s", message)
  end
  return names --[[@as string[] ]]
end

return tree
