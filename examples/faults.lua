-- Branches one snapshot of the bank with one fault each. Nothing else differs between the runs.
local dejavm = require "dejavm"

local vm <close> = dejavm.machine { program = "build/guest/bank" }
vm:run { mark = "open" }
local base <close> = vm:snapshot()

for _, fault in ipairs {
  { at = "2ms", kind = "clock_jump", by = "1h" },
  { at = "2.1ms", kind = "flip", address = "balance", bit = 20 },
  { at = "2ms", kind = "pause", thread = 2, duration = "1s" },
  { at = "2ms", kind = "kill", thread = 2 },
} do
  local child <close> = base:branch { faults = { fault } }
  local stop = child:run()
  print(("%-10s %-8s at %7.2f ms  %s"):format(fault.kind, stop.reason, stop.time_ns / 1e6,
    child:output():match "balance[^\n]*" or ""))
end
