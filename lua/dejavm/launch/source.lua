-- Compiles the user's Lua files. Lua itself takes CRLF, a UTF-8 byte-order mark and a #! line.
local host = require "dejavm.util.host"
local validate = require "dejavm.util.validate"

local source = {}

-- A UTF-16 file starts with a byte-order mark or with two ASCII characters, in either byte order.
local UTF16_STARTS = { "^\255\254", "^\254\255", "^[^\0]\0[^\0]\0", "^\0[^\0]\0[^\0]" }

---Refuses a UTF-16 file with a clear message. Lua itself would only complain of an unexpected symbol.
---@param path string
local function refuse_utf16(path)
  local start = host.read(path, 4) or ""
  for _, pattern in ipairs(UTF16_STARTS) do
    if start:find(pattern) then
      validate.fail("%s is saved as UTF-16, which Lua cannot read; save it as UTF-8", path)
    end
  end
end

---@param path string
---@return function? chunk
---@return string? problem
function source.compile(path)
  refuse_utf16(path)
  local chunk, problem = loadfile(path, "t")
  if problem and problem:find "^attempt to load a binary chunk" then
    problem = path .. " starts with an escape character, as compiled Lua and coloured output do; give plain Lua source"
  end
  return chunk, problem
end

---This searcher for `require` never finds a module. It is there to inspect each file before Lua's own searcher loads
---it.
---@param name string
local function inspect_module(name)
  local path = package.searchpath(name, package.path)
  if path then
    refuse_utf16(path)
  end
end

---Lets `require` find the modules in a directory.
---@param directory string
function source.add_modules(directory)
  package.path = ("%s/?.lua;%s/?/init.lua;%s"):format(directory, directory, package.path)
  if package.searchers[2] ~= inspect_module then
    table.insert(package.searchers, 2, inspect_module)
  end
end

return source
