-- Program guests on clock `instructions`.
local dejavm = require "dejavm"
local finish = require "lib.finish"
local tap = require "lib.tap"

local COUNTED, COUNTED_TOTAL = "build/t/fixed/counted", 3011

---@param options table
---@return dejavm.Machine
local function start(options)
  options.engine, options.clock = options.engine or "soft", options.clock or "instructions"
  return dejavm.machine(options)
end

---@param mode string
---@param seed integer
---@return table
local function race(mode, seed)
  local vm <close> = start { program = "build/t/races", args = { mode }, seed = seed }
  return finish(vm)
end

for _, engine in ipairs { "soft", "interp" } do
  for _, clock in ipairs { "instructions", "exits" } do
    tap.test(("%s on clock %s stops at the very instruction"):format(engine, clock), function()
      for _, count in ipairs { 0, 1, 2, 3, 4, 5, 64, 65, 1000, 2999, 3000, 3001, math.random(3000) } do
        local vm <close> = start { program = COUNTED, engine = engine, clock = clock }
        local stop, registers = vm:run { instructions = count }, vm:registers()
        tap.is({ stop.reason, stop.instructions }, { "instructions", count })
        tap.is({ registers.rbx, registers.rbp }, { (count + 1) // 3, count // 3 * 3 }, "after " .. count)
      end
      local vm <close> = start { program = COUNTED, engine = engine, clock = clock }
      vm:run { instructions = 3003 }
      for _, mnemonic in ipairs { "stosb", "mov", "syscall", "rdtsc", "mov", "mov", "mov" } do
        tap.is(vm:locate(vm:registers().rip).mnemonic, mnemonic)
        tap.is(vm:run { instructions = 1 }.reason, "instructions")
      end
      local stop = vm:run { instructions = 1 }
      tap.is({ stop.reason, stop.status, stop.instructions }, { "exit", 7, COUNTED_TOTAL })
    end)
  end
end

tap.test("an instruction is a nanosecond", function()
  local vm <close> = start { program = COUNTED }
  local offset = string.unpack("<i8", require("dejavm.api.node").handle_of(vm):snapshot():fields()["clock.tsc_offset"])
  tap.is(vm:run { time = 1234 }.instructions, 1234)
  tap.is(vm:run().time_ns, COUNTED_TOTAL)
  tap.is(vm:registers().r12, offset + 3006, "what RDTSC read")
end)

tap.test("a fault strikes between two instructions", function()
  local vm <close> = start { program = COUNTED, faults = { { at = 1501, kind = "kill" } } }
  tap.is({ vm:run().instructions, vm:registers().rbx }, { 1501, 500 })
end)

tap.test("preemption ends spin loops", function()
  for seed = 1, 5 do
    tap.is(race("spinning", seed).output, "40\n")
  end
end)

tap.test("a data race shows by seed, and never within one", function()
  local totals, distinct = {}, 0
  for seed = 1, 10 do
    local outcome = race("racy", seed)
    tap.is(race("racy", seed), outcome)
    tap.is(race("atomic", seed).output, "40000\n")
    distinct, totals[outcome.output] = distinct + (totals[outcome.output] and 0 or 1), true
  end
  tap.ok(distinct >= 5, "seeds lose different numbers of updates")
  local vm <close> = start { program = "build/t/races", args = { "racy" }, clock = "exits" }
  tap.is(finish(vm).output, "40000\n", "on clock exits")
end)

for _, options in ipairs {
  { program = "build/t/races", args = { "racy" }, seed = 1 },
  { program = "build/t/races", args = { "spinning" }, seed = 2 },
  { program = "build/t/threads", args = { "sleepers" } },
  { program = "build/t/vectors" },
  { program = "build/t/mappings", args = { "t/run" }, with = { "t/run" }, stdin = "input" },
  { program = "build/guest/bank", seed = 3, faults = { { at = "50us", kind = "flip", address = "balance" } } },
} do
  tap.test(("snapshots at seeded counts of %s %s"):format(options.program, (options.args or {})[1] or ""), function()
    local used <close> = start(options)
    local walker <close> = start(options)
    local expected = finish(used)
    repeat
      local snapshot <close> = walker:snapshot()
      local fresh <close> = snapshot:branch { engine = math.random(2) == 1 and "interp" or "soft" }
      tap.is(finish(fresh), expected, "a fresh machine from " .. select(3, walker:time()))
      used:restore(snapshot)
      tap.is(finish(used), expected, "a used machine from " .. select(3, walker:time()))
    until walker:run { instructions = math.random(expected.stop.instructions // 10) }.reason ~= "instructions"
    tap.is(finish(walker), expected, "the machine that was snapshotted")
  end)
end

for _, clock in ipairs { "instructions", "exits" } do
  tap.test("a journal made between any two instructions replays on clock " .. clock, function()
    local options = { program = "build/t/races", args = { "racy" }, clock = clock }
    local vm <close> = start(options)
    vm:run { mark = "started" }
    for i = 1, 12 do
      vm:run { instructions = math.random(0, 5000) }
      if i % 3 == 0 then
        vm:reseed(i)
      elseif i % 3 == 1 then
        vm:write("total", string.pack("<i8", i << 20))
      else
        vm:inject { kind = "flip", address = "total", bit = 3 }
      end
    end
    local expected = finish(vm)
    options.journal = vm:journal()
    local again <close> = start(options)
    tap.is(finish(again), expected)
    tap.is(again:journal(), vm:journal())
  end)
end

tap.test("an instruction outside the model is named", function()
  local vm <close> = start { program = "build/t/vectors", args = { "avx" }, cpu = "x86-64-v2" }
  local stop = vm:run()
  tap.is({ stop.signal_name, stop.status, stop.symbol }, { "SIGILL", 132, "hold" })
  tap.like(stop.message, "vmovdqu ymm9")
end)

tap.test("engine auto counts if its first run asks for that", function()
  local vm <close> = dejavm.machine { program = "build/guest/bank", engine = "auto" }
  local whole <close> = dejavm.machine { program = "build/guest/bank", engine = "auto" }
  tap.is(vm:run { instructions = 1234 }.instructions, 1234)
  tap.is({ vm:run().status, vm:hash() }, { whole:run().status, whole:hash() })
end)

tap.done()
