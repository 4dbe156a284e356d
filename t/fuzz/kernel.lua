-- Writes a recording (arg[1]) and a snapshot (arg[2]) of the tiny kernel, which the command line would not load.
local core = require "dejavm.core"
local journal = require "dejavm.sim.journal"
local recording = require "dejavm.recording"

local handle = core.machine {
  linux = {
    kernel = assert(io.open("build/t/fuzz/kernel", "rb")):read "a", initramfs = "", command_line = "", job = "a job",
  },
  path = "kernel", arguments = { "kernel" }, environment = {}, memory = 64 << 20, input = "some input",
}
local intervals = {}

local function add_interval()
  local interval, parent = recording.describe(handle), intervals[#intervals]
  interval.state, interval.echo = handle:snapshot(), true
  if parent then
    interval.parent, interval.entries = #intervals, handle:entries_since(parent.entry_count)
  end
  intervals[#intervals + 1] = interval
end

add_interval()
handle:run { instruction_limit = 50 }
journal.enter(handle, { kind = "write", address = 0x7800, bytes = "changed" })
journal.enter(handle, { kind = "fault", fault = { kind = "clock_jump", at = 100, by = 1000000000, clock = "all" } })
handle:snapshot():save(arg[2])
local stop = handle:run {}
add_interval()
local status = assert(stop.status)
recording.save({ intervals = intervals, status = status, reason = stop.reason, engine = "soft", seed = 0,
  command = {} }, arg[1])
