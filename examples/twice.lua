-- Busybox reads /dev/urandom. The seed alone decides what it gets, and every bit of its final state.
local dejavm = require "dejavm"

local function run(seed)
  local vm <close> = dejavm.machine {
    program = "busybox", args = { "xxd", "-p", "-l", "8", "/dev/urandom" }, seed = seed,
  }
  vm:run()
  print(("seed %d: busybox printed %s and ended in state %s"):format(seed, vm:output():match "%x+", vm:hash().state))
  return vm:hash().state
end

local first, again, other = run(1), run(1), run(2)
assert(first == again and first ~= other)
