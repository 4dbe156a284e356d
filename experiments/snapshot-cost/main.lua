-- What does a snapshot cost, in time and in memory? docs/experiments.md has the method.
local core = require "dejavm.core"
local dejavm = require "dejavm"
local experiment = require "dejavm.experiment"
local workload = require "workload"

local lab = experiment.start(arg)
local now, guest_of = dejavm.host_time, workload.guest
local guests = lab.quick and { guest_of "64M", guest_of "256M" }
  or { guest_of "64M", guest_of "256M", guest_of "1G", guest_of "4G", guest_of("32G", 512) }
-- There is room for this one only once, so `kvm` and the baselines that keep a copy of it are left out.
local HUGE, HUGE_NEEDS_KIB = guest_of "16G", 19 << 20
if not lab.quick and tonumber(experiment.command { "cat", "/proc/meminfo" }:match "MemAvailable:%s*(%d+)")
  >= HUGE_NEEDS_KIB then
  table.insert(guests, 5, HUGE)
end
local counts = lab.quick and { 1, 16, 256, 4096 } or { 1, 4, 16, 64, 256, 1024, 4096, 16384, 65536 }
local largest = lab.quick and "256M" or "4G"
local seconds = lab.quick and 0.02 or 0.1 -- for each case
local patterns = { "clustered", "scattered" }
local engines = lab.engine ~= "auto" and { lab.engine } or core.kvm_tracking() and { "soft", "kvm" } or { "soft" }
local cheaper_than_fork = { kvm = 300, soft = 5000 }
local rows, stamp = {}, 0

---Forking and copying everything are slow, so they get only the cases that the figure and the targets use.
---@param guest snapshot_cost.Guest
---@param method string
---@param pattern string
---@param pages integer
---@return boolean
local function is_wanted(guest, method, pattern, pages)
  local swept = guest.name == largest and pattern == "scattered"
  if guest == HUGE then
    return pattern == "scattered" and (method == "soft" or method == "floor" or method == "fork" and pages == 16)
  elseif method == "fork" then
    return swept or pages == 16 or pattern == "scattered" and pages == math.min(guest.pages, counts[#counts])
  elseif method == "copy" then
    local is_end = pages == 1 or pages == counts[#counts]
    return guest.stride == 1 and (pattern == "scattered" and pages == 16 or swept and is_end)
  end
  return true
end

---@param guest snapshot_cost.Guest
---@param method string
---@return table[]
local function cases(guest, method)
  local list = {}
  for _, pattern in ipairs(patterns) do
    for _, pages in ipairs(counts) do
      if pages <= guest.pages and is_wanted(guest, method, pattern, pages) then
        list[#list + 1] = {
          guest = guest.name, guest_bytes = guest.pages * 4096, pattern = pattern, pages = pages, method = method,
        }
      end
    end
  end
  return list
end

---@param case table
---@param measured table<string, any>
local function record(case, measured)
  for name, value in pairs(measured) do
    case[name] = value
  end
  case.bytes = case.bytes and case.bytes.median
  rows[#rows + 1] = case
end

---@param guest snapshot_cost.Guest
---@param engine string
local function measure_dejavm(guest, engine)
  if not cases(guest, engine)[1] then
    return
  end
  local vm <close> = workload.start(guest, engine)
  local base <close> = vm:snapshot()
  local base_bytes = dejavm.store_stats().bytes
  for _, case in ipairs(cases(guest, engine)) do
    record(case, experiment.sample(function()
      stamp = stamp + 1
      local began = now()
      workload.dirty(vm, case.pages, case.pattern, stamp)
      local ran = now()
      local snapshot = vm:snapshot()
      local saved = now()
      vm:restore(base)
      local restored = now()
      local bytes = dejavm.store_stats().bytes - base_bytes
      snapshot:close()
      local cycle_s = now() - began
      assert(bytes >= case.pages * 4096, "the snapshot lacks pages that the guest wrote")
      return { snapshot_s = saved - ran, restore_s = restored - saved, cycle_s = cycle_s, bytes = bytes }
    end, { seconds = case.pages == 16 and 5 * seconds or seconds }))
  end
end

---@param guest snapshot_cost.Guest
local function measure_baselines(guest)
  local command = { "build/experiments/snapshot-cost/baselines", guest.pages, guest.stride, seconds }
  local all, samples = {}, {}
  for _, method in ipairs { "floor", "counts", "copy", "fork" } do -- Fork is last, as it write-protects pages.
    for _, case in ipairs(cases(guest, method)) do
      all[#all + 1], samples[#all + 1] = case, {}
      table.move({ method, case.pattern == "scattered" and 1 or 0, case.pages }, 1, 3, #command + 1, command)
    end
  end
  local function known(text) return tonumber(text) >= 0 and tonumber(text) or nil end
  for number, snapshot, restore, cycle, bytes in experiment.command(command):gmatch "(%S+) (%S+) (%S+) (%S+) (%S+)" do
    table.insert(samples[tonumber(number)],
      { snapshot_s = known(snapshot), restore_s = known(restore), cycle_s = known(cycle), bytes = known(bytes) })
  end
  for i, case in ipairs(all) do
    record(case, experiment.summarise_each(samples[i]))
  end
end

---@param method string
---@param guest string
---@param pattern string
---@param pages integer
---@return table
local function find(method, guest, pattern, pages)
  return experiment.select(rows, { method = method, guest = guest, pattern = pattern, pages = pages })[1]
end

---@param engine string
local function report_cycles(engine)
  local function cycle(method, guest, pattern) return find(method, guest, pattern, 16).cycle_s.median end
  for _, pattern in ipairs(patterns) do
    local ours = cycle(engine, largest, pattern)
    experiment.target(("%s, cycle of 16 %s pages, %s against 64M"):format(engine, pattern, largest),
      ours / cycle(engine, "64M", pattern), { at_most = 1.5 })
    local least = not lab.quick and cheaper_than_fork[engine]
    experiment.target(("fork() against that cycle (%.0f µs), at %s"):format(ours * 1e6, largest),
      cycle("fork", largest, pattern) / ours, least and { at_least = least } or nil)
  end
end

---@param engine string
local function report_fork(engine)
  local worst = 0
  for _, fork in ipairs(experiment.select(rows, { method = "fork" })) do
    local ours = find(engine, fork.guest, fork.pattern, fork.pages)
    worst = math.max(worst, ours and ours.cycle_s.median / fork.cycle_s.median or 0)
  end
  experiment.target(engine .. ", the cycle against fork()'s, at its worst", worst, { at_most = 1 })
end

---@param engine string
local function report_floor(engine)
  print(("\nA snapshot on %s against copying and hashing its pages (target: at most 3x; * misses it)"):format(engine))
  local line = ("%-22s"):format "changed pages"
  for _, pages in ipairs(counts) do
    line = line .. ("%6d "):format(pages)
  end
  print(line)
  for _, guest in ipairs(guests) do
    for _, pattern in ipairs(patterns) do
      line = ("%-22s"):format(guest.name .. " " .. pattern)
      for _, row in ipairs(experiment.select(rows, { method = engine, guest = guest.name, pattern = pattern })) do
        row.floor_ratio = row.snapshot_s.median / find("floor", guest.name, pattern, row.pages).snapshot_s.median
        line = line .. ("%6.1f%s"):format(row.floor_ratio, row.floor_ratio > 3 and "*" or " ")
      end
      print(line)
    end
  end
end

for _, guest in ipairs(guests) do
  io.stderr:write("measuring a guest of ", guest.name, "\n")
  for _, engine in ipairs(engines) do
    measure_dejavm(guest, engine)
  end
  measure_baselines(guest)
end
for _, engine in ipairs(engines) do
  report_cycles(engine)
  report_fork(engine)
end
require "siblings" (lab)
if not lab.quick then -- The tour uses --quick, and must work without a kernel.
  require "linux" (lab)
end
for _, engine in ipairs(engines) do
  report_floor(engine)
end
lab:save("snapshot-cost", rows, {
  "guest", "guest_bytes", "pattern", "pages", "method", "rounds", "snapshot_s", "restore_s", "cycle_s", "bytes",
  "floor_ratio",
})
lab:plot("snapshot-cost", { largest = largest, engines = table.concat(engines, " ") })
lab:plot("snapshot-cost", { largest = largest, engine = engines[1] }, "snapshot-cycle")
lab:sketch("snapshot-cost", "sketch", { largest = largest, engine = engines[1] })
