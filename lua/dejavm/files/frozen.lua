-- `--freeze` writes all that a run took from the host into one file, a frozen image. With `--image`, a run takes all of
-- that from the file, and nothing from the host.
--
-- Whatever a machine takes from the host is a fact: a string with a key. Machines that see the same `files` as the same
-- user share one set of facts. A script may change the host between two machines, so a fact that is not what the first
-- machine found is also kept under the number of its machine.
local core = require "dejavm.core"
local overwriting = require "dejavm.util.overwriting"
local serial = require "dejavm.util.serial"
local validate = require "dejavm.util.validate"

local frozen = {}

local FORMAT, VERSION = "dejavm-image", 1

---A value is a table of its own, so that the file holds a large one once, however many facts have it.
---@alias dejavm.files.Fact table<integer, (string|integer)[]> by machine, with what the first found under 0

local taken ---@type table<string, table<string, dejavm.files.Fact>>? for --freeze; by set, and then by key
local stored, stored_path ---@type table<string, table<string, dejavm.files.Fact>>?, string? from --image
local values = {} ---@type table<string|integer, (string|integer)[]>
local machine_counts = {} ---@type table<string, integer>

function frozen.start_freezing()
  taken = taken or {}
end

---@param path string
function frozen.open(path)
  if path == stored_path then
    return
  end
  overwriting.check_named(path, "the image")
  local is_read, description = pcall(core.load_bundle, path)
  if not is_read and not description:find "is a recording" then
    error(description, 0)
  end
  local is_decoded, content = pcall(serial.decode, is_read and description or "")
  if not is_decoded or content.format ~= FORMAT or type(content.sets) ~= "table" then
    validate.fail("%s is not a frozen image; --freeze writes one", path)
  elseif content.version ~= VERSION then
    validate.fail("%s is an image of version %s, and this DejaVM reads version %d", path, content.version, VERSION)
  end
  stored, stored_path = content.sets, path
end

---@param path string
function frozen.save(path)
  core.save_bundle(path, serial.encode { format = FORMAT, version = VERSION, sets = taken }, {}, {})
end

---@return boolean
function frozen.is_freezing()
  return taken ~= nil
end

---@return boolean # whether facts come from an image
function frozen.is_in_use()
  return stored ~= nil
end

---Goes through every value that the image has for a key.
---@param key string
---@return (string|integer)[]
function frozen.all(key)
  local found = {}
  for _, facts in pairs(stored or {}) do
    for _, value in pairs(facts[key] or {}) do
      found[#found + 1] = value[1]
    end
  end
  return found
end

---@param kind integer
---@param number integer
---@param path string
---@return string key of the answer to a question
function frozen.key_of(kind, number, path)
  return ("%d %d %s"):format(kind, number, path)
end

---Gives the value of a fact. `take` gets it from the host. If the image lacks the fact, the error names it as `what`.
---Without `what`, the fact needs nothing of the host, and `take` is called then too.
---@alias dejavm.files.Facts fun(key: string, take: (fun(): any), what?: string): any

---@param set string
---@return dejavm.files.Facts # for the next machine
function frozen.facts(set)
  machine_counts[set] = (machine_counts[set] or 0) + 1
  local machine = machine_counts[set]
  if stored and not stored[set] then
    validate.fail("the image %s has no machine with this user and these `files`", stored_path)
  end
  return function(key, take, what)
    local fact = stored and stored[set][key]
    if stored and not fact and what then
      error(("the image %s lacks %s, which the run that was frozen did not use"):format(stored_path, what), 0)
    end
    local value = fact and (fact[machine] or fact[0])[1] or take()
    if taken then
      taken[set], values[value] = taken[set] or {}, values[value] or { value }
      fact = taken[set][key] or { [0] = values[value] }
      taken[set][key], fact[machine] = fact, fact[0] ~= values[value] and values[value] or nil
    end
    return value
  end
end

return frozen
