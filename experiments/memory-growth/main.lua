-- Does memory grow with a guest's output, or with a world's traffic? docs/experiments.md has the method.
local experiment = require "dejavm.experiment"
local files = require "dejavm.util.files"

local lab, rows = experiment.start(arg), {}
local scratch <close> = files.temporary_directory "for recordings"
local RECORDING, PEAK = scratch.path .. "/run.rec", scratch.path .. "/peak"

---@param words (string|integer)[] the arguments of `dejavm`
---@return number mib the greatest resident size of any of its processes
---@return integer bytes that it wrote to standard output
local function run(words)
  local timed = experiment.quote { "/usr/bin/time", "--format=%x %M", "--output", PEAK, "build/dejavm" }
  local bytes = experiment.command { "sh", "-c", ("%s %s </dev/null | wc -c"):format(timed, experiment.quote(words)) }
  local kib = files.read(PEAK, "the peak"):match "^0 (%d+)" or error(("dejavm %s failed"):format(words[1]), 0)
  return kib / 1024, tonumber(bytes) --[[@as integer]]
end

---@param workload string
---@param command string
---@param size integer
---@param words (string|integer)[]
---@return integer bytes
local function measure(workload, command, size, words)
  local mib, bytes = run(words)
  rows[#rows + 1] = { workload = workload, command = command, mib_moved = size, peak_mib = mib }
  return bytes
end

---@param mib integer
local function measure_output(mib)
  local dd = { "dd", "if=/dev/zero", "bs=1M", "count=" .. mib, "status=none" }
  local function measure_whole(command, words)
    assert(measure("output", command, mib, words) == mib << 20, "the output is not whole")
  end
  measure_whole("record", { "record", "-o", RECORDING, "--", table.unpack(dd) })
  measure_whole("replay", { "replay", RECORDING })
  measure_whole("script", { "record", "-o", RECORDING, lab.directory .. "/output.lua", table.unpack(dd) })
  measure("output", "check", mib, { "check", "--runs", 2, "--", table.unpack(dd) })
end

---@param seconds integer
local function measure_traffic(seconds)
  local script = { lab.directory .. "/traffic.lua", seconds, scratch.path }
  measure("traffic", "run", seconds, { "run", table.unpack(script) })
  measure("traffic", "record", seconds, { "record", "-o", RECORDING, table.unpack(script) })
  measure("traffic", "replay", seconds, { "replay", RECORDING })
end

-- A cold boot needs more memory than a cached one, which would make the ratios look too good. These runs cache it.
run { "run", "--", "true" }
run { "run", lab.directory .. "/traffic.lua", 1, scratch.path }
for _, mib in ipairs(lab.quick and { 10, 100 } or { 100, 1024 }) do
  measure_output(mib)
end
for _, seconds in ipairs(lab.quick and { 2, 10 } or { 60, 600 }) do
  measure_traffic(seconds)
end

for _, row in ipairs(rows) do
  local series = experiment.select(rows, { workload = row.workload, command = row.command })
  local first = series[1]
  if row == series[#series] then
    experiment.target(("%s, %s: %.0f MiB for %d MiB, against %.0f MiB for %d MiB"):format(row.workload, row.command,
      row.peak_mib, row.mib_moved, first.peak_mib, first.mib_moved), row.peak_mib / first.peak_mib, { at_most = 1.5 })
  end
end
lab:save("memory-growth", rows, { "workload", "command", "mib_moved", "peak_mib" })
lab:plot "memory-growth"
