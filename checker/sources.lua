-- Watches the functions through which a value that varies can enter a script. A replica tells what each line of the
-- script got from them, so that the checker can name the line that got different things.
local core = require "dejavm.core"
local is_script = require("dejavm.util.reproducible").is_called_by_script

local sources = {}

---@alias dejavm.Source { name: string, file?: string, line?: integer, hash: string }

local HAS_ADDRESS = { table = true, ["function"] = true, userdata = true, thread = true }

local touched = {} ---@type table<string, dejavm.Source>
local order = {} ---@type dejavm.Source[]

sources.has_read_clock = false

---Objects go by their type, since showing one would number it.
---@param value any
---@return string
local function as_text(value)
  local kind = type(value)
  return kind == "string" and value or kind == "number" and ("%q"):format(value) or kind
end

---@param name string
---@param text string what it gave
local function note(name, text)
  local file, line = core.script_line()
  local key = ("%s %s %s"):format(name, line, file)
  if not touched[key] then
    touched[key] = { name = name, file = file, line = line, hash = "" }
    order[#order + 1] = touched[key]
  end
  touched[key].hash = core.hash(touched[key].hash .. text)
end

---@param name string
---@param result any
---@param ... any
---@return any ...
local function pass_on(name, result, ...)
  -- What a command printed is not known here, so it counts as different.
  note(name, name == "io.popen" and as_text(core.host_time()) or as_text(result))
  sources.has_read_clock = sources.has_read_clock or name == "os.time" or name == "os.date"
  return result, ...
end

---@param library table
---@param name string
---@param can_vary? fun(...): boolean tells by the arguments
local function watch(library, name, can_vary)
  local key = name:match "[^.]*$"
  local original = library[key]
  library[key] = function(...)
    if is_script() and (not can_vary or can_vary(...)) then
      return pass_on(name, original(...))
    end
    return original(...)
  end
end

local function watch_pairs()
  local original = pairs
  rawset(_G, "pairs", function(map)
    if is_script() and type(map) == "table" and not getmetatable(map) then
      local keys = {}
      for key in original(map) do
        keys[#keys + 1] = as_text(key)
      end
      note("pairs", table.concat(keys, "\0"))
    end
    return original(map)
  end)
end

function sources.watch()
  for _, name in ipairs { "os.time", "os.date", "os.clock", "os.tmpname", "io.popen", "math.random" } do
    watch(_G[name:match "^%a+"], name)
  end
  watch(_G, "tostring", function(value) return HAS_ADDRESS[type(value)] end)
  watch(_G, "next")
  watch(require "dejavm", "dejavm.host_time")
  watch_pairs()
end

---What the script has got since the last call, in order; nil if nothing.
---@return dejavm.Source[]?
function sources.take()
  local taken = order
  touched, order = {}, {}
  return taken[1] and taken or nil
end

---Adds those of one run's that the other did not get alike at the same line.
---@param found dejavm.Source[]
---@param ours? dejavm.Source[]
---@param theirs? dejavm.Source[]
function sources.add_unlike(found, ours, theirs)
  for i, source in ipairs(ours or {}) do
    local other = theirs and theirs[i]
    if not other or other.name ~= source.name or other.line ~= source.line then
      break -- the script has taken another way
    end
    found[#found + 1] = other.hash ~= source.hash and source or nil
  end
end

return sources
