-- The user's cache of kernels and boots. No result depends on it: an entry that is missing, damaged or cannot be
-- written is made again. Each entry is written under another name and then renamed, so processes can share the cache
-- without locks.
local core = require "dejavm.core"
local host = require "dejavm.util.host"

local cache = {}

local CHECKSUM_BYTES = 32

---@param name string
---@return string?
local function variable(name)
  local value = os.getenv(name)
  return value ~= "" and value or nil
end

---@return string path which may not exist yet
function cache.directory()
  local base = variable "XDG_CACHE_HOME" or (variable "HOME" or "/nonexistent") .. "/.cache"
  return variable "DEJAVM_CACHE" or base .. "/dejavm"
end

---@param name string
---@return string
function cache.path(name)
  return cache.directory() .. "/" .. name
end

---Makes the directories that lead to an entry, if it can.
---@param name string
---@return string path
function cache.prepare(name)
  local path = cache.path(name)
  host.make_parents(path)
  return path
end

---An entry's file is its content and then a checksum.
---@param name string
---@return string? content
function cache.read(name)
  local file <close> = io.open(cache.path(name), "rb")
  local status = core.file_status(cache.path(name))
  if not file or not status or status.size < CHECKSUM_BYTES then
    return nil
  end
  local content = file:read(status.size - CHECKSUM_BYTES)
  return content and file:read(CHECKSUM_BYTES) == core.hash(content) and content or nil
end

---Does the same as cache.read, but maps the file into memory, which suits a large entry.
---@param name string
---@return dejavm.core.Mapping? content
---@return string? hash of the content
function cache.map(name)
  local content, checksum = core.map_file(cache.path(name), CHECKSUM_BYTES)
  return content and checksum == core.hash(content) and content or nil, checksum
end

local has_warned = false

---@param problem? string which may start with a path
function cache.warn_unwritable(problem)
  if not has_warned then
    has_warned = true
    io.stderr:write(("dejavm: warning: cannot write to the cache %s: %s. What it lacks is fetched or made again for "
      .. "each run; set DEJAVM_CACHE to a directory that can be written\n"):format(cache.directory(),
      (tostring(problem):gsub("^.*: ", ""))))
  end
end

---@param name string
---@param content string
function cache.write(name, content)
  local is_written, problem = pcall(core.replace_file, cache.prepare(name), content .. core.hash(content))
  if not is_written then
    cache.warn_unwritable(problem)
  end
end

---@param name string
---@param make fun(): string
---@return string content
function cache.remember(name, make)
  local content = cache.read(name)
  if not content then
    content = make()
    cache.write(name, content)
  end
  return content
end

return cache
