-- Each source varies alone, with a kernel and without, and a seed reaches a guest at any moment.
local dejavm = require "dejavm"
local tap = require "lib.tap"

local GUESTS = { { "alone", "build/t/sources" }, { "in Linux", "build/t/sources.dynamic" } }

local function output(program, options)
  options.program = program
  local vm <close> = dejavm.machine(options)
  assert(vm:run().status == 0, vm:output "stderr")
  return vm:output(), vm:time()
end

local function values(program, options)
  local found = {}
  for name, value in output(program, options):gmatch "(%S+) ([^\n]*)" do
    found[name] = value
  end
  return found
end

-- Gives the names of the values that differ, and of those that belong to the source.
local function compare(a, b, source)
  local differing, own = {}, {}
  for name, value in pairs(a) do
    differing[name], own[name] = b[name] ~= value or nil, name:match "^%a+" == source or nil
  end
  return differing, own
end

local function count_distinct(count, make)
  local seen, distinct = {}, 0
  for i = 1, count do
    local value = make(i)
    distinct, seen[value] = distinct + (seen[value] and 0 or 1), true
  end
  return distinct
end

for _, guest in ipairs(GUESTS) do
  local where, program = table.unpack(guest)

  tap.test(where .. ", each source changes all its values and no other", function()
    local plain = values(program, {})
    for _, source in ipairs { "random", "aslr", "clock", "pid", "dirorder", "mtime", "schedule" } do
      local first = values(program, { vary = { [source] = 1 } })
      tap.is(compare(plain, first, source))
      tap.is(compare(first, values(program, { vary = { [source] = 2 } }), source))
    end
  end)

  tap.test(where .. ", a source with a seed of its own ignores the machine's", function()
    local vary = { random = 5, aslr = 5 }
    tap.is(values(program, { seed = 1, vary = vary }), values(program, { seed = 2, vary = vary }))
    tap.is(values(program, { seed = 1 })["random.call"] == values(program, { seed = 2 })["random.call"], false)
  end)

  tap.test(where .. ", the clock has jitter and moves the time-stamp counter", function()
    for _, mode in ipairs { "duration", "tsc" } do
      tap.is(count_distinct(3, function(i) return output(program, { args = { mode }, vary = { clock = i } }) end), 3)
    end
    tap.is(count_distinct(3, function(i) return output(program, { args = { "tsc" }, seed = i }) end), 3)
  end)

  tap.test(where .. ", a deadline on a varied clock passes on time", function()
    local text, time_ns = output(program, { args = { "deadline" }, vary = { clock = 1 } })
    tap.is(text, "2 1\n")
    tap.is(time_ns < 3e9, true)
  end)

  tap.test(where .. ", a branch's seed reaches a program that is running", function()
    local vm <close> = dejavm.machine { program = program, args = { "later" } }
    vm:run { output = "ready\n" }
    local base <close> = vm:snapshot()
    local function branch_output(options)
      local branch <close> = base:branch(options)
      branch:run()
      return branch:output()
    end
    tap.is(count_distinct(4, function(i) return branch_output { seed = i } end), 4)
    tap.is(count_distinct(4, function(i) return branch_output { vary = { random = i } } end), 4)
    tap.is(branch_output { seed = 3 }, branch_output { seed = 3 })
  end)

  tap.test(where .. ", a variation is in the journal, and does not depend on the engine", function()
    local vary = { random = 1, aslr = 2, clock = 3, pid = 4, schedule = 5, dirorder = 6, mtime = 7 }
    local vm <close> = dejavm.machine { program = program, vary = vary }
    vm:run()
    local again <close> = dejavm.machine { program = program, journal = vm:journal() }
    again:run()
    tap.is(again:hash().state, vm:hash().state)
    local interpreted <close> = dejavm.machine { program = program, vary = vary, engine = "interp" }
    interpreted:run()
    tap.is(interpreted:hash().state, vm:hash().state)
  end)
end

tap.test("a cold boot gives what the cached one does", function()
  local hashes = {}
  for i, cold in ipairs { false, true } do
    local vm <close> = dejavm.machine { program = GUESTS[2][2], cold = cold, vary = { pid = 1, aslr = 1, clock = 1 },
      faults = { { kind = "short", syscall = "write" } } }
    vm:run()
    hashes[i] = vm:hash().state
  end
  tap.is(hashes[1], hashes[2])
end)

tap.test("the schedule of a static program has a seed of its own", function()
  local function total(seed, own) return output(GUESTS[1][2], { args = { "race" }, seed = seed, vary = own }) end
  tap.is(count_distinct(8, function(i) return total(0, { schedule = i }) end) > 2, true)
  tap.is(count_distinct(8, function(i) return total(i, { schedule = 1 }) end), 1)
end)

tap.test("the seed changes the order of make's jobs", function()
  local vm <close> = dejavm.machine { program = "make", args = { "-j2", "-f", "/jobs" },
    files = { ["/jobs"] = "all: a b c d\na b c d:\n\t@echo $@\n" } }
  vm:run { boot = true }
  local base <close> = vm:snapshot()
  local function order(options)
    local branch <close> = base:branch(options)
    branch:run()
    return branch:output()
  end
  tap.is(count_distinct(12, function(i) return order { seed = i } end) > 2, true)
  tap.is(count_distinct(12, function(i) return order { vary = { schedule = i } } end) > 2, true)
end)

tap.test("the seed 0 holds nothing up, in a machine or a world", function()
  local line = "for i in 1 2 3 4 5 6 7 8; do echo a | cat; done"
  local function stalled_ns(object, field)
    local saved = require("dejavm.api.objects").saved(object:snapshot(), "snapshot", "world snapshot")
    return (string.unpack("<i8", saved.machines[1]:fields()[field]))
  end
  for seed = 0, 1 do
    local vm <close> = dejavm.machine { program = "sh", args = { "-c", line }, seed = seed }
    local world <close> = dejavm.world { nodes = { "a" }, seed = seed }
    vm:run()
    world.nodes.a:run(line)
    tap.is({ stalled_ns(vm, "sources.stalled_ns") > 0, stalled_ns(world, "sources.stalled_ns") > 0 },
      { seed > 0, seed > 0 })
  end
end)

tap.test("a branch's seed reaches the kernel, which places later programs", function()
  local vm <close> = dejavm.machine { program = "sh", args = { "-c", "echo ready; sleep 1; $0 address", GUESTS[2][2] } }
  vm:run { output = "ready\n" }
  local base <close> = vm:snapshot()
  tap.is(count_distinct(3, function(i)
    local branch <close> = base:branch { seed = i }
    branch:run()
    return branch:output()
  end), 3)
end)

tap.test("the nodes of a world vary, and differ from one another", function()
  local world <close> = dejavm.world { nodes = { "a", "b" }, vary = { random = 1, clock = 1 } }
  local function run(name, line) return world.nodes[name]:run(line).stdout end
  local uuid = "cat /proc/sys/kernel/random/uuid"
  tap.like(run("a", uuid), "^%x+%-%x+%-4%x+%-[89ab]%x+%-%x+\n$")
  tap.is(run("a", uuid) == run("b", uuid), false)
  tap.is(run("a", "date +%Y") == "2020\n", false)
  tap.is(run("a", "date +%F"), run("b", "date +%F"))
end)

tap.test("mistakes are named", function()
  tap.raises("asrl.*aslr", function() dejavm.machine { program = GUESTS[1][2], vary = { asrl = 1 } } end)
  tap.raises("vary.aslr", function() dejavm.machine { program = GUESTS[1][2], vary = { aslr = "x" } } end)
end)

tap.done()
