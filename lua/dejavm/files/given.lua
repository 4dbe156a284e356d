-- Puts into a view the paths that the user names: the program, `with`, `mounts`, and the files that are arguments.
local core = require "dejavm.core"
local executable = require "dejavm.files.executable"
local host = require "dejavm.util.host"
local loader_cache = require "dejavm.files.loader_cache"
local project = require "dejavm.files.project"
local search = require "dejavm.files.search"
local system = require "dejavm.files.system"
local validate = require "dejavm.util.validate"
local view = require "dejavm.files.view"

local given = {}

-- A file of up to this size is read when the machine is made, so a script may remove or rewrite it afterwards.
local MOST_HELD_BYTES = 16 << 20

---@class dejavm.files.Given
---@field typed string
---@field real string on the host, with no link in it
---@field target? string where the guest is to see it, if not at its own path
---@field node? dejavm.files.Node of a file that has been read already

---Checks a path that the user has named.
---@param typed string
---@param target? string
---@return dejavm.files.Given
function given.check(typed, target)
  local real, message = core.real_path(typed)
  if not real then
    validate.fail("cannot put a path into the guest: %s", message)
  elseif system.is_of_kernel(target or real) then
    validate.fail("cannot put '%s' into the guest, which has its own /dev, /proc and /sys", target or typed)
  elseif host.kind(real) == "other" then
    validate.fail("cannot put '%s' into the guest: it is neither a regular file nor a directory", typed)
  end
  ---@cast real string
  local node = view.host_node(real, {})
  if node and node.kind == "file" and node.size <= MOST_HELD_BYTES and not system.is_software(real) then
    node.content, message = core.read_part(real, 0, node.size)
    node.size = #(node.content or validate.fail("cannot put a file into the guest: %s", message))
  end
  return { typed = typed, real = real, target = target, node = node and node.content and node }
end

---Returns whether an argument names a file that the guest is to have. A link in the project does not bring in a file
---from outside. With a root of its own, an absolute path means the root's own file.
---@param argument string
---@param has_root boolean
---@return boolean
function given.is_named_file(argument, has_root)
  if not host.read(argument, 0) or has_root and argument:find "^/" then
    return false
  end
  local real, directory = assert(core.real_path(argument)), host.working_directory()
  return not system.is_of_kernel(real) and not system.is_of_kernel(host.normal(argument))
    and (host.is_within(real, directory) or not host.is_within(host.normal(argument), directory))
end

---@param name string
---@param directories string
---@return string? path
local function library_in(name, directories)
  for directory in directories:gmatch "[^:]+" do
    local path = host.absolute(directory .. "/" .. name)
    if host.kind(path) == "file" and executable.read(path) then
      return path
    end
  end
end

---Lists the libraries that an executable finds through its own search paths or LD_LIBRARY_PATH, as the loader does.
---@param path string
---@param library_path? string
---@return string[] paths
---@return string? missing a sentence about a library that the host lacks too
local function own_libraries(path, library_path)
  local function expand(directories, owner)
    return ((directories or ""):gsub("%${?(%u+)}?", { ORIGIN = host.parent(owner), LIB = "lib/x86_64-linux-gnu" }))
  end
  local found, seen, missing = {}, { [system.SDK_LIBRARY] = true }, nil
  local queue = { { path = assert(core.real_path(path)), rpath = "" } }
  for _, user in ipairs(queue) do
    local needs = executable.read(user.path) or { libraries = {} }
    local rpath = expand(not needs.runpath and needs.rpath or nil, user.path) .. ":" .. user.rpath
    local directories = table.concat({
      needs.runpath and "" or rpath, expand(library_path, path), expand(needs.runpath, user.path),
    }, ":")
    for _, name in ipairs(needs.libraries) do
      local library = not seen[name] and (name:find "/" and library_in(host.name(name),
        host.parent(expand(name, user.path))) or library_in(name, directories))
      if library then
        found[#found + 1], queue[#queue + 1] = library, { path = library, rpath = rpath }
      elseif not seen[name] and not name:find "^libc[.]" and not loader_cache.finds(name) then
        missing = missing or ("the library %s, which '%s' needs, is not found"):format(name, user.path)
      end
      seen[name] = true
    end
  end
  return found, missing
end

---Lists the files outside the system's folders that an executable cannot start without.
---@param path string absolute
---@param variables table<string, string> of the guest
---@return string[] paths
---@return string? missing a sentence about one that the host lacks too
function given.needs_of(path, variables)
  local needs = executable.read(path)
  if not needs then
    return {}
  end
  local paths, missing = own_libraries(path, variables.LD_LIBRARY_PATH)
  local interpreter = needs.interpreter
  for word in (needs.is_script and host.name(interpreter or "") == "env" and needs.argument or ""):gmatch "[^ \t]+" do
    if not word:find "^%-" and not word:find "=" then
      interpreter = not (search.program(word, variables.PATH) or search.program(word, system.SEARCH_PATH)) and word
        or nil
      break
    end
  end
  if interpreter and not host.kind(interpreter) then
    missing = ("the interpreter '%s', which '%s' needs, is not found"):format((interpreter:gsub("\r", "\\r")), path)
  elseif interpreter then
    paths[#paths + 1] = interpreter
  end
  return paths, missing
end

---@param files dejavm.files.View
---@param path string in the guest
---@param real string
---@return boolean # whether the guest sees there all of what the host has at `real`
local function is_shown(files, path, real)
  local node = files:find(path)
  return node ~= nil and node.source == real and not (node.children and node.rule.shows)
end

---@param item dejavm.files.Given
---@param rule dejavm.files.Rule
---@return dejavm.files.Node
local function node_of(item, rule)
  local node = item.node or view.host_node(item.real, rule)
    or validate.fail("cannot put '%s' into the guest: it has gone", item.typed)
  node.rule, node.user, node.group = rule, rule.owner.user, rule.owner.group
  return node
end

---Returns the path by which the guest finds what was typed. Its working directory is /project, so `..` leads to `/`.
---@param item dejavm.files.Given
---@return string
function given.guest_path(item)
  return item.target or item.typed:find "^/" and project.guest_path(host.normal(item.typed))
    or host.normal(project.PATH .. "/" .. item.typed)
end

---@param files dejavm.files.View
---@param item dejavm.files.Given
---@param rule dejavm.files.Rule
function given.add(files, item, rule)
  local own = project.guest_path(item.real)
  if item.target then
    return files:put(item.target, node_of(item, rule))
  elseif not is_shown(files, own, item.real) or item.node and not files:find(own).rule.is_software then
    files:put(own, node_of(item, rule))
  end
  -- An executable finds its own files from its real path, so its other names are links.
  local function other_name()
    return core.is_executable(item.real) and view.link(own) or node_of(item, rule)
  end
  for _, path in ipairs { given.guest_path(item), project.guest_path(host.normal(item.typed)) } do
    if not is_shown(files, path, item.real) and path ~= "/" and not system.is_of_kernel(path) then
      files:put(path, other_name())
    end
  end
  local beside = host.parent(host.working_directory())
  if own == item.real and host.is_within(beside, own) then
    project.lead_to(files, "/", beside)
  elseif own == item.real and host.is_within(own, beside) and not system.is_software(own) then
    files:offer(host.normal("/" .. own:sub(#beside + 1)), view.link(own, true))
  end
end

return given
