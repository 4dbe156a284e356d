-- Reads and writes the files that the user names, and makes DejaVM's own directories. A failure raises an error that
-- says what the file is for.
local core = require "dejavm.core"
local host = require "dejavm.util.host"
local validate = require "dejavm.util.validate"

local files = {}

local ZEROS_AT_A_TIME = 1 << 20

---@param action string as "read the trace PATH"
---@param result any of a function of `io`
---@param problem? string which may start with the path
---@return any result
local function insist(action, result, problem)
  return result or validate.fail("cannot %s: %s", action, (tostring(problem):gsub("^.*: ", "")))
end

---@param path string
---@param what string
---@param stream? file* to read in place of the file
---@return string
function files.read(path, what, stream)
  local action = ("read %s %s"):format(what, path)
  local file <close> = not stream and insist(action, io.open(path, "rb")) or nil
  return insist(action, (stream or file):read "a")
end

---A device, a pipe or an open descriptor cannot be replaced, only written to.
---@param path string
---@return boolean
local function is_stream(path)
  return host.kind(path) == "other" or (path:find "^/dev/std" or path:find "^/dev/fd/" or path:find "^/proc/") ~= nil
end

---@param path string
---@param action string
---@return dejavm.core.Replacement
local function start_replacement(path, action)
  if host.kind(path) then -- A read-only file must not be replaced.
    insist(action, io.open(path, "r+b")):close()
  end
  return insist(action, core.start_replacement(path))
end

---Writes a file. An earlier file of that name stays as it is unless the new one is written completely.
---@param path string
---@param what string
---@param fill fun(write: fun(bytes: string), skip: fun(size: integer)) `skip` adds so many zeros
function files.write(path, what, fill)
  local action, is_direct = ("write %s to %s"):format(what, path), is_stream(path)
  local file = is_direct and insist(action, io.open(path, "ab")) or start_replacement(path, action)
  local _ <close> = setmetatable({}, { __close = function() file:close() end })
  local function write(bytes)
    insist(action, file:write(bytes))
  end
  fill(write, function(size)
    if is_direct then
      for left = size, 1, -ZEROS_AT_A_TIME do
        write(("\0"):rep(math.min(left, ZEROS_AT_A_TIME)))
      end
    elseif size > 0 then
      insist(action, file --[[@as dejavm.core.Replacement]]:skip(size))
    end
  end)
  insist(action, (is_direct and file.flush or file.finish)(file))
end

---Checks that a file can be written, so that a run is not wasted. A file that already exists is not changed.
---@param path string
---@param what string
function files.check_writable(path, what)
  local action = ("write %s to %s"):format(what, path)
  if is_stream(path) then
    insist(action, io.open(path, "a+b")):close() -- Opening a pipe only for writing would wait for its reader.
  else
    start_replacement(path, action):close()
  end
end

---@param purpose string as "to format a disk in"
---@return { path: string } directory which is removed, with all in it, when it is closed
function files.temporary_directory(purpose)
  local path, problem = core.make_private_directory(host.absolute(os.getenv "TMPDIR" or "/tmp") .. "/dejavm-")
  if not path then
    validate.fail("cannot make a directory %s: %s", purpose, problem)
  end
  return setmetatable({ path = path }, { __close = function(directory) host.remove_all(directory.path) end })
end

return files
