-- The figures of the experiments world-scale, redis-failover, sqlite-power and etcd-faults.
local format = require "paper.format"

local GROWTH = {
  { "mib", "the memory" }, { "total_s", "the whole time, including the start," },
  { "minute_s", "the time for the virtual minute alone" },
}

---@type paper.Topic
local function scale(results, figures)
  local function world(workload, nodes) return results:last("world-scale", { workload = workload, nodes = nodes }) end
  local one, five = world("idle", 1).mib, world("idle", 5).mib
  local rows = {
    { "Five idle nodes hold at most 2× the memory of one.",
      ("%s (%.0f MiB against %.0f MiB)"):format(format.ratio(five / one), five, one), five / one <= 2 },
    { "An idle virtual minute of three Redis nodes takes at most 6 s.", "{redis-minute}",
      figures:value "redis-minute" <= 6 },
  }
  for _, growth in ipairs(GROWTH) do
    local column, what = table.unpack(growth)
    for _, workload in ipairs { "idle", "ring" } do
      local ratio = world(workload, 20)[column] / world(workload, 2)[column]
      local nodes = workload == "idle" and "idle nodes" or "nodes in a ring"
      rows[#rows + 1] = {
        ("From 2 to 20 %s, %s grows at most 10×."):format(nodes, what), format.ratio(ratio), ratio <= 10,
      }
    end
  end
  figures:targets("world-targets", rows)
end

---@type paper.Topic
local function redis(results, figures)
  local rows = {}
  for i, row in ipairs(results:rows "redis-failover") do
    rows[i] = { row.scenario, format.code(row.master), row.acknowledged, row.lost }
  end
  figures:table("redis", { "scenario", "master at the end", "writes acknowledged", "acknowledged writes lost" }, rows)
  local partition = results:last("redis-failover", { scenario = "partition" })
  figures:put("redis-first-lost", partition.first_lost, format.count)
  figures:put("redis-last-lost", partition.last_lost, format.count)
end

---@type paper.Topic
local function sqlite(results, figures)
  local rows, row_of, instants = {}, {}, {}
  for _, cut in ipairs(results:rows "sqlite-power") do
    local mode = cut.journal .. " " .. cut.synchronous
    if not row_of[mode] then
      row_of[mode] = { mode = cut, unflushed = 0, losing = 0, most = 0, corrupting = 0 }
      rows[#rows + 1] = row_of[mode]
    end
    local row = row_of[mode]
    row.unflushed = row.unflushed + math.min(cut.unflushed, 1)
    row.losing, row.most = row.losing + math.min(cut.lost or 0, 1), math.max(row.most, cut.lost or 0)
    row.corrupting = row.corrupting + (cut.damage and 1 or 0)
  end
  for i, row in ipairs(rows) do
    local journal, synchronous = row.mode.journal, row.mode.synchronous
    instants[i] = #results:distinct("sqlite-power", "time_ns", { journal = journal, synchronous = synchronous })
    rows[i] = { journal, synchronous, row.unflushed, row.losing, row.most, row.corrupting }
  end
  figures:table("sqlite", {
    "`journal_mode`", "`synchronous`", "cuts while writes were unflushed", "cuts that lost commits",
    "most commits lost in one cut", "cuts that corrupted the database",
  }, rows)
  figures:put_range("sqlite-instants", instants, format.count)
end

---@type paper.Topic
local function etcd(results, figures)
  local rows = {}
  for i, row in ipairs(results:rows "etcd-faults") do
    rows[i] = { row.phase, format.code(row.leader), row.term, row.meanwhile, row.acknowledged, row.lost }
  end
  figures:table("etcd", {
    "phase", "leader afterwards", "Raft term afterwards", "writes acknowledged in the phase",
    "writes acknowledged so far", "acknowledged writes lost",
  }, rows)
end

---@type paper.Topic
return function(results, figures)
  scale(results, figures)
  redis(results, figures)
  sqlite(results, figures)
  etcd(results, figures)
end
