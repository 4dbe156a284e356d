-- Writes a recording (arg[1]) and a snapshot (arg[2]) of the tiny kernel, which the command line would not load.
local core = require "dejavm.core"
local journal = require "dejavm.journal"
local recording = require "dejavm.recording"

local disk = core.disk()
disk:write(0, "a disk")
local handle = core.machine {
  linux = {
    kernel = assert(io.open("build/t/fuzz/kernel", "rb")):read "a", initramfs = "", command_line = "", job = "a job",
    kernel_path = "", files = {}, disk = disk, disk_bytes = 4096,
  },
  path = "kernel", arguments = { "kernel" }, environment = {}, with = {}, memory = 64 << 20, input = "some input",
}
local legs = {}

local function add_leg()
  local leg, parent = recording.describe(handle), legs[#legs]
  leg.state, leg.echo = handle:snapshot(), true
  if parent then
    leg.parent, leg.entries = #legs, handle:entries_since(parent.entry_count)
  end
  legs[#legs + 1] = leg
end

add_leg()
handle:run { instruction_limit = 50 }
journal.enter(handle, { kind = "write", address = 0x7800, bytes = "changed" })
journal.enter(handle, { kind = "fault", fault = { kind = "clock_jump", at = 100, by = 1000000000, clock = "all" } })
handle:snapshot():save(arg[2])
local stop = handle:run {}
add_leg()
local status = assert(stop.status)
recording.save({ legs = legs, status = status, reason = stop.reason, engine = "soft", seed = 0, command = {} }, arg[1])
