-- Saves the real states that the `state` target changes, in the directory arg[1]. A run from one is
-- short, so each is taken just before something happens.
local core = require "dejavm.core"
local dejavm = require "dejavm"

local LEAD, NEVER_NS = 300, 1 << 62

---@param vm dejavm.Machine
---@param name string
local function save(vm, name)
  local snapshot <close> = vm:snapshot()
  snapshot:save(("%s/%s.snapshot"):format(arg[1], name))
end

for _, clock in ipairs { "exits", "instructions" } do
  local vm <close> = dejavm.machine {
    program = "build/t/fuzz/program", engine = "soft", clock = clock, stdin = "some input", memory = "16M",
    with = { "t/fuzz/guests" },
    faults = {
      { at = 0, kind = "short", syscall = "read", count = 3 }, { at = 200, kind = "pause", thread = 2, duration = 50 },
      { at = "150us", kind = "clock_jump", by = "1s" }, { at = "1h", kind = "kill" },
    },
  }
  vm:run { exits = 6 }
  save(vm, clock)
end

local path = arg[1] .. "/disk.snapshot"
local booted <close> = dejavm.machine { program = "echo", args = { "hello" }, linux = true }
booted:run { boot = true }
save(booted, "disk")
local start = select(2, core.load_bundle(path))[1]
local handle, deadline_ns = start:branch { engine = "soft" }, NEVER_NS

-- Requests complete 20 µs after they are made.
while deadline_ns == NEVER_NS do
  assert(handle:run { deadline_ns = handle:clock() + 15000 }.reason == "time")
  deadline_ns = string.unpack("<i8", handle:snapshot():fields()["block.deadline_ns"])
end
handle:run { deadline_ns = deadline_ns - LEAD }
handle:snapshot():save(path)

local output_ns = booted:run { output = "hello" }.time_ns
handle:run { deadline_ns = output_ns - LEAD }
handle:snapshot():save(arg[1] .. "/output.snapshot")
