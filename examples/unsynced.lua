-- For `dejavm explore`: a program says "saved" before its file is safe. Give the argument "fixed" to mend it.
local dejavm = require "dejavm"

local SAVE = "for i in 1 2 3; do echo $i >/data/$i; %s echo saved $i; sleep 1; sync; done"

return {
  setup = function()
    local world = dejavm.world { nodes = { "store" }, disk = "16M" }
    world.nodes.store:run "sync"
    return world
  end,

  faults = { kinds = { "power_cut", "pause", "slow", "disk_latency" }, count = 4, to = "3s", longest = "500ms" },

  test = function(world)
    world:heal()
    local store = world.nodes.store
    local saver = store:start(SAVE:format(arg[1] == "fixed" and "sync;" or ""))
    world:run { time = "4s" }
    for number in saver:output():gmatch "saved (%d)" do
      assert(store:get("/data/" .. number) == number .. "\n", "a saved file is gone")
    end
  end,
}
