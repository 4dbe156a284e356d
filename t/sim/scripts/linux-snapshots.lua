-- Snapshots of Linux at seeded instruction counts. t/sim/linux-snapshots.t starts this.
local dejavm = require "dejavm"
local finish = require "lib.finish"
local tap = require "lib.tap"

local POINTS = os.getenv "TEST_FULL" and 200 or 40
local WORKLOAD = assert(io.open "t/lib/racy.sh"):read "a"

---@param options table
---@return dejavm.Machine
local function start(options)
  options.program, options.args, options.linux = "sh", { "-c", WORKLOAD }, true
  return dejavm.machine(options)
end

---@param vm dejavm.Machine
---@param count integer
local function run_to(vm, count)
  tap.is(vm:run { instructions = count - select(3, vm:time()) }.instructions, count)
end

local uninterrupted = start { cold = true }
local expected = finish(uninterrupted)
local boot, total = assert(start {}:run { boot = true }.instructions), expected.stop.instructions
print(("# %d instructions, %d of them the boot; hash %s"):format(total, boot, expected.hash.state))

-- Each stretch is run by a fresh machine from the snapshot before it, and must reach the state of one
-- that is never restored. So every snapshot leads to the next, and the last to the end.
tap.test(POINTS .. " snapshots across boot and workload, each restored into a fresh machine", function()
  local counts = {}
  for i = 1, POINTS do
    counts[i] = i % 2 == 0 and math.random(boot) or math.random(boot, total - 1)
  end
  table.sort(counts)
  local walker <close> = start { cold = true }
  local snapshot = walker:snapshot()
  for i, count in ipairs(counts) do
    local fresh <close> = snapshot:branch()
    snapshot:close()
    run_to(walker, count)
    run_to(fresh, count)
    snapshot = fresh:snapshot()
    local reference <close> = walker:snapshot()
    tap.is(snapshot:diff(reference), { pages = {}, fields = {}, owners = {} }, "the difference at " .. count)
    if i == POINTS or count > boot and i % 10 == 0 then
      tap.is(finish(fresh), expected, "a fresh machine from " .. count)
      uninterrupted:restore(snapshot)
      tap.is(finish(uninterrupted), expected, "a used machine from " .. count)
    end
  end
  tap.is(finish(walker), expected, "the machine that was snapshotted")
end)

tap.test("the boot cache does not show where a run stops", function()
  local cold <close> = start { cold = true }
  for _, count in ipairs { 1000, boot + 1, boot + 1000000 } do
    local cached <close> = start {}
    run_to(cold, count)
    run_to(cached, count)
    tap.is({ cached:hash(), cached:console() }, { cold:hash(), cold:console() }, "after " .. count)
  end
end)

tap.test("a journal replays", function()
  local vm <close> = start {}
  run_to(vm, boot + (total - boot) // 2)
  vm:inject { kind = "clock_jump", by = "1h" }
  vm:run { instructions = 12345 }
  vm:write("jiffies", string.pack("<i8", string.unpack("<i8", vm:read("jiffies", 8)) + 1))
  local outcome = finish(vm)
  local again <close> = start { journal = vm:journal() }
  tap.ok(outcome.hash.state ~= expected.hash.state, "the entries change the run")
  tap.is(finish(again), outcome)
end)

tap.done()
