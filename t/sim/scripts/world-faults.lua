-- Each kind of fault in a world, as the guests see it.
local dejavm = require "dejavm"
local tap = require "lib.tap"

local world = dejavm.world {
  nodes = {
    a = { disk = { size = "16M", mount = false } },
    b = { disk = "32M", commands = { { "sleep", "1000" }, "echo boot >> /data/boots; sync" } },
    c = { memory = "256M" },
  },
}
local a, b, c = table.unpack(world.nodes)
local function shell(node, line)
  local result = node:run(line, "10m")
  assert(result.status == 0, ("%s: %s%s"):format(line, result.stdout, result.stderr))
  return result.stdout
end
shell(a, "ping -c1 b && ping -c1 c")
shell(b, "ping -c1 c")
local base = world:snapshot()

local function test(name, body)
  tap.test(name, function()
    world:restore(base)
    body()
  end)
end

-- The replies in order of arrival, and the least and most milliseconds that they took.
local function ping(node, target, options)
  local replies, least, most = {}, math.huge, 0
  local output = node:run(("ping -W 2 %s %s"):format(options or "-c 40 -i 0.01", target)).stdout
  for number, ms in output:gmatch "seq=(%d+) ttl=%d+ time=([%d.]+)" do
    replies[#replies + 1], least, most = tonumber(number), math.min(least, tonumber(ms)), math.max(most, tonumber(ms))
  end
  return replies, least, most
end

local function is_sorted(list)
  for i = 2, #list do
    if list[i] < list[i - 1] then
      return false
    end
  end
  return true
end

local function counter(node, protocol, name)
  local titles, values = shell(node, "cat /proc/net/snmp"):match((protocol .. ": ([^\n]*)\n"):rep(2))
  local next_value = values:gmatch "%S+"
  for title in titles:gmatch "%S+" do
    local value = next_value()
    if title == name then
      return tonumber(value)
    end
  end
end

local function seconds(node, line)
  local began = world:time()
  shell(node, line)
  return (world:time() - began) / 1e9
end

test("no fault", function()
  local replies, _, most = ping(a, "b")
  tap.ok(#replies == 40 and is_sorted(replies) and most < 1, "all replies, in order and soon")
end)

test("delay, in one direction, until it heals", function()
  world:inject { kind = "delay", from = "a", to = "b", by = "50ms", duration = "5s" }
  local _, least, most = ping(a, "b")
  tap.ok(least > 50 and most < 51, "once 50 ms")
  tap.ok(select(3, ping(a, "c")) < 1, "other links are spared")
  world:run { time = "5s" }
  tap.ok(select(3, ping(a, "b")) < 1, "healed")
end)

test("jitter", function()
  world:inject { kind = "jitter", from = "b", by = "30ms" }
  local replies, least, most = ping(a, "b")
  tap.ok(most - least > 15 and most < 31, "times vary")
  tap.ok(#replies == 40 and is_sorted(replies), "in order")
end)

test("loss", function()
  world:inject { kind = "loss", to = "b", probability = 0.5 }
  local count = #ping(a, "b")
  tap.ok(count > 8 and count < 32, "about half: " .. count)
end)

test("duplication", function()
  local before = counter(b, "Icmp", "InEchos")
  world:inject { kind = "duplication", to = "b", probability = 1 }
  ping(a, "b")
  tap.is(counter(b, "Icmp", "InEchos") - before, 80)
end)

test("reordering", function()
  world:inject { kind = "reordering", probability = 0.3, by = "50ms" }
  local replies = ping(a, "b")
  tap.ok(#replies == 40 and not is_sorted(replies), "all, out of order")
end)

test("corruption", function()
  world:inject { kind = "corruption", to = "b", probability = 0.5 }
  ping(a, "b", "-c 40 -i 0.01 -s 1000")
  tap.ok(counter(b, "Icmp", "InCsumErrors") > 8, "checksums fail")
end)

test("bandwidth", function()
  world:inject { kind = "bandwidth", from = "a", rate = "100K/s" }
  local sink = b:start { "nc", "-l", "-p", "98", "-e", "sh", "-c", "wc -c >/tmp/count" }
  world:run { time = "100ms" }
  local began = world:time()
  a:start "head -c 300000 /dev/zero | nc b 98"
  sink:wait "1m"
  local taken = (world:time() - began) / 1e9
  tap.is(b:get "/tmp/count", "300000\n")
  tap.ok(taken > 2.9 and taken < 4, "three seconds: " .. taken)
end)

test("partition", function()
  local function reaches(node, target) return #ping(node, target, "-c 1") == 1 end
  world:inject { kind = "partition", node = "a" }
  tap.is({ reaches(a, "b"), reaches(c, "a"), reaches(b, "c") }, { false, false, true }, "one apart")
  world:restore(base)
  world:inject { kind = "partition", groups = { { "a" }, { "b" } } }
  tap.is({ reaches(a, "b"), reaches(a, "c"), reaches(b, "c") }, { false, true, true }, "a bridge")
  world:heal()
  tap.ok(reaches(a, "b"), "healed")
  local before = counter(b, "Icmp", "InEchos")
  world:inject { kind = "partition", from = "b", to = "a" }
  tap.is({ reaches(a, "b"), counter(b, "Icmp", "InEchos") - before }, { false, 1 }, "one way")
end)

-- Page 0 is written and flushed, and pages 1 to 8 only written. Gives a letter for each page after the power cut.
local function cut_raw_disk(writes, seed)
  world:restore(base)
  world:reseed(seed)
  -- A device that is closed for the last time is synced.
  a:start "sleep 1000 </dev/vdb"
  shell(a, [[yes | head -c 4096 >/tmp/page; dd if=/tmp/page of=/dev/vdb bs=4096 conv=fsync
    for i in 1 2 3 4 5 6 7 8; do dd if=/tmp/page of=/dev/vdb bs=4096 seek=$i oflag=direct; done]])
  world:inject { kind = "restart", node = "a", writes = writes }
  local bytes, letters = shell(a, "head -c 36864 /dev/vdb"), ""
  for at = 1, #bytes, 4096 do
    local page = bytes:sub(at, at + 4095)
    letters = letters .. (not page:find "\0" and "W" or page:find "y" and "t" or "-")
  end
  return letters
end

test("a power cut keeps, drops, reorders or tears what was not flushed", function()
  tap.is(cut_raw_disk("keep", 1), "WWWWWWWWW")
  tap.is(cut_raw_disk("drop", 1), "W--------")
  local has_gap = false
  for seed = 1, 6 do
    local pages = cut_raw_disk("reorder", seed)
    tap.like(pages, "^W[W-]+$")
    has_gap = has_gap or pages:find "%-W" ~= nil
    tap.like(cut_raw_disk("tear", seed), "^W+t%-*$")
  end
  tap.ok(has_gap, "a later write without an earlier one")
end)

test("power_cut and restart", function()
  shell(b, "echo kept >/data/synced; sync; echo lost >/data/unsynced; echo lost >/tmp/memory")
  local sleeper = b:command "sleep"
  world:inject { kind = "power_cut", node = "b", duration = "1h" }
  tap.is({ b:is_up(), sleeper:wait().lost, #ping(a, "b", "-c 1") }, { false, true, 0 }, "off")
  tap.raises("the node 'b' is off", b.start, b, "true")
  world:run { time = "1h" }
  tap.is(shell(b, "cat /data/synced /data/boots; ls /data/unsynced /tmp/memory 2>/dev/null; date +%H"),
    "kept\nboot\nboot\n01\n")
  tap.is(b:command():status(), nil, "its commands run again")
  world:inject { kind = "power_cut", node = { "a", "b" } }
  world:inject { kind = "restart", node = "b" }
  tap.is({ a:is_up(), b:is_up() }, { false, true }, "restart ends a cut")
  world:heal()
  tap.is(#ping(a, "b", "-c 1"), 1, "and so does healing")
end)

test("disk_errors", function()
  local read = "dd if=/dev/vdb of=/dev/null bs=4096 count=1 iflag=direct"
  local write = "dd if=/dev/zero of=/dev/vdb bs=4096 count=1 oflag=direct"
  world:inject { kind = "disk_errors", node = "a", operations = "write" }
  tap.like(a:run(write).stderr, "Input/output error")
  tap.is(a:run(read).status, 0, "reads go on")
  world:inject { kind = "disk_errors", node = "a", operations = "read", probability = 0.5 }
  world:inject { kind = "restart", node = "a" }
  local failed = tonumber(shell(a, ("for i in $(seq 30); do %s 2>/dev/null || echo; done | wc -l"):format(read)))
  tap.ok(failed > 5 and failed < 25, "about half, also after a restart")
  world:heal()
  tap.is(a:run(write).status, 0, "healed")
end)

test("disk_latency", function()
  local reads = "dd if=/dev/vdb of=/dev/null bs=4096 count=10 iflag=direct"
  tap.ok(seconds(a, reads) < 0.1, "quick")
  world:inject { kind = "disk_latency", node = "a", by = "100ms" }
  local taken = seconds(a, reads)
  tap.ok(taken > 1 and taken < 1.2, "ten times 100 ms")
end)

test("bit_rot", function()
  world:inject { kind = "bit_rot", node = "a", offset = 1000, bits = 8 }
  tap.is(shell(a, "dd if=/dev/vdb bs=4096 count=1 iflag=direct"):match "^%z*()\255%z*$", 1001, "at an offset")
  b:put("/data/file", "before SECRET after")
  world:inject { { kind = "power_cut", node = "b" }, { kind = "bit_rot", node = "b", text = "SECRET" } }
  world:heal()
  local content = b:get "/data/file"
  tap.ok(content:find "^before ...... after$" and not content:find "SECRET", "in a text, while the node is off")
  local before = shell(a, "dd if=/dev/vdb bs=4096 count=1 iflag=direct")
  world:inject { kind = "bit_rot", node = "a" }
  tap.ok(shell(a, "dd if=/dev/vdb bs=4096 count=1 iflag=direct") ~= before, "in a page that holds anything")
end)

test("kill", function()
  local first = b:command()
  world:inject { kind = "kill", node = "b", process = "sleep", duration = "1s" }
  tap.is(first:wait "100ms".status, 137)
  tap.is(b:run "pidof sleep".status, 1, "gone")
  world:run { time = "1s" }
  tap.is(b:run "pidof sleep".status, 0, "and started again")
  world:inject { kind = "kill", node = "b", process = "sleep", signal = "SIGSTOP" }
  tap.like(shell(b, "cat /proc/$(pidof sleep)/status"), "stopped")
  world:heal()
  tap.like(shell(b, "cat /proc/$(pidof sleep)/status"), "sleeping")
end)

test("pause", function()
  local ticker = c:start "for i in 1 2 3; do date +%s; sleep 1; done"
  world:inject { at = world:time() + 500000000, kind = "pause", node = "c", duration = "10s" }
  world:run { time = "1s" }
  tap.is(#ping(a, "c", "-c 1"), 0, "it does not answer")
  local first, second, third = ticker:wait().stdout:match "(%d+)\n(%d+)\n(%d+)"
  tap.ok(second - first >= 10 and third - second <= 2, "and sees time jump")
end)

test("slow", function()
  local work = "busybox time awk 'BEGIN { while (i++ < 5000); }'"
  local function inside() return tonumber(c:run(work).stderr:match "real%s+0m ([%d.]+)s") end
  local usual = seconds(c, work)
  world:inject { kind = "slow", node = "c", factor = 100 }
  local slowed = inside()
  tap.ok(slowed > 50 * usual and slowed < 200 * usual, ("%g s against %g s"):format(slowed, usual))
end)

local function ahead(node) return tonumber(shell(node, "date +%s")) - tonumber(shell(a, "date +%s")) end

test("clock_skew", function()
  world:inject { kind = "clock_skew", node = "c", rate = 1.05, duration = "1000s" }
  tap.ok(math.abs(seconds(c, "sleep 105") - 100) < 0.2, "its sleep is short")
  world:run { time = "2000s" }
  tap.ok(math.abs(ahead(c) - 50) <= 1, "it has gained, and gains no more")
  world:inject { kind = "restart", node = "c" }
  tap.ok(math.abs(ahead(c) - 50) <= 1, "also after a restart")
end)

test("clock_jump", function()
  world:inject { kind = "clock_jump", node = "c", by = "-1.5h", duration = "10s" }
  tap.ok(math.abs(ahead(c) + 5400) <= 1, "back")
  world:run { time = "10s" }
  tap.ok(math.abs(ahead(c)) <= 1, "and healed")
end)

test("a link is usable as soon as its fault has healed", function()
  for _, fault in ipairs {
    { kind = "delay", by = "1h" }, { kind = "jitter", by = "1h" }, { kind = "bandwidth", rate = 1000 },
  } do
    world:restore(base)
    world:inject(fault)
    tap.is(#ping(a, "b", "-c 1 -s 60000"), 0, fault.kind)
    world:heal()
    tap.is(#ping(a, "b", "-c 1"), 1, "healed")
  end
end)

test("bit_rot finds each copy in a page, and a second fault does not undo the first", function()
  shell(a, "echo one,one,one | dd of=/dev/vdb conv=fsync")
  world:inject { kind = "bit_rot", node = "a", text = "one" }
  local read = "dd if=/dev/vdb bs=4096 count=1 iflag=direct"
  local before = shell(a, read)
  tap.is(before:find "one", nil)
  local fault = { kind = "bit_rot", node = "a" }
  world:inject { fault, fault }
  tap.ok(shell(a, read) ~= before, "twice")
  tap.raises("not both", world.inject, world, { kind = "bit_rot", node = "a", text = "one", offset = 0 })
end)

test("a kill that heals before its process has died still starts it again", function()
  local first = b:command()
  world:inject {
    { kind = "pause", node = "b", duration = "10s" }, { kind = "kill", node = "b", process = "sleep", duration = "1s" },
  }
  world:run { time = "11s" }
  tap.is({ first:status(), b:run "pidof sleep".status }, { 137, 0 })
end)

test("of two kills, the longer holds", function()
  for signal, look in pairs { SIGKILL = "! pidof sleep", SIGSTOP = "grep stopped /proc/$(pidof sleep)/status" } do
    for _, duration in ipairs { "1s", "3s" } do
      world:inject { kind = "kill", node = "b", process = "sleep", signal = signal, duration = duration }
    end
    world:run { time = "2s" }
    tap.is(b:run(look).status, 0, signal)
    world:run { time = "2s" }
    tap.is(b:run(look).status, 1, "healed")
  end
end)

test("a node that is turned on in a pause has the right time", function()
  world:inject { { kind = "pause", node = "c", duration = "100s" }, { kind = "restart", node = "c" } }
  world:run { time = "100s" }
  world:inject { kind = "pause", node = "c", duration = "100s" }
  world:run { time = "100s" }
  tap.ok(seconds(c, "true") < 0.1, "it answers at once")
  tap.ok(math.abs(ahead(c)) <= 1, "after two pauses")
end)

test("nothing waits for ever on a node that is paused for good", function()
  world:inject { { kind = "power_cut", node = "b" }, { kind = "pause", node = "c" } }
  tap.like(select(2, c:get "/etc/hosts"), "paused for good")
  tap.raises("paused for good", c.run, c, "true")
  tap.is(world:run().reason, "deadlock")
end)

test("a large file waits out a long pause", function()
  world:inject { kind = "pause", node = "c", duration = "1h" }
  c:put("/tmp/large", ("x"):rep(2 << 20))
  tap.is(shell(c, "wc -c </tmp/large"), "2097152\n")
  tap.raises("do not fit in the memory of the node 'c'", c.put, c, "/tmp/huge", ("x"):rep(1 << 20):rep(200))
end)

test("where runs stop has no effect on a skewed clock", function()
  local function hash_with_steps(step_ns)
    world:restore(base)
    world:inject { { kind = "clock_skew", node = "a", rate = 0.7 }, { kind = "clock_skew", node = "c", rate = 1.3 } }
    a:start "ping -i 0.003 c"
    c:start "ping -i 0.003 a"
    local end_ns = world:time() + 50000000
    while world:time() < end_ns do
      world:run { at = math.min(end_ns, world:time() + step_ns) }
    end
    return world:hash().state
  end
  tap.is(hash_with_steps(233337), hash_with_steps(50000000))
end)

tap.done()
