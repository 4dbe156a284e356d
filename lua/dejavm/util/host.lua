-- Paths, files and commands of the host.
local core = require "dejavm.core"
local validate = require "dejavm.util.validate"

local host = {}

---@param path string
---@return string
function host.parent(path)
  return path:match "^(.+)/[^/]*$" or (path:sub(1, 1) == "/" and "/" or ".")
end

---@param path string
---@return string
function host.name(path)
  return path:match "[^/]*$"
end

---@param directory string
---@param name string
---@return string
function host.join(directory, name)
  return directory == "/" and "/" .. name or directory .. "/" .. name
end

---@return string
function host.working_directory()
  return core.real_path "." or "/"
end

---@param path string
---@return string
function host.absolute(path)
  return path:sub(1, 1) == "/" and path or host.join(host.working_directory(), path)
end

---Makes a path absolute, and takes out each "." and "..", without following links.
---@param path string
---@param directory? string that a relative path starts from; by default the working directory
---@return string
function host.normal(path, directory)
  local names = {}
  for name in (path:find "^/" and path or (directory or host.working_directory()) .. "/" .. path):gmatch "[^/]+" do
    if name == ".." then
      names[#names] = nil
    elseif name ~= "." then
      names[#names + 1] = name
    end
  end
  return "/" .. table.concat(names, "/")
end

---@param path string
---@param directory string
---@return boolean # whether the path is that directory, or lies below it
function host.is_within(path, directory)
  return path == directory or path:find(host.join(directory, ""), 1, true) == 1
end

---@param path string
---@return string? kind of what the path leads to: "file", "directory" or "other"
function host.kind(path)
  local real = core.real_path(path)
  local status = real and core.file_status(real)
  return status and status.kind
end

---@param path string
---@param size? integer at most so much
---@return string? content of a regular file
function host.read(path, size)
  local file <close> = host.kind(path) == "file" and io.open(path, "rb") or nil
  return file and (file:read(size or "a") or "")
end

---Returns the sorted paths of the files in a directory whose names match a pattern.
---@param directory string
---@param pattern string
---@return string[]
function host.matches(directory, pattern)
  local paths = {}
  for _, name in ipairs(core.list_directory(directory) or {}) do
    paths[#paths + 1] = name:find(pattern) and host.join(directory, name) or nil
  end
  return paths
end

---Makes the directories that lead to a path, if it can.
---@param path string
function host.make_parents(path)
  for slash in path:gmatch "()/" do
    core.make_directory(path:sub(1, slash --[[@as integer]]))
  end
end

---@param path string
function host.remove_all(path)
  if (core.file_status(path) or {}).kind == "directory" then
    for _, child in ipairs(host.matches(path, "")) do
      host.remove_all(child)
    end
  end
  os.remove(path)
end

---@param word string
---@return string word for the shell
function host.quote(word)
  return "'" .. word:gsub("'", [['\'']]) .. "'"
end

---@param word string
---@return string word for a command that the user reads
function host.quote_if_needed(word)
  return word:match "^[%w_./:=,@%%+-]+$" or host.quote(word)
end

---@param command string for the shell
---@return boolean succeeded
---@return string output with its errors
function host.run(command)
  local pipe = assert(io.popen(("(%s) </dev/null 2>&1"):format(command)))
  local output = pipe:read "a"
  return pipe:close() == true, output
end

---Calls `visit` for each member of an archive, with a function that reads the member.
---@param source string
---@param origin "file"|"bytes"|"stream"
---@param title string what to call it in an error
---@param visit fun(member: dejavm.core.Member, read: fun(): string)
function host.unpack(source, origin, title, visit)
  local function checked(result, message)
    if result == nil then
      validate.fail("cannot unpack %s: %s", title, message)
    end
    return result
  end
  local archive = checked(core.open_archive(source, origin))
  local function read()
    return checked(archive:read())
  end
  local member = checked(archive:next())
  while member do
    visit(member, read)
    member = checked(archive:next())
  end
  archive:close()
end

---@param bytes string in any common compression, or none
---@param title string
---@return string
function host.decompress(bytes, title)
  local content = ""
  host.unpack(bytes, "stream", title, function(_, read)
    content = read()
  end)
  return content
end

return host
