-- The times that files get keep the order of the host's, in whatever sequence a guest looks at them.
local answers = require "dejavm.files.answers"
local core = require "dejavm.core"
local order = require "dejavm.files.order"
local tap = require "lib.tap"

local span = order.span()

-- Returns a function that looks at files, whose paths are their times on the host, and gives their times in the guest.
local function new_host(scale)
  local known, rank = core.answers(), order.new(span)
  known:set_source(function(own, kind, number, path)
    return kind == answers.RANK and rank(own, number, path) or answers.pack_status {
      kind = "file", mode = 0, size = 0, links = 1, user = 0, group = 0, time_ns = 0, piece_bytes = 1, target = "",
      host_time_ns = tonumber(path:sub(2)) * scale, host_identity = 0,
    }
  end)
  return function(sequence)
    local seen, times = 0, {}
    for _, time in ipairs(sequence) do
      known:ask(answers.STATUS, 0, "/" .. time)
      local guest_ns
      seen, guest_ns = string.unpack("<i8i8", known:ask(answers.RANK, seen, "/" .. time).bytes)
      assert((times[time] or guest_ns) == guest_ns, "a time has changed")
      times[time] = guest_ns
    end
    return times
  end
end

local function sequence_of(count, time_of)
  local sequence = {}
  for i = 1, count do
    sequence[i] = time_of(i)
  end
  return sequence
end

local function count_disorders(times, unit_ns)
  local last, count = span.oldest_ns, 0
  for _, guest_ns in pairs(times) do -- `pairs` goes in the order of the keys.
    count, last = count + ((guest_ns // unit_ns <= last // unit_ns or guest_ns >= span.newest_ns) and 1 or 0), guest_ns
  end
  return count
end

math.randomseed(1)
local shapes = {
  rising = function(i) return i end,
  falling = function(i) return -i end,
  random = function() return math.random(1 << 20) end,
  ["sources and objects by turns"] = function(i) return i % 2 * 1000000 + i end,
  ["folders at random, each rising"] = function(i) return i // 200 * 7919 % 101 * 1000 + i % 200 end,
  ["closing in from both sides"] = function(i) return i % 2 == 0 and i or 1000000 - i end,
}

for name, time_of in pairs(shapes) do
  tap.test(name, function()
    tap.is(count_disorders(new_host(1)(sequence_of(20000, time_of)), 1), 0)
    tap.is(count_disorders(new_host(1)(sequence_of(12, time_of)), 1000000000), 0, "few differ by whole seconds")
  end)
end

tap.test("only the order counts, and other branches do not", function()
  local look, sequence = new_host(1), sequence_of(100, shapes.random)
  look(table.move(sequence, 1, 30, 1, sequence_of(300, shapes.random)))
  local times, alone = look(sequence), new_host(977)(sequence)
  for time, guest_ns in pairs(alone) do
    tap.is(times[time], guest_ns)
  end
end)

tap.done()
