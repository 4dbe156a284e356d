-- What do more nodes cost, in memory and in time? docs/experiments.md has the method.
local experiment = require "dejavm.experiment"
local json = require "dkjson"

local lab = experiment.start(arg)

---Each world has a process of its own, so that the memory of the process is the memory of the world.
---@param workload string
---@param count integer
---@return table<string, any>
local function measure(workload, count)
  local samples = {}
  for round = 1, lab.quick and 1 or 3 do
    local words = { "build/dejavm", "run", lab.directory .. "/one.lua", workload, count }
    samples[round] = json.decode(experiment.command(words))
  end
  local row = experiment.summarise_each(samples)
  row.workload, row.nodes = workload, count
  return row
end

local rows = {}
measure("idle", 1) -- so that the boot is cached
for _, count in ipairs(lab.quick and { 1, 2, 5 } or { 1, 2, 5, 10, 20 }) do
  rows[#rows + 1] = measure("idle", count)
  rows[#rows + 1] = count > 1 and measure("ring", count) or nil
end

---@param workload string
---@param count integer
---@return table<string, any>
local function row(workload, count)
  return experiment.select(rows, { workload = workload, nodes = count })[1]
end

local one, five, most = row("idle", 1), row("idle", 5), rows[#rows].nodes
experiment.target(("five idle nodes (%.0f MiB) against one (%.0f MiB)"):format(five.mib.median, one.mib.median),
  five.mib.median / one.mib.median, { at_most = 2 })
for _, workload in ipairs { "idle", "ring" } do
  local few, many = row(workload, 2), row(workload, most)
  for _, column in ipairs { "total_s", "minute_s", "mib" } do
    experiment.target(("%s, %s of %d nodes (%.3g) against 2 (%.3g)"):format(workload, column, most, many[column].median,
      few[column].median), many[column].median / few[column].median, { at_most = most / 2 })
  end
end
local redis = measure("redis", 3)
experiment.target(("an idle minute of three Redis nodes against its %.2f s on the host"):format(redis.minute_s.median),
  60 / redis.minute_s.median, { at_least = 10 })
rows[#rows + 1] = redis
lab:save("world-scale", rows, { "workload", "nodes", "rounds", "total_s", "minute_s", "mib" })
lab:plot "world-scale"
