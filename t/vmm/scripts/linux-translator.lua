-- The translator against the interpreter, through a boot and a workload. t/vmm/linux-translator.t starts this.
local dejavm = require "dejavm"
local tap = require "lib.tap"

local POINTS = 1000
local WORKLOAD = assert(io.open "t/lib/racy.sh"):read "a"

---@param engine string
---@return dejavm.Machine
local function start(engine)
  return dejavm.machine { program = "sh", args = { "-c", WORKLOAD }, linux = true, cold = true, engine = engine }
end

tap.test(("soft and interp agree at %d seeded instruction counts"):format(POINTS), function()
  local whole <close> = start "soft"
  local total, counts = assert(whole:run().instructions), {}
  for i = 1, POINTS do
    counts[i] = math.random(total - 1)
  end
  table.sort(counts)
  local soft <close> = start "soft"
  local interp <close> = start "interp"
  tap.is({ soft:engine(), interp:engine() }, { "soft", "interp" })
  for i, count in ipairs(counts) do
    local distance = { instructions = count - (counts[i - 1] or 0) }
    tap.is({ soft:run(distance), soft:hash() }, { interp:run(distance), interp:hash() }, "after " .. count)
  end
  interp:run()
  tap.is(interp:hash(), whole:hash(), "the end of the run that never stopped")
end)

tap.done()
