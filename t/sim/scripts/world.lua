-- Worlds: their nodes and commands, snapshots, determinism and mistakes.
local dejavm = require "dejavm"
local tap = require "lib.tap"

tap.test("mistakes are refused with their line", function()
  local function refused(pattern, options)
    options.nodes, options.kernel = options.nodes or { "a", "b" }, "/no kernel/so nothing boots"
    tap.raises("^t/sim/scripts/world.lua:%d+: .*" .. pattern, function() return dejavm.world(options), nil end)
  end
  local function fault(pattern, given) refused(pattern, { faults = { given } }) end
  fault("unknown node 'c'", { kind = "pause", node = "c" })
  fault("unknown node 'c'", { kind = "loss", probability = 1, from = { "a", "c" } })
  fault("unknown fault kind 'partiton'.*partition", { kind = "partiton", node = "a" })
  fault("at cannot be negative", { kind = "pause", node = "a", at = -1 })
  fault("at must be a duration", { kind = "pause", node = "a", at = "soon" })
  fault("duration must be more than zero", { kind = "pause", node = "a", duration = 0 })
  fault("probability must be a number from 0 to 1", { kind = "loss", probability = 1.5 })
  fault("probability must be a number from 0 to 1", { kind = "loss", probability = 0 / 0 })
  fault("needs 'probability'", { kind = "loss" })
  fault("needs 'node'", { kind = "power_cut" })
  fault("names its links", { kind = "partition" })
  fault("in groups twice", { kind = "partition", groups = { { "a" }, { "a", "b" } } })
  fault("needs a disk", { kind = "bit_rot", node = "a" })
  refused("needs 'nodes'", { nodes = {} })
  refused("two nodes are named 'a'", { nodes = { "a", "a" } })
  refused("must be a host name", { nodes = { "a b" } })
  refused("both have the address", { nodes = { a = { address = "10.0.0.2" }, b = {} } })
  refused("IPv4 address", { nodes = { a = { address = "10.0.0.256" } } })
  refused("'comands'.*commands", { nodes = { a = { comands = {} } } })
  refused("size of a disk", { disk = "1M" })
  refused("at least 1us", { network = { delay = 0 } })
  refused("program 'no%-such%-server' not found", { commands = { { "no-such-server" } } })
end)

tap.test("generated faults are valid, seeded, and heal in time", function()
  local kinds = {}
  for name, kind in pairs(require("dejavm.sim.faults.kinds").all) do
    kinds[#kinds + 1] = kind.outside and name ~= "flip" and not kind.outside.keys.syscall and name or nil
  end
  local options = { nodes = { "a", "b", "c" }, count = 300, from = "1s", to = "9s", kinds = kinds, processes = { "x" } }
  local schedule, seen = dejavm.random_faults(options), {}
  local plan = require("dejavm.sim.config").of_world { nodes = options.nodes, disk = true, faults = schedule }
  for _, fault in ipairs(plan.faults) do
    seen[fault.kind] = true
    tap.ok(fault.at >= 1e9 and fault.at + (fault.duration or 0) <= 9e9, "within the span")
  end
  tap.is(require("dejavm.util.validate").sorted_keys(seen), kinds)
  tap.is(dejavm.random_faults(options), schedule, "again")
  options.seed, options.overlap = 1, false
  schedule = dejavm.random_faults(options)
  for i = 2, #schedule do
    tap.ok(schedule[i].at >= schedule[i - 1].at + (schedule[i - 1].duration or 0), "one at a time")
  end
end)

local world = dejavm.world {
  env = { SHARED = "both" }, disk = "32M", files = { ["/bin/greet"] = "#!/bin/sh\necho hello $1 from $(hostname)\n" },
  nodes = {
    { name = "server", address = "192.168.7.9", commands = { "nc -ll -p 7 -e sh -c 'tee -a /data/got; sync'" } },
    { name = "client", commands = { { "greet", "all" }, { "usleep", "1" } } },
  },
}
local server, client = world.nodes.server, world:node "client"
world:run { time = "100ms" }
local base = world:snapshot()

local function test(name, body)
  tap.test(name, function()
    world:restore(base)
    body()
  end)
end

test("names, addresses and files", function()
  tap.is({ client:command "greet":output(), client:command(2):status() }, { "hello all from client\n", 0 })
  tap.is(client:run { "greet", "you" }.stdout, "hello you from client\n")
  tap.is(client:run "echo $SHARED | nc server 7".stdout, "both\n")
  tap.is(server:run "echo $(hostname -i); ping -c1 client >/dev/null".stdout, "192.168.7.9\n")
  tap.like(client:run "nc 10.9.9.9 80".stderr, "No route to host")
  tap.ok(client:run "head -c 16 /dev/urandom".stdout ~= server:run "head -c 16 /dev/urandom".stdout, "own randomness")
end)

test("commands", function()
  local line = "cat; pwd; echo $A >&2; exit 3"
  tap.is(client:run { "sh", "-c", line, stdin = "in\n", env = { A = "b" }, directory = "/tmp" },
    { status = 3, stdout = "in\n/tmp\n", stderr = "b\n" })
  tap.is(client:run { "absent" }.status, 127)
  tap.is(client:run { "true", directory = "/absent" }.status, 126)
  tap.is(client:run("echo so far; sleep 9", "1s"), { status = 124, timed_out = true, stdout = "so far\n", stderr = "" })
  local process = client:start "trap 'echo caught; exit 5' TERM; echo ready; sleep 100 & wait"
  tap.is(world:run { output = "ready", node = "client" }.node, "client")
  tap.is({ process:status(), process:wait "1s" }, {}, "it runs")
  process:signal()
  tap.is(process:wait(), { status = 5, stdout = "ready\ncaught\n", stderr = "" })
  server:command():signal "SIGKILL"
  tap.is(world:run().reason, "exit")
  world:restore(base)
  tap.raises("not started in this history", process.wait, process)
end)

test("a handle never stands for another command with its id", function()
  world:restore(base)
  local old = client:start "echo old"
  old:wait()
  local with_old <close> = world:snapshot()
  world:restore(base)
  local new = client:start "echo new; exit 3"
  tap.is({ new.id, new:wait().status }, { old.id, 3 })
  for _, method in ipairs { old.output, old.status, old.signal, old.wait } do
    tap.raises("not started in this history", method, old)
  end
  world:restore(with_old)
  tap.is({ old:output(), old:status() }, { "old\n", 0 }, "it works again in its own history")
  tap.raises("not started in this history", new.status, new)
end)

test("files in and out", function()
  local pieces = {}
  for i = 1, 100000 do
    pieces[i] = string.pack("<i4", i * 7919)
  end
  local bytes = table.concat(pieces)
  client:put("/data/deep/é x", bytes)
  client:put("/tmp/run", "#!/bin/sh\necho ran\n", "755")
  tap.is(client:run { "/tmp/run" }.stdout, "ran\n")
  world:inject { kind = "restart", node = "client", writes = "drop" }
  tap.ok(client:get "/data/deep/é x" == bytes, "the same bytes, after a power cut")
  tap.is({ client:get "/absent" }, { nil, "client:/absent: No such file or directory" })
  tap.raises("cannot write client:/proc/x", client.put, client, "/proc/x", "")
end)

test("a crash is a stop", function()
  server:start "echo c >/proc/sysrq-trigger"
  local stop = world:run { time = "1s" }
  tap.is({ stop.reason, stop.node, server:is_up() }, { "crash", "server", false })
  tap.like(stop.message, "kernel panic")
  world:inject { kind = "restart", node = "server" }
  tap.is(server:run "echo back".stdout, "back\n")
end)

local function start_work(of, seed)
  local now = of:time()
  of.nodes.client:start "for i in $(seq 1000); do head -c 9000 /dev/urandom | nc -w 1 server 7 >/data/$i; done"
  of:inject(dejavm.random_faults {
    nodes = { "server", "client" }, seed = seed, count = 8, from = now, to = now + 300000000, longest = "30ms",
    kinds = { "jitter", "loss", "duplication", "reordering", "corruption", "slow", "pause", "disk_latency" },
  })
  of:inject { kind = "power_cut", node = "server", at = now + 150000000, duration = "20ms" }
  return now + 300000000
end

test("where runs stop has no effect, and a snapshot with work in flight goes on alike", function()
  local finish = start_work(world, 1)
  world:run { at = finish }
  local expected = world:hash()
  world:restore(base)
  start_work(world, 1)
  local snapshots, frames, writes = {}, 0, 0
  while world:time() < finish do
    world:run { time = 77777, at = finish }
    local flight = world:in_flight()
    local has_frames, has_writes = flight.frames > 0 and frames < 2, flight.writes > 0 and writes < 2
    if has_frames or has_writes then
      snapshots[#snapshots + 1] = world:snapshot()
      frames, writes = frames + (has_frames and 1 or 0), writes + (has_writes and 1 or 0)
    end
  end
  tap.is({ frames, writes }, { 2, 2 }, "snapshots with frames, and with unflushed writes")
  tap.is(world:hash(), expected, "in short runs")
  for _, snapshot in ipairs(snapshots) do
    local branch <close> = snapshot:branch()
    snapshot:close()
    branch:run { at = finish }
    tap.is(branch:hash(), expected, "a branch")
  end
end)

test("a seed changes the future, and only its own branch", function()
  local before, hashes = world:hash().state, {}
  for i, seed in ipairs { 1, 2, 1 } do
    local branch <close> = base:branch { seed = seed }
    hashes[i] = branch.nodes.client:run "head -c 16 /dev/urandom".stdout .. branch:hash().state
  end
  tap.ok(hashes[1] == hashes[3] and hashes[1] ~= hashes[2], "by the seed")
  tap.is(world:hash().state, before)
  tap.raises("cannot be at 1 ms: the world is at 100 ms", world.inject, world, { kind = "heal", at = "1ms" })
end)

test("closed things", function()
  local branch = base:branch()
  local node = branch.nodes.client
  branch:close()
  branch:close()
  tap.raises("the world is closed", node.run, node, "true")
  tap.raises("the world is closed", branch.hash, branch)
  tap.raises("expected a world snapshot", world.restore, world, {})
end)

tap.done()
