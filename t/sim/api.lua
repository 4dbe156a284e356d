-- The Lua interface: conditions, inspection, handles and mistakes.
local dejavm = require "dejavm"
local puppet = require "lib.puppet"
local tap = require "lib.tap"

local BANK, EFAULT, ENOMEM = "build/guest/bank", 14, 12

tap.test("the introductory example", function()
  local vm <close> = dejavm.machine {
    program = BANK, args = { "4" }, memory = "256M", seed = 7, engine = "auto",
    faults = {
      { at = "2ms", kind = "clock_jump", by = "1h" },
      { at = "3ms", kind = "flip", address = "balance", bit = 5 },
    },
  }
  tap.is(vm:run { output = "ready\n" }.reason, "output")
  local base, seen = vm:snapshot(), {}
  for seed = 1, 20 do
    local child = base:branch { seed = seed }
    tap.is(child:run().reason, "exit")
    tap.like(child:output(), "^ready\n.*expected 2600\n$")
    tap.is(seen[child:hash().state], nil, "a state seen before")
    seen[child:hash().state] = true
    child:close()
  end
  vm:restore(base)
  vm:write(vm:symbol "balance", string.pack("<i8", 0))
  local changed = base:diff(vm:snapshot())
  tap.is({ changed.pages, changed.fields }, { { vm:symbol "balance" & ~4095 }, {} })
  base:close()
  tap.ok(dejavm.store_stats().bytes > 0 and dejavm.host_time() > 0, "statistics")
end)

tap.test("some seeds find the bank's race and most do not", function()
  local vm <close> = dejavm.machine { program = BANK }
  local base <close>, failures = vm:snapshot(), 0
  for seed = 1, 30 do
    vm:restore(base)
    vm:reseed(seed)
    failures = failures + vm:run().status
  end
  tap.ok(failures > 0 and failures < 15, failures .. " of 30 fail")
end)

tap.test("a run stops at each kind of condition, and stopping changes nothing", function()
  local vm <close> = dejavm.machine { program = BANK }
  local straight <close> = dejavm.machine { program = BANK }
  tap.is(vm:run { exits = 3 }.reason, "exits")
  tap.is(vm:run { mark = true }.mark, "open")
  local began = vm:time()
  local stop = vm:run { time = "1ms" }
  tap.is({ stop.reason, (stop.time_ns - began) // 10000 }, { "time", 100 }, "an exit of 10 µs may pass the time")
  tap.is(vm:run { mark = "closed" }.reason, "mark")
  tap.is(vm:run { output = "ready" }, straight:run(), "old output does not count")
  tap.is(vm:run().reason, "exit")
  tap.is(vm:hash(), straight:hash())
end)

tap.test("awaited output may span writes", function()
  local vm <close> = dejavm.machine { program = BANK, faults = { { kind = "short", syscall = "write", count = 99 } } }
  vm:run { output = "ead" }
  tap.is(vm:output(), "read")
end)

tap.test("a run stops in the middle of idle time", function()
  local vm <close> = dejavm.machine { program = "build/t/threads", args = { "sleepers" } }
  tap.is(vm:run { time = "150s" }.time_ns, 150000000000)
  tap.is(vm:output(), "c 100\n")
  tap.is({ vm:threads()[1].status, vm:threads()[2].status }, { "waiting", "sleeping" })
end)

tap.test("a diff names fields, and each hash covers its own part", function()
  local vm <close> = puppet.start()
  local base <close>, before = vm:snapshot(), vm:hash()
  vm:set_register("r13", 0x1234)
  local changed <close>, after = vm:snapshot(), vm:hash()
  tap.is(vm:registers().r13, 0x1234)
  tap.is(base:diff(changed), { pages = {}, fields = { "threads[1].r13" }, owners = {} })
  tap.ok(after.memory == before.memory and after.registers ~= before.registers, "only the registers differ")
  vm:write("buffer", "x")
  tap.ok(vm:hash().memory ~= after.memory and vm:hash().state ~= after.state, "the memory differs")
  vm:write("buffer", "\0")
  tap.is(vm:hash(), after)
end)

tap.test("a snapshot outlives its machine and its ancestors", function()
  local vm = puppet.start()
  local parent = vm:snapshot()
  vm:write("buffer", "kept")
  local child <close> = vm:snapshot()
  vm:close()
  parent:close()
  local branch <close> = child:branch()
  tap.is(branch:read("buffer", 4), "kept")
end)

tap.test("a closed handle is an error, and closing twice is not", function()
  local vm, other <close> = puppet.start(), puppet.start()
  local snapshot = vm:snapshot()
  for _ = 1, 2 do
    vm:close()
    snapshot:close()
  end
  for _, method in ipairs { "run", "snapshot", "hash", "output", "registers", "threads", "journal", "time" } do
    tap.raises("the machine is closed", vm[method], vm)
  end
  tap.raises("the snapshot is closed", snapshot.branch, snapshot)
  tap.raises("the snapshot is closed", snapshot.diff, snapshot, snapshot)
  tap.raises("the snapshot is closed", other.restore, other, snapshot)
end)

tap.test("a wild address from the script is an error that changes nothing", function()
  local vm <close> = puppet.start()
  local page = puppet.map(vm, 1)
  local before = vm:hash()
  for _, address in ipairs { 0, -1, math.maxinteger, page + 4093 } do
    tap.raises("not mapped", vm.read, vm, address, 8)
    tap.raises("not mapped", vm.write, vm, address, "12345678")
  end
  tap.raises("not mapped", vm.read, vm, page, "1024G")
  tap.is(vm:hash(), before)
end)

tap.test("a wild pointer in a system call is EFAULT", function()
  local vm <close> = puppet.start { stdin = "input" }
  for _, wild in ipairs { 8, -8, 1 << 47, 0xffffffffffe00000, puppet.map(vm, 1, puppet.NONE) } do
    for name, arguments in pairs {
      read = { 0, wild, 4 }, write = { 1, wild, 16 }, writev = { 1, wild, 1 }, open = { wild }, fstat = { 1, wild },
      uname = { wild }, getcwd = { wild, 99 }, getrandom = { wild, 8 }, clock_gettime = { 0, wild }, time = { wild },
      gettimeofday = { wild }, nanosleep = { wild }, futex = { wild, 0 }, arch_prctl = { 0x1003, wild },
    } do
      tap.is(puppet.call(vm, name, table.unpack(arguments)), -EFAULT, ("%s(0x%x)"):format(name, wild))
    end
  end
  tap.is(puppet.call(vm, "read", 0, vm:symbol "main", 4), -EFAULT, "a read into code")
end)

tap.test("memory is limited, and reservations are free", function()
  local vm <close> = puppet.start { memory = "16M" }
  tap.is(puppet.map(vm, 8192), -ENOMEM)
  local reserved = puppet.map(vm, 1 << 28, puppet.NONE)
  tap.is(puppet.call(vm, "mprotect", reserved + (1 << 39), 4096, puppet.WRITE), 0)
  tap.is(puppet.fill(vm, reserved + (1 << 39), 1), 0)
end)

tap.test("mistakes are named", function()
  local vm <close> = puppet.start()
  local bank <close> = dejavm.machine { program = BANK }
  tap.raises("api.lua:%d+: .*did you mean 'program'", function() dejavm.machine { progam = BANK } end)
  tap.raises("needs 'program'", dejavm.machine, {})
  tap.raises("memory must be a size", dejavm.machine, { program = BANK, memory = "lots" })
  tap.raises("did you mean 'output'", vm.run, vm, { ouput = "x" })
  tap.raises("cannot be negative", vm.run, vm, { time = -1 })
  tap.raises("called with a colon", vm.run, { time = 1 })
  tap.raises("another program", vm.restore, vm, bank:snapshot())
end)

tap.test("sizes and durations", function()
  tap.is({ dejavm.size "4K", dejavm.size "1.5 GiB", dejavm.size(7) }, { 4096, 3 << 29, 7 })
  tap.is({ dejavm.duration "1.5ms", dejavm.duration "2µs", dejavm.duration "-1m" }, { 1500000, 2000, -60000000000 })
end)

tap.test("stepping is invisible to PUSHF, SYSCALL and REP", function()
  local vm <close> = dejavm.machine { program = "build/t/flags" }
  vm:run()
  local core = require "dejavm.core" -- only the checker steps
  for _, stride in ipairs { "instruction", "new code" } do
    local stepped = core.machine((require("dejavm.sim.recipe").make { program = "build/t/flags" }))
    stepped:run { mark = "ready" }
    local steps = 0
    repeat
      while stepped:probe(stride, 10000000000) == "moved" do
        steps = steps + 1
      end
    until stepped:run { exit_limit = select(2, stepped:clock()) + 1 }.reason ~= "exits"
    tap.ok(steps > 20, "it was stepped")
    tap.is({ table.concat(stepped:history "stdout"), (stepped:hashes()) }, { vm:output(), vm:hash().state }, stride)
    stepped:close()
  end
end)

tap.done()
