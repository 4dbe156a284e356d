-- Can Redis lose a write that it has acknowledged? Three servers, each with a Sentinel, take numbered writes.
-- A partition leaves the client with the master, while the other two elect a new one.
local dejavm = require "dejavm"
local experiment = require "dejavm.experiment"

local lab = experiment.start(arg)

-- Every write is synced before it is acknowledged, so the disk cannot be the cause of a loss.
local SERVER = [[
dir /data
appendonly yes
appendfsync always
protected-mode no
repl-diskless-sync-delay 0
]]

local SENTINEL = [[
sentinel resolve-hostnames yes
sentinel announce-hostnames yes
sentinel monitor store redis1 6379 2
sentinel down-after-milliseconds store 1000
sentinel failover-timeout store 3000
]]

-- Before each write, the writer asks a Sentinel which server is the master, as a client should.
local WRITER = [[#!/bin/sh
for number in $(seq "$1"); do
  master=$(redis-cli -h redis1 -p 26379 sentinel get-master-addr-by-name store | head -1)
  [ "$(redis-cli -h "$master" sadd numbers "$number")" = 1 ] && echo "$number acknowledged by $master"
  sleep "$2"
done
]]

-- The Sentinels start once the replicas have connected, and one by one: Redis seeds its random delays with the time
-- and its process id, so Sentinels that start together would split every vote.
---@param number integer
---@return table node
local function server(number)
  local name, role = "redis" .. number, number == 1 and "" or "replicaof redis1 6379"
  return { name = name, disk = true, commands = {
    { "redis-server", "-", "--replica-announce-ip", name, stdin = SERVER .. role },
    { "sh", "-c", ("sleep 1.%d; exec redis-server /etc/sentinel.conf --sentinel"):format(number), name = "sentinel" },
  } }
end

local world <close> = dejavm.world {
  nodes = { server(1), server(2), server(3), "client" },
  programs = { "redis-server", "redis-cli" },
  files = { ["/etc/sentinel.conf"] = SENTINEL, ["/bin/writer"] = WRITER },
}
local client = world.nodes.client
world:run { at = "5s" } -- the Sentinels have found one another
local writer = client:start(lab.quick and "writer 16 1" or "writer 150 0.1")
local ready <close> = world:snapshot()

---@param scenario string
---@param faults dejavm.Fault[]
---@return table row
local function try(scenario, faults)
  world:restore(ready)
  world:inject(faults)
  world:run { at = "17s" } -- through the faults
  writer:wait()

  local master = client:run("redis-cli -h redis2 -p 26379 sentinel get-master-addr-by-name store").stdout:match "%S+"
  if master ~= "redis1" then -- A write is not lost until the old master has become a replica and dropped it.
    assert(client:run("until redis-cli -h redis1 role | grep -qx connected; do sleep 1; done", "60s").status == 0)
  end
  local numbers = client:run { "redis-cli", "-e", "-h", master, "smembers", "numbers" }
  assert(numbers.status == 0, numbers.stderr)
  local stored, acknowledged, lost = {}, 0, {}
  for number in numbers.stdout:gmatch "%d+" do
    stored[number] = true
  end
  for number in writer:output():gmatch "(%d+) acknowledged" do
    acknowledged = acknowledged + 1
    lost[#lost + 1] = not stored[number] and number or nil
  end
  print(("%s: %s is master, and %d of %d acknowledged writes are lost"):format(scenario, master, #lost, acknowledged))
  return {
    scenario = scenario, master = master, acknowledged = acknowledged, lost = #lost, first_lost = lost[1],
    last_lost = lost[#lost], hash = world:hash().state,
  }
end

-- The partition lasts long enough for a second election, in case each Sentinel votes for itself in the first.
local partition = {
  at = "7s", duration = "10s", kind = "partition", groups = { { "redis1", "client" }, { "redis2", "redis3" } },
}
lab:save("redis-failover", { try("no fault", {}), try("partition", { partition }) },
  { "scenario", "master", "acknowledged", "lost", "first_lost", "last_lost", "hash" })
world:save_log(lab.out .. "/redis-failover.log")
world:save_pcap(lab.out .. "/redis-failover.pcap")
world:save_timeline(lab.out .. "/redis-failover.svg")
