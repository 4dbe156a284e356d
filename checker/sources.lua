-- A source is a function through which a script can get a value that varies between runs, such as os.time. A replica
-- reports a hash of what each line of the script got from each source, so that the checker can name the line that got
-- different values.
local core = require "dejavm.core"
local is_script = require("dejavm.util.reproducible").is_called_by_script

local sources = {}

---@alias dejavm.Source { name: string, file?: string, line?: integer, hash: string }

local HAS_ADDRESS = { table = true, ["function"] = true, userdata = true, thread = true }

local touched = {} ---@type table<string, dejavm.Source>
local order = {} ---@type dejavm.Source[]

sources.has_read_clock = false

---An object is represented by its type only, since converting it to text would give it a number and so change the run.
---@param value any
---@return string
local function as_text(value)
  local kind = type(value)
  if kind == "number" then
    return ("%q"):format(value)
  end
  return kind == "string" and value or kind
end

---@param name string
---@param text string The value that the source gave.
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
---@param can_vary? fun(...): boolean Tells from the arguments whether the result can vary.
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

---Gives the sources that the script has used since the last call, in order, or nil if it has used none.
---@return dejavm.Source[]?
function sources.take()
  local taken = order
  touched, order = {}, {}
  return taken[1] and taken or nil
end

---Adds to `found` the sources that gave two runs different values at the same line.
---@param found dejavm.Source[]
---@param ours? dejavm.Source[]
---@param theirs? dejavm.Source[]
function sources.add_differing(found, ours, theirs)
  for i, source in ipairs(ours or {}) do
    local other = theirs and theirs[i]
    if not other or other.name ~= source.name or other.line ~= source.line then
      break -- The two runs have taken different paths through the script.
    end
    if other.hash ~= source.hash then
      found[#found + 1] = source
    end
  end
end

return sources
