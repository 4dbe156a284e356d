-- Each fault as the guest sees it, generated schedules, and the journal.
local dejavm = require "dejavm"
local puppet = require "lib.puppet"
local tap = require "lib.tap"

local WALL, MONOTONIC, EIO, ENOSPC = 0, 1, 5, 28

---@param vm dejavm.Machine
---@return integer[] seconds on the wall and on the monotonic clock
local function clocks(vm)
  local seconds = {}
  for i, id in ipairs { WALL, MONOTONIC } do
    puppet.call(vm, "clock_gettime", id, (vm:symbol "buffer"))
    seconds[i] = string.unpack("i8", vm:read("buffer", 8))
  end
  return seconds
end

---@param mode string
---@param ... dejavm.Fault
---@return string output
---@return dejavm.Stop
local function threads(mode, ...)
  local vm <close> = dejavm.machine { program = "build/t/threads", args = { mode }, faults = { ... } }
  local stop = vm:run()
  return vm:output(), stop
end

tap.test("clock_jump moves the wall clock either way, or all clocks", function()
  local vm <close> = puppet.start()
  local start = clocks(vm)[1]
  vm:inject { kind = "clock_jump", by = "1h" }
  tap.is(clocks(vm), { start + 3600, 0 })
  vm:inject { kind = "clock_jump", by = "-2h" }
  tap.is(clocks(vm), { start - 3600, 0 })
  vm:inject { kind = "clock_jump", by = "1m", clock = "all" }
  tap.is(clocks(vm), { start - 3540, 60 })
end)

tap.test("clock_jump ends a wait for the wall clock, but no sleep", function()
  local jump = { at = "10s", kind = "clock_jump", by = "2h" }
  tap.is(threads("timeouts", jump), "condition 1 at 10\nsemaphore 1 at 10\n")
  tap.is(threads("sleepers", jump), "c 100\nb 200\na 300\n")
end)

tap.test("flip changes one bit, at its time", function()
  local vm <close> = puppet.start { faults = { { at = "1s", kind = "flip", address = "buffer", bit = 37 } } }
  local buffer = vm:symbol "buffer"
  tap.is(puppet.load(vm, buffer), 0)
  vm:write(buffer + 16, string.pack("i8i8", 2, 0))
  puppet.call(vm, "nanosleep", buffer + 16)
  tap.is(puppet.load(vm, buffer), 1 << 37)
end)

tap.test("fail refuses as many calls as it says, and no others", function()
  local vm <close> = puppet.start { faults = { { kind = "fail", syscall = "write", errno = "ENOSPC", count = 2 } } }
  local buffer = vm:symbol "buffer"
  vm:write(buffer, "text")
  tap.is(puppet.call(vm, "getrandom", buffer + 8, 4), 4)
  for _, expected in ipairs { -ENOSPC, -ENOSPC, 4 } do
    tap.is(puppet.call(vm, "write", 1, buffer, 4), expected)
  end
  tap.is(vm:output(), "text")
  vm:inject { kind = "fail", syscall = "mmap" }
  tap.is(puppet.map(vm, 1), -EIO)
end)

tap.test("short cuts a transfer and loses nothing", function()
  local vm <close> = puppet.start { stdin = "abcdefgh" }
  local buffer = vm:symbol "buffer"
  vm:inject { kind = "short", syscall = "read", bytes = 3 }
  vm:inject { kind = "short", syscall = "write", bytes = 7 }
  tap.is(puppet.call(vm, "read", 0, buffer, 100), 3)
  tap.is(puppet.call(vm, "read", 0, buffer + 3, 100), 5)
  tap.is(puppet.call(vm, "write", 1, buffer, 8), 7)
  tap.is(vm:output(), "abcdefg")
end)

tap.test("pause holds one thread back", function()
  tap.is(threads("sleepers", { at = "1s", kind = "pause", thread = 4, duration = "249s" }), "b 200\nc 250\na 300\n")
end)

tap.test("kill ends one thread, or the program", function()
  tap.is(threads("sleepers", { at = "1s", kind = "kill", thread = 3 }), "c 100\na 300\n")
  local output, stop = threads("sleepers", { at = "150s", kind = "kill", signal = "SIGTERM" })
  tap.is({ output, stop.reason, stop.status, stop.time_ns }, { "c 100\n", "crash", 143, dejavm.duration "150s" })
end)

tap.test("a fault does not reshuffle the random streams", function()
  local outputs = {}
  for i, faults in ipairs { {}, { { kind = "clock_jump", by = "1h" } } } do
    local vm <close> = dejavm.machine { program = "build/guest/bank", faults = faults }
    vm:run()
    outputs[i] = vm:output()
  end
  tap.is(outputs[1], outputs[2])
end)

tap.test("a generated schedule follows from its seed and keeps to its plan", function()
  local kinds = { "clock_jump", "flip", "fail", "short", "pause", "kill" }
  local function generate(seed)
    return dejavm.random_faults {
      seed = seed, count = 60, from = 100, to = 900, kinds = kinds, addresses = { "balance" },
    }
  end
  local schedule, seen, last = generate(1), {}, 100
  tap.is(generate(1), schedule)
  tap.ok(generate(2)[1].at ~= schedule[1].at and #schedule == 60, "another seed gives another schedule")
  for _, fault in ipairs(schedule) do
    tap.ok(last <= fault.at and fault.at <= 900, "in order and in range")
    seen[fault.kind], last = true, fault.at
  end
  for _, kind in ipairs(kinds) do
    tap.ok(seen[kind], kind .. " occurs")
  end
end)

tap.test("a journal replays a run of generated faults, writes and branches", function()
  for seed = 1, 8 do
    local faults = dejavm.random_faults { seed = seed, count = 6, to = "5ms", addresses = { "balance" } }
    local first <close> = dejavm.machine { program = "build/guest/bank", seed = seed, faults = faults }
    first:run { time = math.random(3000000) }
    first:write("balance", string.pack("i8", seed))
    local base <close> = first:snapshot()
    local vm <close> = base:branch { seed = 100 + seed }
    vm:run { exits = math.random(100) }
    vm:inject { kind = "pause", thread = 1, duration = "1ms" }
    vm:run()
    local again <close> = dejavm.machine { program = "build/guest/bank", seed = seed, journal = vm:journal() }
    again:run()
    tap.is({ again:hash(), again:output(), again:journal() }, { vm:hash(), vm:output(), vm:journal() }, seed)
  end
end)

tap.test("a journal holds the input, and forgets what a restore took back", function()
  local vm <close> = puppet.start { stdin = "abcdef" }
  local base <close> = vm:snapshot()
  puppet.fill(vm, vm:symbol "buffer", 1)
  vm:restore(base)
  tap.is(vm:journal(), {})
  vm:set_register("r15", 77)
  puppet.call(vm, "read", 0, vm:symbol "buffer", 4)
  local again <close> = dejavm.machine { program = "build/t/puppet", journal = vm:journal() }
  again:run { at = vm:time() }
  tap.is({ again:read("buffer", 4), again:hash() }, { "abcd", vm:hash() })
end)

tap.test("a mistake in a fault is named", function()
  local vm <close> = puppet.start()
  for pattern, fault in pairs {
    ["did you mean 'flip'"] = { kind = "flop" },
    ["needs 'by'"] = { kind = "clock_jump" },
    ["cannot jump back"] = { kind = "clock_jump", by = "-1s", clock = "all" },
    ["did you mean 'buffer'"] = { kind = "flip", address = "bufer" },
    ["bit must be from 0 to 63"] = { kind = "flip", address = "buffer", bit = 64 },
    ["did you mean 'write'"] = { kind = "fail", syscall = "wirte" },
    ["at must be a duration"] = { kind = "kill", at = "soon" },
  } do
    tap.raises(pattern, vm.inject, vm, fault)
  end
  tap.is(vm:journal(), {})
end)

tap.done()
