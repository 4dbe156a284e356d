-- Properties and events of a program guest. t/sim/sdk.t starts this on each engine.
local dejavm = require "dejavm"
local expected = require "sdk.expected"
local tap = require "lib.tap"

local GUEST = "build/t/properties"

tap.test("properties and events, however the guest is built", function()
  for _, suffix in ipairs { "", ".musl", ".pie", ".cxx" } do
    local vm <close> = dejavm.machine { program = GUEST .. suffix }
    tap.is(vm:run().status, 3)
    expected.check(vm)
    tap.ok(select(2, vm:time()) < 100, "a hot loop makes few exits")
  end
end)

tap.test("runs stop at each, and that changes nothing", function()
  local vm <close> = dejavm.machine { program = GUEST, args = { ("x"):rep(5000) } }
  local straight <close> = vm:snapshot():branch()
  tap.is(vm:run { setup = true, failure = true }.reason, "setup")
  tap.is(#vm:properties(), 8, "sites known before any is reached")
  local stop = vm:run { failure = true }
  tap.is({ stop.reason, stop.kind, stop.name, stop.time_ns }, { "failure", "always", "small", (vm:time()) })
  tap.is({ vm:properties().small.failed, #vm:events() }, { true, 1 }, "what has been reported so far")
  stop = vm:run { event = "second" }
  tap.is({ stop.reason, stop.details }, { "event", "number 1" })
  stop = vm:run { failure = true, event = true }
  tap.is({ stop.kind, stop.name }, { "unreachable", "given an argument" })
  tap.ok(#stop.details > 1400 and stop.details:find "^x+$", "long details are cut")
  tap.is(vm:run { failure = true }.name, "behind the argument")
  tap.is(vm:run { failure = true }.reason, "exit")
  straight:run()
  tap.is(vm:hash(), straight:hash())
end)

tap.test("they belong to a history", function()
  local vm <close> = dejavm.machine { program = GUEST }
  vm:run { setup = true }
  local early <close> = vm:snapshot()
  vm:run { mark = "looped" }
  local path = os.tmpname()
  vm:snapshot():save(path)
  local loaded <close> = dejavm.load(path):branch()
  os.remove(path)
  loaded:run()
  expected.check(loaded)
  vm:restore(early)
  tap.is({ vm:properties().small.reached, #vm:events() }, { false, 1 })
end)

tap.test("bad conditions are refused", function()
  local vm <close> = dejavm.machine { program = GUEST }
  tap.raises("cannot be empty", vm.run, vm, { event = "" })
  tap.raises("failure", vm.run, vm, { failure = "small" })
end)

tap.done()
