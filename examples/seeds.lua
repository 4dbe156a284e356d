-- Starts the bank once, and branches it into 40 futures to find the schedules that lose money.
local dejavm = require "dejavm"

local vm <close> = dejavm.machine { program = "build/guest/bank" }
vm:run { mark = "open" }
local base <close> = vm:snapshot()

local failures = 0
for seed = 1, 40 do
  local child <close> = base:branch { seed = seed }
  if child:run().status ~= 0 then
    failures = failures + 1
    print(("seed %2d: %s"):format(seed, child:output():match "balance[^\n]*"))
  end
end
print(failures .. " of 40 seeds hit the race")
