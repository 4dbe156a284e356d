-- Snapshot anywhere, restore anywhere, and the run ends as if nothing had happened.
local dejavm = require "dejavm"
local finish = require "lib.finish"
local puppet = require "lib.puppet"
local tap = require "lib.tap"

local PAGE, SIGSEGV = puppet.PAGE, 11

---Tries every exit of a short run, and a seeded choice from a long one.
---@param options table
---@param points? integer about how many to choose
---@return string output
local function restores_anywhere(options, points)
  points = points or 40
  local used <close> = dejavm.machine(options)
  local walker <close> = dejavm.machine(options)
  local expected = finish(used)
  local exits = select(2, used:time())
  for exit = 0, exits do
    local snapshot <close> = walker:snapshot()
    if exits <= 2 * points or math.random(exits) <= points then
      local fresh <close> = snapshot:branch()
      tap.is(finish(fresh), expected, "a fresh machine from exit " .. exit)
      used:restore(snapshot)
      tap.is(used:hash(), walker:hash(), "just restored to exit " .. exit)
      tap.is(finish(used), expected, "a used machine from exit " .. exit)
    end
    walker:run { exits = 1 }
  end
  tap.is(finish(walker), expected, "the machine that was snapshotted")
  return expected.output
end

tap.test("across munmap, mprotect, mremap, madvise, brk and read", function()
  local file = "t/guests/mappings.c"
  local options = { program = "build/t/mappings", args = { file }, with = { file }, stdin = "input" }
  local output = restores_anywhere(options, os.getenv "TEST_ENGINE" == "interp" and 8 or nil)
  local native <close> = assert(io.popen("printf input | build/t/mappings " .. file))
  tap.is(output, native:read "a")
end)

tap.test("with x87, SSE and flags live in two threads", function()
  tap.is(restores_anywhere { program = "build/t/vectors" }, "kept\nkept\n")
end)

tap.test("with AVX", function()
  local options = { program = "build/t/vectors", args = { "avx" } }
  tap.is(restores_anywhere(options), "kept\nkept\n")
end)

tap.test("with AVX in a model that lacks it, where it either is refused or is state", function()
  local options = { program = "build/t/vectors", args = { "avx" }, cpu = "x86-64-v2" }
  local vm <close> = dejavm.machine(options)
  tap.is(restores_anywhere(options), vm:run().signal_name == "SIGILL" and "" or "kept\nkept\n")
end)

for name, options in pairs {
  ["threads and faults to come"] = {
    program = "build/guest/bank", args = { "2" }, seed = 3,
    faults = { { at = "2ms", kind = "flip", address = "balance" }, { kind = "short", syscall = "write", count = 9 } },
  },
  ["timed waits"] = { program = "build/t/threads.musl", args = { "timeouts" } },
  ["a deadlock"] = { program = "build/t/threads.musl", args = { "deadlock" } },
  ["a crash"] = { program = "build/t/endings", args = { "wild_write" } },
} do
  tap.test("with " .. name, function() restores_anywhere(options, 15) end)
end

tap.test("with traps that are settled at run time", function()
  restores_anywhere({ program = "build/t/traps.musl" }, 4)
end)

tap.test("a doubtful instruction stays trapped however often it is rerun", function()
  local vm <close> = dejavm.machine { program = "build/t/doubtful" }
  vm:run { mark = "ready" }
  local base <close>, expected = vm:snapshot(), finish(vm)
  local branches = {}
  for round = 1, 12 do
    vm:restore(base)
    tap.is(finish(vm), expected, "restore " .. round)
    branches[round] = base:branch()
  end
  for round, branch in ipairs(branches) do
    tap.is(finish(branch), expected, "branch " .. round)
    branch:close()
  end
end)

tap.test("a restore takes back what the VMM wrote into a clean page", function()
  local vm <close> = puppet.start { stdin = "secret" }
  local base <close> = vm:snapshot()
  tap.is(puppet.call(vm, "read", 0, vm:symbol "buffer", 6), 6)
  vm:restore(base)
  tap.is(puppet.load(vm, (vm:symbol "buffer")), 0)
  puppet.call(vm, "read", 0, vm:symbol "buffer", 6)
  tap.is(vm:read("buffer", 6), "secret")
end)

tap.test("a restore takes back code that was patched", function()
  local vm <close> = puppet.start()
  local code = puppet.map(vm, 1, puppet.ALL)
  vm:write(code, "\xb8\1\0\0\0\xc3") -- mov eax, 1; ret
  local base <close> = vm:snapshot()
  puppet.fill(vm, code, (string.unpack("i8", "\xb8\2\0\0\0\xc3\0\0")))
  tap.is(puppet.jump(vm, code), 2)
  vm:restore(base)
  tap.is(puppet.jump(vm, code), 1)
end)

-- A stale translation shows as an access that should fault and does not, or as an old value.
tap.test("rights and contents follow a model through random changes and restores", function()
  local vm <close> = puppet.start()
  local base, pages = 0x10000000 - 4 * PAGE, 8
  local rights, values, saved = {}, {}, {}
  local function copy(list) return table.move(list, 1, pages, 1, {}) end
  local function access(page, address, value)
    local before <close> = math.random(2) == 1 and vm:snapshot() or nil
    local allowed = (rights[page] or 0) >= (value and puppet.WRITE or puppet.READ)
    if allowed or before then
      local got, stop = (value and puppet.fill or puppet.load)(vm, address, value)
      tap.is({ got, stop.signal }, allowed and { values[page] } or { nil, SIGSEGV }, "page " .. page)
      values[page] = allowed and value or values[page]
    end
    if before and not allowed then
      vm:restore(before)
    end
  end
  for step = 1, 1500 do
    local page, choice, slot = math.random(pages), math.random(14), math.random(4)
    local address, right = base + (page - 1) * PAGE, ({ puppet.NONE, puppet.READ, puppet.WRITE, puppet.WRITE })[slot]
    if choice <= 2 then
      tap.is(puppet.map(vm, 1, right, address), address)
      rights[page], values[page] = right, 0
    elseif choice == 3 then
      puppet.call(vm, "munmap", address, PAGE)
      rights[page] = nil
    elseif choice == 4 then
      tap.is(puppet.call(vm, "mprotect", address, PAGE, right) == 0, rights[page] ~= nil, "mprotect")
      rights[page] = rights[page] and right
    elseif choice == 5 then
      puppet.call(vm, "madvise", address, PAGE, 4)
      values[page] = 0
    elseif choice == 6 then
      saved[slot] = { vm:snapshot(), copy(rights), copy(values) }
    elseif choice == 7 and saved[slot] then
      vm:restore(saved[slot][1])
      rights, values = copy(saved[slot][2]), copy(saved[slot][3])
    else
      access(page, address, choice % 2 == 0 and step or nil)
    end
  end
end)

tap.test("a working set larger than any dirty ring, written twice over", function()
  local pages = 70000
  local vm <close> = puppet.start { memory = "1G" }
  local area = puppet.map(vm, pages)
  local empty <close> = vm:snapshot()
  puppet.fill(vm, area, 1, pages)
  tap.is(puppet.fill(vm, area, 2, pages), pages)
  local full <close> = vm:snapshot()
  tap.ok(#empty:diff(full).pages >= pages, "every page is in the diff")
  puppet.fill(vm, area + 5 * PAGE, 9, 3)
  vm:restore(full)
  tap.is(puppet.fill(vm, area, 3, pages), 2 * pages)
  vm:restore(empty)
  tap.is(vm:read(area + (pages - 1) * PAGE, 1), "\0")
  local after <close> = vm:snapshot()
  tap.is(empty:diff(after), { pages = {}, fields = {}, owners = {} })
end)

tap.test("siblings that write the same bytes hold them once", function()
  local vm <close> = puppet.start()
  local area = puppet.map(vm, 64)
  local base <close> = vm:snapshot()
  local siblings, held = {}, {}
  for i = 1, 20 do
    vm:restore(base)
    puppet.fill(vm, area, 1000, 64, 1)
    siblings[i], held[i] = vm:snapshot(), dejavm.store_stats()
  end
  tap.ok(held[20].pages <= held[1].pages and held[1].pages >= 64, "twenty cost the pages of one")
  tap.is(siblings[1]:diff(siblings[20]).pages, {})
end)

tap.test("the store is empty once all is closed or collected", function()
  collectgarbage()
  collectgarbage()
  tap.is(dejavm.store_stats(), { pages = 0, nodes = 0, bytes = 0 })
end)

tap.done()
