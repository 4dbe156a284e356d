-- The cryptographic digests that an audit rests on.
local core = require "dejavm.core"
local tap = require "lib.tap"

local function machine(changes)
  local recipe = { path = "build/guest/bank", arguments = { "bank" }, environment = {}, memory = 1 << 28 }
  for key, value in pairs(changes or {}) do
    recipe[key] = value
  end
  return core.machine(recipe)
end

local function digest_of(changes)
  return machine(changes):snapshot():digest()
end

local function file_holding(path, content)
  local file <close> = assert(io.open(path, "wb"))
  file:write(content)
  return path
end

tap.test("it is SHA-256", function()
  tap.is(core.digest "abc", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")
end)

tap.test("engines and input make no difference", function()
  tap.is(digest_of { engine = "interp", input = "other" }, digest_of())
end)

tap.test("all that a guest can see makes one", function()
  local program <close> = assert(io.open("build/guest/bank", "rb"))
  local path, seen = os.tmpname(), {}
  local function expect_new(what, changes)
    local digest = digest_of(changes)
    tap.is(seen[digest], nil, what .. " has the digest of")
    seen[digest] = what
  end
  expect_new "the plain machine"
  expect_new("a seed", { seed = 1 })
  expect_new("an argument", { arguments = { "bank", "" } })
  expect_new("a variable", { environment = { "A=1" } })
  expect_new("more memory", { memory = 1 << 29 })
  expect_new("a leak", { leaks = 1 })
  expect_new("the other clock", { clock = "instructions" })
  expect_new("the third clock", { clock = "both" })
  expect_new("a date", { start_ns = 1 })
  expect_new("a byte that is not loaded", { path = file_holding(path, program:read "a" .. "\0") })
  os.remove(path)
end)

tap.test("a freed page does not pass its digest on", function()
  local handle, seen = machine(), {}
  local address = string.unpack("<i8", handle:registers().rsp) - 64
  for i = 1, 50 do
    handle:enter(require("dejavm.util.names").entry.number.write, address, string.char(i % 25))
    local snapshot = handle:snapshot()
    local digest = snapshot:digest()
    snapshot:close()
    tap.is(seen[digest], i > 25 and i - 25 or nil, "the earlier write with this digest")
    seen[digest] = i
  end
end)

tap.done()
