-- The debugger's moves against what single steps of an unwatched machine show, and against each other.
local command = require "dejavm.tools.gdb.command"
local core = require "dejavm.core"
local Cursor = require "dejavm.recording.cursor"
local experiment = require "dejavm.experiment"
local motions = require "dejavm.tools.gdb.motion"
local players = require "dejavm.tools.gdb.player"
local recording = require "dejavm.recording"
local tap = require "lib.tap"
local snapshot_trail = require "dejavm.recording.snapshot_trail"

local function record(...)
  local path = os.tmpname()
  experiment.command { "sh", "-c", '"$@" </dev/null 2>&1 || true', "sh", "build/dejavm", "record", "-o", path, ... }
  local history = recording.history(recording.open(path))
  os.remove(path)
  return history
end

local function start(history, kind, engine)
  local player = players.new(history, engine or "soft", kind == "command")
  player.shown = math.maxinteger -- the guest's output is not TAP
  return motions.new(player, require("dejavm.tools.gdb." .. kind).new(player)), player
end

local function watchpoint_stops(motion)
  local stops = {}
  for event in function() return motion:resume {} end do
    if event.kind ~= "watchpoint" then
      return stops
    end
    stops[#stops + 1] = event.position
  end
end

local threaded = record("--clock", "instructions", "--seed", "3", "--", "build/t/corrupt.unoptimised", "threads")

-- The part with the threads, which is short.
local function trace_threads()
  local handle, steps = Cursor.new(threaded):fork { engine = "interp" }, {}
  local motion, player = start(threaded, "program")
  motion.points = { { address = handle:symbol "run_helpers" } }
  motion:resume {}
  handle:run { instruction_limit = player.position }
  local progress = assert(handle:symbol "progress")
  for position = player.position, player.position + 30000 do
    local before, value = {}, handle:read(progress, 8)
    for _, thread in ipairs((handle:threads())) do
      before[thread.number] = thread.status ~= "ended" and handle:registers(thread.number).rip or nil
    end
    handle:run { instruction_limit = position + 1 }
    local threads, current = handle:threads()
    local thread = threads[current].number
    steps[#steps + 1] = {
      position = position, thread = thread, address = string.unpack("<i8", before[thread]),
      changes = handle:read(progress, 8) ~= value,
    }
  end
  return steps, progress
end

local steps, progress = trace_threads()

tap.test("breakpoints stop at just the steps that run their instructions", function()
  local motion, player = start(threaded, "program")
  local last = steps[#steps].position
  for first = 1, 14, 13 do
    local wanted, expected, seen, count = {}, {}, {}, 0
    for i = first, #steps, 7919 do
      wanted[steps[i].address] = { address = steps[i].address }
    end
    for _, step in ipairs(steps) do
      expected[#expected + 1] = wanted[step.address] and step.position .. ":" .. step.thread or nil
    end
    motion.points = wanted
    motion:go_to(last + 1)
    while motion:resume { is_backward = true }.kind == "breakpoint" and player.position >= steps[1].position do
      local step = steps[player.position - steps[1].position + 1]
      seen[#expected - count], count = step.position .. ":" .. step.thread, count + 1
    end
    tap.ok(#expected > 100, "some are in a hot loop")
    tap.is(count, #expected)
    tap.is(table.concat(seen, " "), table.concat(expected, " "), "backwards")
    motion:go_to(steps[1].position)
    for _, stop in ipairs(expected) do
      local event = motion:resume {}
      tap.is(event.position .. ":" .. event.thread, stop, "forwards")
      motion:resume { thread = event.thread, is_alone = true }
    end
  end
end)

tap.test("a watchpoint sees every change, and nothing of its neighbours", function()
  local motion = start(threaded, "program")
  motion:go_to(steps[1].position)
  motion.points = { { address = progress, size = 8, writes = true } }
  for _, step in ipairs(steps) do
    if step.changes then
      local event
      repeat -- adding 0 is a write and no change
        event = motion:resume {}
      until event.position >= step.position
      tap.is(event.position .. ":" .. event.thread, step.position .. ":" .. step.thread)
    end
  end
  motion.points = {
    { address = progress + 8, size = 1, reads = true }, { address = progress - 1, size = 1, writes = true },
  }
  motion:go_to(steps[#steps].position)
  tap.is(motion:resume {}.kind, "signal")
end)

tap.test("a step is the thread's own next or last", function()
  local motion, player = start(threaded, "program")
  for i = 2, #steps do
    if steps[i].thread ~= steps[i - 1].thread then
      local thread, earlier = steps[i].thread, i - 1
      while steps[earlier] and steps[earlier].thread ~= thread do
        earlier = earlier - 1
      end
      motion:go_to(steps[i].position)
      tap.is(motion:resume { thread = thread, is_backward = true }.kind, steps[earlier] and "step" or "begin")
      if steps[earlier] then
        tap.is(player.position, steps[earlier].position)
        motion:resume { thread = thread }
        motion:resume { thread = thread }
        tap.is(player.position, steps[i].position + 1)
      end
    end
  end
end)

local shell = record("--", "sh", "-c",
  "i=0; while [ $i -lt 40 ]; do i=$((i + 1)); echo $i; done | sort > /dev/null; i=$(echo 1)")

tap.test("in Linux, steps pass over faults and system calls in both directions", function()
  local motion, player = start(shell, "command")
  local path = {}
  for i = 1, 3000 do
    path[i] = motion.view:registers(1)
    motion:resume { thread = 1 }
  end
  tap.ok(player.position - player.beginning > 10000, "the kernel ran in between")
  for i = #path, 1, -1 do
    motion:resume { thread = 1, is_backward = true }
    tap.is(motion.view:registers(1).rip, path[i].rip, i)
  end
  tap.is(motion:resume { thread = 1, is_backward = true }.kind, "begin")
end)

tap.test("translated code sees the same accesses as the interpreter, and changes nothing", function()
  local lists = {}
  local motion, player = start(shell, "command")
  local stack = string.unpack("<i8", motion.view:registers(1).rsp)
  local points = {
    { address = stack - 700, size = 3, writes = true }, { address = stack - 1100, size = 8, reads = true },
  }
  for i, cursor in ipairs { player.cursor, Cursor.new(shell, { engine = "interp" }) } do
    cursor:follow()
    player.cursor, player.handle, motion.points = cursor, cursor.handle, points
    player:restore(assert(player.trail:latest(player.beginning)))
    player.trail:drop_after(player.beginning)
    lists[i] = table.concat(watchpoint_stops(motion), " ")
  end
  tap.ok(#lists[1] > 100, "there are accesses")
  tap.is(lists[1], lists[2])
  tap.is(player.verified, #shell.intervals)
end)

tap.test("without BTF, the same threads, system calls and ending are found", function()
  local history = record("--linux", "--", "sh", "-c", "build/t/corrupt.unoptimised threads; exit 5")
  local lists = {}
  for i, ignores_layout in ipairs { false, true } do
    local player, list = players.new(history, "soft", true), {}
    player.shown, player.watcher = math.maxinteger, core.watcher(true, ignores_layout)
    local motion = motions.new(player, command.new(player, "corrupt.unoptimised"))
    tap.is(motion.view:pid() == 1, ignores_layout, "only BTF gives the pid")
    motion.catches.all_calls = true
    repeat
      local event = motion:resume {}
      list[#list + 1] = ("%s %s %d %d"):format(event.kind, event.number or event.finish.signal, event.thread,
        player.position)
    until event.finish
    lists[i] = table.concat(list, "\n")
  end
  tap.ok(lists[1]:find "call 60 3 .*signal 11 1 ", "a third thread ends, and the first one crashes")
  tap.is(lists[2], lists[1])
end)

tap.test("a branch with open leaks repeats itself", function()
  local motion, player = start(record("--leak", "getrandom", "--leak", "preempt", "--clock", "instructions", "--",
    "build/t/corrupt.unoptimised", "threads"), "program")
  motion:go_to(100000)
  motion.view:write(progress, "x")
  motion:go_to(4000000)
  local first = player.handle:hashes()
  motion:go_to(50000)
  player.trail:drop_after(100000)
  motion:go_to(4000000)
  tap.is(player.handle:hashes(), first)
end)

tap.test("a trail is bounded, and densest near the present", function()
  local vm, trail = Cursor.new(threaded):fork(), snapshot_trail.new(40)
  for position = 0, 100000, 10 do
    trail:add { position = position, snapshot = vm:snapshot(), is_pinned = position == 70 }
  end
  tap.is(#trail.moments, 40)
  tap.is(trail:latest(75).position, 70, "the pinned one")
  for _, distance in ipairs { 10, 100, 1000, 10000 } do
    tap.ok(100000 - trail:latest(100000 - distance).position <= 2 * distance, "going back " .. distance)
  end
end)

tap.done()
