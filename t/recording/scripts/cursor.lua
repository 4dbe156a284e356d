-- A cursor must reach the very states that a live run had, whatever it starts from.
local Cursor = require "dejavm.recording.cursor"
local experiment = require "dejavm.experiment"
local recording = require "dejavm.recording"
local tap = require "lib.tap"

local function record(...)
  local path = os.tmpname()
  experiment.command { "sh", "-c", '"$@" </dev/null 2>&1 || true', "sh", "build/dejavm", "record", "-o", path, ... }
  local rec = recording.open(path)
  os.remove(path)
  return rec
end

local function record_script(text)
  local path = os.tmpname()
  assert(io.open(path, "w")):write('local dejavm = require "dejavm"\n', text):close()
  local rec = record(path)
  os.remove(path)
  return rec
end

local function fails(text, cursor, target)
  local _, problem = pcall(cursor.seek, cursor, target)
  tap.like(problem, text)
end

local function output_of(handle)
  return table.concat(handle:history "stdout")
end

local COUNTING = "BEGIN { for (i = 1; i <= 300; i++) { print i; fflush() } }"
local counting = record("--keyframes", "50000", "--", "busybox", "awk", COUNTING)
local length = counting.intervals[#counting.intervals].instructions

---A copy of that history, in which the checkpoint with this index has a false hash.
local function with_false_hash(index)
  local rec = setmetatable({ intervals = { table.unpack(counting.intervals) } }, { __index = counting })
  rec.intervals[index] = setmetatable({ hash = ("1"):rep(32) }, { __index = rec.intervals[index] })
  return recording.history(rec)
end

tap.test("a seek reaches the state of a plain run, in either direction", function()
  local history = recording.choose_history(counting)
  for _, options in ipairs { {}, { keeps_output = true }, { engine = "interp" } } do
    local cursor <close> = Cursor.new(history, options)
    for _, count in ipairs { 123456, 123457, 100000, 100000, 0, length, 1, length - 1 } do
      local plain = history.intervals[1].state:branch {}
      plain:run { instruction_limit = count }
      cursor:seek { instructions = count }
      tap.is(cursor.handle:hashes(), (plain:hashes()), "instruction " .. count)
      if options.keeps_output then
        tap.is(output_of(cursor:fork()), output_of(plain), "with the output so far")
      end
      local time_ns = plain:clock()
      plain:restore(history.intervals[1].state)
      plain:run { deadline_ns = time_ns }
      cursor:seek { time_ns = time_ns }
      tap.is(cursor.handle:hashes(), (plain:hashes()), "time " .. time_ns)
    end
  end
end)

tap.test("a seek verifies what it passes, and a keyframe spares it the rest", function()
  local history = with_false_hash(2)
  Cursor.new(history):seek "end"
  Cursor.new(history):seek { instructions = 49999 }
  fails("does not match the recording: at instruction 50000", Cursor.new(history), { instructions = 50000 })
  fails("does not match", Cursor.new(history), { instructions = 50001 })
  fails("does not match", Cursor.new(history, { keeps_output = true }), "end")
  fails("does not match", Cursor.new(with_false_hash(1)), { instructions = 5 })
  local other_status = setmetatable({ status = 1 }, { __index = counting })
  fails("does not end as recorded", Cursor.new(recording.history(other_status)), "end")
  Cursor.new(recording.history(record("--", "build/t/threads", "deadlock"))):seek "end"
end)

tap.test("a bad target is refused", function()
  local cursor = Cursor.new(recording.history(counting))
  fails("outside .* from instruction 0 .* to instruction " .. length, cursor, { instructions = length + 1 })
  fails("the time 100 s is outside", cursor, { time_ns = 100000000000 })
  fails("at least 0", cursor, { instructions = -1 })
  fails("takes either", cursor, {})
  fails("takes either", cursor, { instructions = 1, time_ns = 1 })
  tap.like(select(2, pcall(recording.choose_history, counting, "a", "node")), " node is for recordings of worlds")
end)

tap.test("the entries of a position are carried out, and a fork gets no later ones", function()
  local rec = record_script [[
    local vm = dejavm.machine { program = "build/guest/bank" }
    for count = 1, 2 do
      vm:run { instructions = 1000 }
      vm:write("balance", string.pack("<i8", count))
      vm:run { instructions = 1 }
    end
    vm:run()
  ]]
  local cursor = Cursor.new(recording.history(rec))
  for _, case in ipairs { { 999, 0 }, { 1000, 1 }, { 2001, 2 }, { 2000, 1 } } do
    cursor:seek { instructions = case[1] }
    tap.is(cursor.handle:entries(), case[2], "instruction " .. case[1])
  end
  local fork = cursor:fork()
  tap.is(fork:run {}.reason, "exit")
  tap.is(fork:entries(), 1, "the fork")
  cursor:seek "end"
  tap.is(cursor.handle:hashes(), rec.intervals[#rec.intervals].hash, "the cursor goes on as recorded")
end)

tap.test("a recording without counts, as kvm makes it", function()
  local rec = record("--clock", "exits", "--", "build/guest/bank")
  local last = rec.intervals[#rec.intervals]
  local count = last.instructions
  for _, interval in ipairs(rec.intervals) do
    interval.instructions = nil
  end
  local cursor = Cursor.new(recording.history(rec))
  cursor:seek { instructions = count // 2 }
  tap.is(recording.position(cursor.handle).instructions, count // 2)
  fails("outside .* to instruction " .. count, cursor, { instructions = count + 1 })
end)

tap.test("a node's time is the world's", function()
  local rec = record_script [[
    local world = dejavm.world {
      nodes = { a = { commands = { "ping -i 0.05 b" } }, b = {} },
      faults = { { at = "100ms", kind = "power_cut", node = "b", duration = "100ms" } },
    }
    world:run { at = "500ms" }
  ]]
  local history = recording.choose_history(rec, "b:2")
  local origin, last = history.intervals[1], history.intervals[#history.intervals]
  local cursor, hashes = Cursor.new(history), {}
  for _, time_ns in ipairs { 300000000, 400000000, 200000000, 400000000, 300000000 } do
    cursor:seek { time_ns = time_ns }
    tap.is((cursor.handle:clock() + origin.offset_ns) // 1000000, time_ns // 1000000)
    hashes[time_ns] = hashes[time_ns] or cursor.handle:hashes()
    tap.is(cursor.handle:hashes(), hashes[time_ns])
  end
  local middle = (origin.instructions + last.instructions) // 2
  cursor:seek { instructions = middle }
  tap.is(recording.position(cursor.handle).instructions, middle)
  cursor:seek "end"
  tap.is(cursor.handle:hashes(), last.hash)
  fails("the time 150 ms is outside .*%(200 ms%) of node b:2", cursor, { time_ns = 150000000 })
  fails("instruction 5 is outside", cursor, { instructions = 5 })
end)

tap.done()
