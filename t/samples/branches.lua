-- Recorded as branches.rec: every kind of action, and intervals that branch.
local dejavm = require "dejavm"

local vm = dejavm.machine { program = "build/t/fixed/counted", clock = "instructions", leaks = { "tsc" } }
vm:run { instructions = 1000 }
local base = vm:snapshot()
for seed = 1, 2 do
  local child = base:branch { seed = seed, faults = { { at = "2us", kind = "clock_jump", by = "1h" } } }
  child:run { instructions = 500 }
  child:set_register("r8", seed)
  child:write(child:registers().rsp - 256, "sample")
  print(seed, child:run().reason, child:hash().state)
end
