-- What does SQLite keep when the power goes? For each mode, branches of one snapshot lose their power at seeded
-- points in a stream of commits. Each is turned on again, and its database is compared with what was acknowledged.
local dejavm = require "dejavm"
local experiment = require "dejavm.experiment"

local lab = experiment.start(arg)
local CUTS, WINDOW_NS = lab.quick and 4 or 200, dejavm.duration "20ms"

-- In DELETE mode SQLite commits by unlinking its journal, and only EXTRA syncs that. In TRUNCATE mode it commits by
-- truncating the journal, which FULL does sync.
local MODES = {
  { "TRUNCATE", "FULL" }, { "WAL", "FULL" }, { "DELETE", "EXTRA" }, -- These promise to keep every commit.
  { "DELETE", "FULL" }, { "WAL", "NORMAL" }, -- These only promise that the database is not corrupted.
  { "DELETE", "OFF" }, -- This promises nothing.
}

-- Linux is told to write dirty pages back after 10 ms, not 30 s, so that unsynced ones are on their way to the disk.
local PREPARE = [[
sysctl -w vm.dirty_expire_centisecs=1 vm.dirty_writeback_centisecs=1 &&
sqlite3 /data/db 'CREATE TABLE rows (id INTEGER PRIMARY KEY, body, digest UNIQUE)' && sync]]

-- A commit changes several pages. Its number is printed once it has returned.
local COMMIT = [[
INSERT INTO rows SELECT $id, body, sha3(body) FROM (SELECT printf('%.*c', 500 + $id * 997 % 5000, 'x') || $id AS body);
SELECT 'committed ' || $id;
]]

local CHECK = "PRAGMA integrity_check; SELECT count(*) FROM rows WHERE id <= %d AND digest = sha3(body)"

---@param journal string
---@param synchronous string
---@return string
local function workload(journal, synchronous)
  local lines = { ("PRAGMA journal_mode = %s; PRAGMA synchronous = %s;"):format(journal, synchronous) }
  lines[2] = "PRAGMA wal_autocheckpoint = 20;" -- This makes some power cuts fall during a checkpoint.
  for id = 1, 500 do
    lines[#lines + 1] = COMMIT:gsub("$id", id)
  end
  return table.concat(lines, "\n")
end

---@param base dejavm.Snapshot
---@param writer_id integer
---@param seed integer
---@return table row
local function cut_power(base, writer_id, seed)
  local world <close> = base:branch { seed = seed } -- The seed also decides what happens to unflushed writes.
  local db, writer = world.nodes.db, world:process(writer_id)
  world:run { time = math.random(WINDOW_NS) }
  -- Most writes are soon flushed, so every second power cut waits for a moment between a write and its flush.
  if seed % 2 == 0 then
    world:run { unflushed = true }
  end
  assert(not writer:status(), "the writer ended before the cut: " .. writer:output "stderr")
  local row = { seed = seed, time_ns = world:time(), unflushed = db:unflushed_writes() }
  world:inject { kind = "restart", node = "db" }

  row.acknowledged = tonumber(writer:output():match ".*committed (%d+)\n")
  local check = db:run { "sqlite3", "/data/db", CHECK:format(row.acknowledged) }
  assert(not world:log():find "cannot mount", "the cut broke ext4 itself, which is not SQLite's doing")
  local kept = check.stdout:match "^ok\n(%d+)\n$"
  if kept then
    row.lost = row.acknowledged - tonumber(kept)
  else
    row.damage = (check.stdout .. check.stderr):gsub("%s+", " "):sub(1, 100)
  end
  row.hash = world:hash().state
  return row
end

local world <close> = dejavm.world { nodes = { "db" }, disk = true, programs = { "sqlite3" } }
assert(world.nodes.db:run(PREPARE).status == 0)
local empty <close> = world:snapshot()

local rows = {}
print "journal   synchronous  cuts  among unflushed writes  lost commits  corrupt"
for _, mode in ipairs(MODES) do
  local journal, synchronous = table.unpack(mode)
  world:restore(empty)
  local writer = world.nodes.db:start { "sqlite3", "-bail", "/data/db", stdin = workload(journal, synchronous) }
  world:run { output = "committed 10\n" }
  local base <close> = world:snapshot()
  local unflushed, lossy, corrupt = 0, 0, 0
  for cut = 1, CUTS do
    local row = cut_power(base, writer.id, dejavm.seed() * CUTS + cut)
    row.journal, row.synchronous, rows[#rows + 1] = journal, synchronous, row
    unflushed = unflushed + (row.unflushed > 0 and 1 or 0)
    lossy = lossy + (row.lost and row.lost > 0 and 1 or 0)
    corrupt = corrupt + (row.damage and 1 or 0)
  end
  print(("%-9s %-11s %5d %23d %13d %8d"):format(journal, synchronous, CUTS, unflushed, lossy, corrupt))
end
lab:save("sqlite-power", rows,
  { "journal", "synchronous", "seed", "time_ns", "unflushed", "acknowledged", "lost", "damage", "hash" })
