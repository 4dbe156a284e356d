-- How long until a command runs inside Linux?
local experiment = require "dejavm.experiment"
local qemu = require "experiments.qemu"
local timer = require "experiments.timer"

---@param lab dejavm.Lab
return function(lab)
  local rows = {}
  local function measure(name, rounds, round)
    local times = {}
    for i = 1, lab.quick and 1 or rounds do
      times[i] = round()
    end
    rows[#rows + 1] = { start = name, rounds = #times, seconds = experiment.summarise(times) }
    return rows[#rows].seconds.median
  end
  local function start(...)
    return timer.run(timer.dejavm({ "run", "--engine", "soft", "--linux" }, { ... }, { "--", "true" })).seconds
  end

  start() -- caches the boot
  local cold, warm = measure("cold", 3, function() return start "--cold" end), measure("warm", 9, start)
  print(("a cold start takes %.2f s, and a warm one %.3f s"):format(cold, warm))
  if qemu.is_installed() then
    local theirs = measure("qemu-icount", 1, function()
      local peer <close> = qemu.boot { memory_mib = 512, icount = true }
      return peer.boot_s
    end)
    experiment.target(("QEMU icount's boot (%.1f s) against a cold start"):format(theirs), theirs / cold,
      { at_least = 4 })
    experiment.target("the same against a warm start", theirs / warm, { at_least = 30 })
  end
  lab:save("boot", rows, { "start", "rounds", "seconds" })
end
