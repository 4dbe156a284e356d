-- What do snapshots of real programs cost, who dirties their pages, and what does each kind of sharing save?
-- docs/experiments.md has the method.
local experiment = require "dejavm.experiment"
local json = require "dkjson"
local tables = require "dejavm.util.tables"
local subjects = require "subjects"

local FEWEST_PAGES, MOST_TO_FLOOR, LEAST_ATTRIBUTED = 64, 2.5, 0.95
local DESIGNS = {
  { name = "subtrees" }, { name = "pages" }, { name = "nothing" },
  { name = "fan-out 4", build = "build/fan-out-2" }, { name = "fan-out 64", build = "build/fan-out-6" },
}

local lab = experiment.start(arg)
local count = lab.quick and 4 or 30
local samples, intervals, designs, owners, deletions = {}, {}, {}, {}, {}

---@param list table[]
---@param key string
---@return number[]
local function column(list, key)
  local values = {}
  for i, item in ipairs(list) do
    values[i] = item[key]
  end
  return values
end

---@param list table[]
---@param key string
---@return number
local function sum(list, key)
  local total = 0
  for _, item in ipairs(list) do
    total = total + item[key]
  end
  return total
end

---Gives each sample the time of copying and hashing as many pages into fresh memory.
---@param list table[]
local function add_floor(list)
  local i, words = 0, tables.joined({ "build/experiments/snapshot-workloads/fresh" }, column(list, "dirty_pages"))
  for seconds in experiment.command(words):gmatch "%S+" do
    i = i + 1
    list[i].floor_s = tonumber(seconds)
  end
end

---@param name string of the workload
---@param series table
local function add_samples(name, series)
  add_floor(series.samples)
  for _, sample in ipairs(series.samples) do
    sample.workload, sample.shape, sample.interval_ms = name, series.shape, series.interval_ms
    for part, seconds in pairs(sample.parts) do
      sample[part .. "_s"] = seconds
    end
    samples[#samples + 1] = sample
  end
  intervals[#intervals + 1] = series.plain_s and {
    workload = name, interval_ms = series.interval_ms, rounds = #series.samples,
    dirty_pages = experiment.summarise(column(series.samples, "dirty_pages")),
    seconds = experiment.summarise(column(series.samples, "seconds")),
    bytes = experiment.summarise(column(series.samples, "bytes")),
    slowdown = (series.run_s + sum(series.samples, "seconds")) / series.plain_s,
  }
end

---@param name string
---@param found table[] the owners of each difference
local function add_owners(name, found)
  local total, by_key = sum(found, "pages"), {}
  for _, owner in ipairs(found) do
    local mapping = owner.mapping:find "^/" and "files" or owner.mapping
    local key = owner.process .. " " .. mapping
    by_key[key] = by_key[key] or { workload = name, process = owner.process, mapping = mapping, pages = 0 }
    by_key[key].pages = by_key[key].pages + owner.pages
  end
  for _, row in pairs(by_key) do
    owners[#owners + 1], row.share = row, row.pages / total
  end
end

---@param name string
---@param design table
local function measure(name, design)
  local is_usual = design == DESIGNS[1]
  local result = json.decode(experiment.command(tables.joined({
    (design.build or "build") .. "/dejavm", "run", lab.directory .. "/worker.lua", name,
    design.build and "subtrees" or design.name, count,
  }, is_usual and { 1, lab.quick and 20 or 100 } or {})))
  for i, series in ipairs(result.series) do
    local own = series.samples
    designs[#designs + 1] = i <= 2 and {
      workload = name, design = design.name, shape = series.shape, bytes = sum(own, "bytes") / #own,
      new_pages = sum(own, "new_pages") / #own, new_nodes = sum(own, "new_nodes") / #own,
      found_nodes = sum(own, "found_nodes") / #own, seconds = experiment.summarise(column(own, "seconds")),
    } or nil
    if is_usual then
      add_samples(name, series)
    end
  end
  add_owners(name, result.owners)
  for _, deletion in ipairs(result.deletions) do
    deletions[#deletions + 1], deletion.workload = deletion, name
  end
end

---@param name string
local function report_floor(name)
  local large = {}
  for _, sample in ipairs(experiment.select(samples, { workload = name })) do
    large[#large + 1] = sample.dirty_pages >= FEWEST_PAGES and sample or nil
  end
  local function median(key) return experiment.summarise(column(large, key)).median end
  if large[1] then
    experiment.target(name .. ", the median snapshot against the floor", median "seconds" / median "floor_s",
      { at_most = MOST_TO_FLOOR })
    experiment.target(name .. ", the mean", sum(large, "seconds") / sum(large, "floor_s"), { at_most = MOST_TO_FLOOR })
  end
end

---@return table[] rows For each workload, the share of each kind of owner, where it starts and ends in a stacked bar.
local function stack_owners()
  local KINDS = { "a process's data", "a process's stack", "page cache", "kernel slabs", "other kernel", "free" }
  local KERNEL = { ["page cache"] = 3, slabs = 4, free = 6 }
  local rows = {}
  for number, workload in ipairs(subjects.all) do
    local shares, start = { 0, 0, 0, 0, 0, 0 }, 0
    for _, owner in ipairs(experiment.select(owners, { workload = workload.name })) do
      local kind = owner.process == "kernel" and (KERNEL[owner.mapping] or 5) or owner.mapping == "[stack]" and 2 or 1
      shares[kind] = shares[kind] + owner.share
    end
    for kind, share in ipairs(shares) do
      rows[#rows + 1] = {
        number = number, workload = workload.name, kind = KINDS[kind], from = start, to = start + share,
      }
      start = start + share
    end
  end
  return rows
end

for _, workload in ipairs(subjects.all) do
  io.stderr:write("measuring ", workload.name, "\n")
  for _, design in ipairs(DESIGNS) do
    if not (lab.quick and design.build) then
      measure(workload.name, design)
    end
  end
  report_floor(workload.name)
end
local attributed = 1 - sum(experiment.select(owners, { workload = "Redis", mapping = "free" }), "share")
  - sum(experiment.select(owners, { workload = "Redis", mapping = "unknown" }), "share")
print(("%-7s%.1f%% of Redis's changed pages have an owner (target: at least %g%%)"):format(
  attributed >= LEAST_ATTRIBUTED and "met" or "MISSED", 100 * attributed, 100 * LEAST_ATTRIBUTED))

lab:save("workload-snapshots", samples, { "workload", "shape", "interval_ms", "dirty_pages", "changed_pages",
  "new_pages", "new_nodes", "bytes", "seconds", "collect_s", "pages_s", "tree_s", "state_s", "floor_s" })
lab:save("workload-intervals", intervals,
  { "workload", "interval_ms", "rounds", "dirty_pages", "seconds", "bytes", "slowdown" })
lab:save("workload-designs", designs,
  { "workload", "design", "shape", "bytes", "new_pages", "new_nodes", "found_nodes", "seconds" })
lab:save("workload-owners", owners, { "workload", "process", "mapping", "pages", "share" })
lab:save("workload-shares", stack_owners(), { "number", "workload", "kind", "from", "to" })
lab:save("workload-deletions", deletions, { "workload", "order", "seconds", "bytes" })
require "peers" (lab, intervals)
require "watching" (lab)
local names = table.concat(column(subjects.all, "name"), " ")
for _, figure in ipairs { "snapshots", "intervals", "designs", "shares", "deletions" } do
  lab:plot("workload-" .. figure, { workloads = names })
end
