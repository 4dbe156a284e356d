-- A single Linux machine has what a node has, and a node has what a machine has.
local dejavm = require "dejavm"
local files = require "dejavm.util.files"
local tap = require "lib.tap"

local scratch <close> = files.temporary_directory "for disk images"

local function shell(line, options)
  options = options or {}
  options.program, options.args = "sh", { "-c", line }
  return dejavm.machine(options)
end

tap.test("a machine has files, and takes more before its command starts", function()
  local vm <close> = shell("cat /given /put /second; wc -c </large", { files = { ["/given"] = "given\n" } })
  vm:put("/put", "put\n")
  vm:put("/large", ("x"):rep(1 << 20))
  vm:put("/second", "second\n")
  tap.is({ vm:run().status, vm:output() }, { 0, "given\nput\nsecond\n1048576\n" })
  local script <close> = dejavm.machine { program = "/run.sh", files = { ["/run.sh"] = "#!/bin/sh\nexit 5\n" } }
  tap.is(script:run().status, 5, "the program may be one of the files")
end)

tap.test("a machine's files can be read while it runs, and after its end", function()
  local vm <close> = shell "echo early >/tmp/out; echo ready; sleep 5; echo late >/tmp/out; exit 3"
  vm:run { output = "ready" }
  tap.is(vm:get "/tmp/out", "early\n")
  tap.like(select(2, vm:get "/absent"), "^/absent: No such file")
  local ending = vm:run()
  tap.is({ ending.reason, ending.status }, { "exit", 3 })
  tap.is(vm:get "/tmp/out", "late\n")
  tap.is(vm:run(), ending, "it has still ended")
  tap.is(vm:output(), "ready\n", "and the copies are not its output")
end)

tap.test("a machine starts commands beside its main one", function()
  local vm <close> = shell("until [ -e /tmp/go ]; do sleep 1; done; echo went", { programs = { "sort" } })
  local sleeper, before = vm:start { "sleep", "1000" }, vm:snapshot()
  tap.is(vm:start { "sort", stdin = "b\na\n" }:wait(), { status = 0, stdout = "a\nb\n", stderr = "" })
  sleeper:signal "SIGKILL"
  tap.is(sleeper:wait().status, 137)
  tap.is(vm:start "touch /tmp/go; sleep 10; echo outlived":wait().stdout, "outlived\n")
  tap.is({ vm:run().status, vm:output() }, { 0, "went\n" })
  local branch <close> = before:branch()
  tap.is(branch:process(sleeper.id):wait "3s", nil, "in a branch it still sleeps")
  local alone <close> = dejavm.machine { program = "build/guest/bank" }
  tap.raises("linux = true", alone.start, alone, "true")
  tap.raises("linux = true", alone.inject, alone, { kind = "restart" })
  tap.raises("only a world", vm.inject, vm, { kind = "partition" })
  tap.raises("the machine has none; give it disk", vm.inject, vm, { kind = "bit_rot" })
end)

local COUNTER = "cd /data; echo life >>synced; sync; echo $(wc -l <synced) $(cat lost 2>&-); echo kept >lost; sleep 100"

tap.test("a machine's disk outlives its power, apart from what was not synced", function()
  local vm <close> = shell(COUNTER, {
    disk = "32M", faults = { { at = "3s", kind = "power_cut", duration = "1s", writes = "drop" } },
  })
  vm:run { at = "3.5s" }
  tap.is({ vm:is_up(), vm:output(), (vm:time()) }, { false, "1\n", 3500000000 })
  local off <close> = vm:snapshot()
  tap.is(vm:get "/data/synced", "life\n", "it can be read while the machine is off")
  tap.is(vm:snapshot():diff(off), { pages = {}, fields = {}, owners = {} }, "which changes nothing")
  tap.is({ vm:run { output = "2" }.reason, vm:output() }, { "output", "1\n2\n" })
  vm:run()
  local again <close> = off:branch()
  again:run()
  tap.is(again:hash(), vm:hash(), "a branch from when it was off ends alike")
  again:restore(off)
  again:heal()
  again:inject { kind = "power_cut" }
  local stop = again:run()
  tap.is({ stop.reason, stop.message }, { "crash", "the power was cut" })
end)

tap.test("a machine without a disk restarts too, and a pending fault outlives that", function()
  local vm <close> = shell("echo up; sleep 100", { faults = { { at = "2s", kind = "restart" },
    { at = "5s", kind = "kill" } } })
  local stop = vm:run()
  tap.is({ stop.reason, stop.time_ns, vm:output() }, { "crash", 5000000000, "up\nup\n" })
end)

tap.test("faults that a machine holds itself outlive a later restart", function()
  local vm <close> = shell("date +%F; sleep 100", {
    faults = { { at = "1s", kind = "clock_jump", by = "48h" }, { at = "10s", kind = "kill" } },
  })
  vm:run { at = "1.5s" }
  local copy <close> = shell("date +%F; sleep 100", { journal = vm:journal() })
  copy:run { at = "1.5s" }
  tap.is(copy:hash(), vm:hash(), "they are in its journal")
  vm:inject { at = "2s", kind = "restart" }
  vm:run { at = "9s" }
  tap.is(vm:start "sleep 3; echo outlived":wait().stdout, "outlived\n", "the kill spares a command that is awaited")
  local stop = vm:run()
  tap.is({ stop.status, stop.time_ns, vm:output() }, { 137, 10000000000, "2020-01-01\n2020-01-03\n" })
end)

tap.test("faults can be drawn for a Linux machine", function()
  local schedule = dejavm.random_faults { kinds = { "power_cut", "pause", "clock_skew" }, count = 6, from = "1s" }
  local vm <close> = shell("sleep 20", { faults = schedule })
  tap.is({ #schedule, vm:run().status }, { 6, 0 })
  tap.raises("needs 'nodes'", dejavm.random_faults, { kinds = { "partition" } })
end)

tap.test("a machine takes the faults of clocks, disks and processes", function()
  local vm <close> = shell("sleep 1000", { disk = { size = "16M", mount = false } })
  local function output(line) return vm:start(line):wait().stdout end
  vm:inject { kind = "clock_jump", by = "48h", duration = "5s" }
  tap.is(output "date +%F", "2020-01-03\n")
  vm:run { time = "6s" }
  tap.is(output "date +%F", "2020-01-01\n", "the jump has healed")
  vm:inject { kind = "clock_skew", rate = 2 }
  local began = vm:time()
  output "sleep 10"
  tap.is((vm:time() - began) // 100000000, 50, "its clock runs twice as fast")
  vm:inject { kind = "disk_errors" }
  tap.is(vm:start "head -c 1 /dev/vdb":wait().status, 1)
  vm:heal()
  vm:inject { kind = "bit_rot", offset = 5000 }
  tap.ok(vm:read_disk(5000, 1) ~= "\0" and vm:read_disk(0, 5000) == ("\0"):rep(5000), "one byte has rotted")
  vm:start "echo data >/dev/vdb; dd if=/dev/zero of=/dev/vdb bs=4k count=1 oflag=direct"
  tap.ok(vm:run { unflushed = true }.reason == "unflushed" and vm:unflushed_writes() > 0, "a stop at a cached write")
  vm:inject { kind = "kill", process = "sleep" }
  tap.is(vm:run().status, 137)
end)

tap.test("where a machine with an agenda stops has no effect", function()
  local function make()
    return shell("for i in 1 2 3; do printf 'a line'; sleep 1; echo ' goes on'; done", {
      faults = { { at = "1s", kind = "slow", factor = 3, duration = "1s" },
        { at = "2.5s", kind = "pause", duration = "1s" } },
    })
  end
  local straight <close> = make()
  local other <close> = make()
  tap.is(straight:run { output = "line goes" }.reason, "output", "a text across a fault is seen")
  straight:run()
  repeat
    local stop = other:run { time = math.random(300000000), instructions = math.random(3000000) }
  until stop.status
  tap.is(other:hash(), straight:hash())
end)

local world <close> = dejavm.world {
  nodes = { a = { disk = "32M", commands = { "while :; do usleep 1000; done" } }, b = {} },
}
world:run { time = "1s" }
local a, base = world.nodes.a, world:snapshot()

tap.test("a node's memory can be read, written and flipped", function()
  world:restore(base)
  local banner = a:symbol "linux_proc_banner"
  local first = a:read(banner, 2)
  tap.is(first, "%s")
  a:write(banner, "AB")
  world:inject { kind = "flip", node = "a", address = "linux_proc_banner", bit = 5, at = "2s" }
  tap.like(a:run "cat /proc/version".stdout, "^AB version")
  world:run { at = "2s" }
  tap.like(a:run "cat /proc/version".stdout, "^aB version")
  tap.is(world.nodes.b:read(banner, 2), first, "the other node is as it was")
  tap.ok(a:registers().rip < 0, "an idle node is in its kernel")
  tap.raises("unknown symbol", world.inject, world, { kind = "flip", node = "a", address = "no_such_thing", at = "1h" })
end)

tap.test("a world stops at an instruction of a node, and that has no effect", function()
  world:restore(base)
  for _, count in ipairs { 1, 0, 12345, 3000001 } do
    local _, _, before = a:time()
    local stop = world:run { node = "a", instructions = count }
    tap.is({ stop.reason, stop.node, stop.instructions, select(3, a:time()) },
      { "instructions", "a", before + count, before + count })
  end
  world:run { at = "3s" }
  local straight <close> = base:branch()
  straight:run { at = "3s" }
  tap.is(world:hash(), straight:hash())
  tap.raises("needs 'node'", world.run, world, { instructions = 1 })
  world:inject { kind = "power_cut", node = "a", at = "4s" }
  tap.is(world:run { node = "a", instructions = 1 << 40 }.reason, "power")
end)

tap.test("a world's snapshots can be compared", function()
  world:restore(base)
  tap.is(world:snapshot():diff(base).fields, {})
  world:inject { kind = "pause", node = "b", at = "1h" }
  a:write("linux_proc_banner", "AB")
  local difference = world:snapshot():diff(base)
  tap.is({ #difference.pages, #difference.nodes.a.pages, difference.nodes.b },
    { 1, 1, { pages = {}, fields = {}, owners = {} } })
  tap.like(table.concat(difference.fields, " "), "agenda%[1%]%.fault%.kind")
end)

tap.test("the disk of a node that is off can be read, exported, and given to another", function()
  world:restore(base)
  a:put("/data/file", "a precious text")
  world:inject { kind = "power_cut", node = "a" }
  local hash, path = world:hash(), scratch.path .. "/a.img"
  tap.is(a:get "/data/file", "a precious text")
  tap.is(a:read_disk(1024 + 56, 2), "\x53\xef", "the magic number of ext4")
  a:save_disk(path)
  tap.is(world:hash(), hash, "none of which changes the world")
  tap.ok(files.read(path, "the image") == a:read_disk(0, "32M"), "the file is the disk")
  world:inject { kind = "bit_rot", node = "a", text = "a precious text" }
  tap.ok(a:get "/data/file" ~= "a precious text", "rot shows while it is off")
  tap.raises("pass the end", a.read_disk, a, "32M", 1)
  tap.raises("'b' has no disk", world.nodes.b.save_disk, world.nodes.b, path)
  local other <close> = dejavm.world { nodes = { c = { disk = { image = path, mount = "/mnt" } } } }
  tap.is(other.nodes.c:get "/mnt/file", "a precious text")
  tap.raises("more than the disk's size", dejavm.world, { nodes = { "c" }, disk = { image = path, size = "16M" } })
  tap.raises("cannot read the disk image", dejavm.machine, { program = "true", disk = { image = path .. ".absent" } })
end)

tap.done()
