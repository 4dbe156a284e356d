-- Saves the real states that the `state` target changes, in the directory arg[1]. A run from one is
-- short, so each is taken just before something happens.
local dejavm = require "dejavm"
local node = require "dejavm.api.node"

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
  vm:snapshot():branch():run()
  save(vm, clock)
end

local path = arg[1] .. "/files.snapshot"
local booted <close> = dejavm.machine { program = "echo", args = { "hello" }, linux = true }
booted:run { boot = true }
local handle, deadline_ns = node.handle_of(booted):snapshot():branch { engine = "soft" }, NEVER_NS
local output_ns = booted:run { output = "hello" }.time_ns -- The states that are saved then hold all the files.

-- Requests complete 2 µs after they are made.
while deadline_ns == NEVER_NS do
  assert(handle:run { deadline_ns = handle:clock() + 1500 }.reason == "time")
  deadline_ns = string.unpack("<i8", handle:snapshot():fields()["fs.deadline_ns"])
end
handle:run { deadline_ns = deadline_ns - LEAD }
handle:snapshot():save(path)

handle:run { deadline_ns = output_ns - LEAD }
handle:snapshot():save(arg[1] .. "/output.snapshot")
