-- Properties and events in a world. t/sim/sdk-linux.t starts this.
local dejavm = require "dejavm"
local expected = require "sdk.expected"
local host = require "dejavm.util.host"
local tap = require "lib.tap"

local world <close> = dejavm.world { nodes = { "a", "b" }, programs = { "build/t/properties" } }
local start <close> = world:snapshot()

tap.test("the header on a node", function()
  local branch <close> = start:branch()
  tap.is(branch.nodes.b:run { host.absolute "build/t/properties" }.status, 3)
  expected.check(branch)
  tap.is(branch:properties().small.node, "b")
end)

local function begin()
  world:restore(start)
  world.nodes.a:start [[
    dejavm declare sometimes elected; dejavm always safe true; dejavm setup-complete
    sleep 1; dejavm mark one; sleep 1; dejavm event tick a; sleep 2; dejavm always safe false on a
  ]]
  world.nodes.b:start [[
    sleep 1.5; echo '{"tick":"b"}' >> $ANTITHESIS_OUTPUT_DIR/sdk.jsonl
    sleep 1.5; dejavm sometimes elected true; dejavm always safe false on b
  ]]
end

tap.test("runs stop at each, and that changes nothing", function()
  begin()
  tap.is(world:run { setup = true }.node, "a")
  tap.is(expected.verdicts(world:properties()), { "sometimes elected: unmet, unreached", "always safe: holds" })
  local stop = world:run { mark = "one" }
  tap.is({ stop.reason, stop.mark, stop.node, stop.time_ns // 100000000 }, { "mark", "one", "a", 10 })
  stop = world:run { event = "tick", node = "a" }
  tap.is({ stop.reason, stop.details }, { "event", "a" })
  stop = world:run { failure = true }
  tap.is({ stop.reason, stop.name, stop.node }, { "failure", "safe", "b" })
  tap.is(world:run { failure = true }.node, "a")
  world:run { at = "5s" }
  local stopped = { world:hash(), world:properties(), world:events() }
  begin()
  tap.is(#world:properties() + #world:events(), 0, "after a restore")
  world:run { at = "5s" }
  tap.is({ world:hash(), world:properties(), world:events() }, stopped)
end)

tap.test("they add up over nodes, and outlive a power cut", function()
  world:inject { kind = "power_cut", node = "b", duration = "1s" }
  world:run { at = "7s" }
  world.nodes.b:run [[echo '{"again":1}' >> $ANTITHESIS_OUTPUT_DIR/sdk.jsonl]]
  local safe, events = world:properties().safe, world:events()
  tap.is(expected.verdicts(world:properties()), { "sometimes elected: holds", "always safe: failed" })
  tap.is({ safe.node, safe.details, safe.time_ns // 100000000 }, { "b", "false on b: status 1", 30 })
  tap.is({ expected.names(events), events[2].node, events[3].node }, { "setup-complete tick tick again", "b", "a" })
end)

tap.test("the log shows them", function()
  for _, line in ipairs { "a .*mark 'one'", "b .*event: 'tick': b", "b .*always 'safe' failed: false on b" } do
    tap.like(world:log(), line)
  end
end)

tap.test("each node and seed has its own random numbers", function()
  local seen = {}
  for seed = 1, 2 do
    local branch <close> = start:branch { seed = seed }
    for _, node in ipairs(branch.nodes) do
      local number = node:run "dejavm random".stdout
      tap.ok(tonumber(number) and not seen[number], "a new number")
      seen[number] = true
    end
  end
end)

tap.done()
