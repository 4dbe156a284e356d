-- Usage: worker.lua WORKLOAD SHARING COUNT [INTERVAL_MS...]
-- Measures one workload under one design, in a process of its own, and prints the measurements as JSON. Every snapshot
-- is kept, so the store grows into fresh memory, as it does for a user. With intervals it measures more.
local dejavm = require "dejavm"
local experiment = require "dejavm.experiment"
local json = require "dkjson"
local subjects = require "subjects"

local USUAL_MS, SIBLINGS = 10, 4

local now, count = dejavm.host_time, assert(math.tointeger(arg[3]))
dejavm.deduplicate(({ subtrees = true, pages = "pages", nothing = false })[arg[2]])
local subject = subjects.start(experiment.select(subjects.all, { name = arg[1] })[1])
local base = subject:snapshot()
local result, kept = { series = {}, owners = {}, deletions = {} }, {}

---@param interval_ms integer
---@return integer snapshots in a chain, which lasts at most twice as long as the usual one
local function length_of(interval_ms)
  return math.max(math.min(count, 2 * count * USUAL_MS // interval_ms), 2)
end

---@param interval_ms integer
---@return number seconds
local function run_for(interval_ms)
  local began = now()
  assert(subject:run { time = interval_ms * 1000000 }.reason == "time", "the workload ended early")
  return now() - began
end

---@param samples table[] gets the statistics, with the whole time of the call as `seconds`
---@return dejavm.Snapshot
local function take(samples)
  local began = now()
  local snapshot = subject:snapshot()
  local seconds = now() - began
  samples[#samples + 1] = snapshot:stats()
  samples[#samples].seconds = seconds
  return snapshot
end

---@param interval_ms integer
---@param seed integer A chain with the seed of an earlier one would find all its pages in the store.
---@return dejavm.Snapshot[]
---@return table series
local function make_chain(interval_ms, seed)
  local chain, series = {}, { shape = "chain", interval_ms = interval_ms, samples = {}, run_s = 0 }
  subject:restore(base)
  subject:reseed(seed)
  for i = 1, length_of(interval_ms) do
    series.run_s = series.run_s + run_for(interval_ms)
    chain[i] = take(series.samples)
  end
  return chain, series
end

---The same run without snapshots goes first, and twice, so that its code has been translated.
---@param interval_ms integer
---@return dejavm.Snapshot[]
local function measure_chain(interval_ms)
  local plain_s
  for _ = 1, arg[4] and 2 or 0 do
    subject:restore(base)
    subject:reseed(interval_ms)
    plain_s = run_for(length_of(interval_ms) * interval_ms)
  end
  local chain, series = make_chain(interval_ms, interval_ms)
  result.series[#result.series + 1], kept[#kept + 1], series.plain_s = series, chain, plain_s
  return chain
end

---Grows a tree as the explorer does: each snapshot is restored several times, and goes on with other seeds.
local function measure_tree()
  local tree, series = { [0] = base }, { shape = "tree", interval_ms = USUAL_MS, samples = {} }
  for i = 1, count do
    subject:restore(tree[(i - 1) // SIBLINGS])
    subject:reseed(1000 + i)
    run_for(USUAL_MS)
    tree[i] = take(series.samples)
  end
  result.series[#result.series + 1], kept[#kept + 1] = series, tree
end

---@param chain dejavm.Snapshot[]
local function count_owners(chain)
  for i = 2, #chain do
    for _, owner in ipairs(chain[i - 1]:diff(chain[i]).owners) do
      table.insert(result.owners, { process = owner.process, mapping = owner.mapping, pages = owner.pages })
    end
  end
end

local ORDERS = {
  ["oldest first"] = function() return 1 end, ["newest first"] = function(left) return left end, random = math.random,
}

local function measure_deleting()
  for order, choose in pairs(ORDERS) do
    local chain, bytes = make_chain(USUAL_MS, 2000 + #order), dejavm.store_stats().bytes
    subject:restore(base)
    while chain[1] do
      local snapshot = table.remove(chain, choose(#chain))
      local began = now()
      snapshot:close()
      local seconds, left = now() - began, dejavm.store_stats().bytes
      table.insert(result.deletions, { order = order, seconds = seconds, bytes = bytes - left })
      bytes = left
    end
  end
end

local usual = measure_chain(USUAL_MS)
measure_tree()
for i = 4, #arg do
  measure_chain(assert(math.tointeger(arg[i])))
end
if arg[4] then
  count_owners(usual)
  measure_deleting()
end
io.write(json.encode(result))
