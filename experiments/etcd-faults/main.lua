-- Does etcd keep every write that it has acknowledged? Three members receive numbered writes. First their leader is
-- cut off, then the next leader loses power, then all members lose power, and finally faults strike at random.
local dejavm = require "dejavm"
local experiment = require "dejavm.experiment"

local lab = experiment.start(arg)
local MEMBERS = { "etcd1", "etcd2", "etcd3" }

local MEMBER = [[#!/bin/sh
exec etcd --name "$(hostname)" --data-dir /data/etcd \
  --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls "http://$(hostname):2379" \
  --listen-peer-urls http://0.0.0.0:2380 --initial-advertise-peer-urls "http://$(hostname):2380" \
  --initial-cluster etcd1=http://etcd1:2380,etcd2=http://etcd2:2380,etcd3=http://etcd3:2380
]]

-- The JSON gateway takes keys in base64, and any eight digits are valid base64. A write that times out may or may not
-- have happened, so only acknowledged writes are checked.
local WRITER = [[#!/bin/sh
key=$2
while sleep "$3"; do
  key=$((key + 1))
  timeout 1 busybox wget -qO /dev/null --post-data "{\"key\": \"$key\"}" "http://$1:2379/v3/kv/put" &&
    echo "$key acknowledged"
done
]]

local nodes = {}
for i, name in ipairs(MEMBERS) do
  nodes[i] = { name = name, disk = true, commands = { { "member", name = "etcd" } } }
end
nodes[#nodes + 1] = "client"
local world <close> = dejavm.world {
  nodes = nodes, programs = { "etcd" }, files = { ["/bin/member"] = MEMBER, ["/bin/writer"] = WRITER },
}
local client = world.nodes.client

---@param member string
---@param path string
---@param request string
---@return string reply Empty if there is no reply. It is passed through a file, to keep it out of the world's log.
local function ask(member, path, request)
  local url = ("http://%s:2379/v3/%s"):format(member, path)
  local result = client:run({ "busybox", "wget", "-qO", "/tmp/reply", "--post-data", request, url }, "5s")
  return result.status == 0 and client:get "/tmp/reply" or ""
end

---Waits until all members name the same leader.
---@return string leader
---@return string[] followers
---@return string term
local function find_leader()
  for _ = 1, 30 do
    world:run { time = "1s" }
    local names, votes, followers, term = {}, {}, {}, ""
    for i, member in ipairs(MEMBERS) do
      local status = ask(member, "maintenance/status", "{}")
      local own, vote = status:match '"member_id":"(%d+)".*"leader":"(%d+)"'
      names[own or ""], votes[i] = member, vote
      -- Only the leader's term is used, because a follower that is catching up reports an old one.
      term = own == vote and status:match '"raftTerm":"(%d+)"' or term
      followers[#followers + 1] = own ~= vote and member or nil
    end
    if names[votes[1]] and votes[1] == votes[2] and votes[2] == votes[3] then
      return names[votes[1]], followers, term
    end
  end
  error "the members agree on no leader"
end

local leader, followers, term = find_leader()
local writers = {}
for i, member in ipairs(MEMBERS) do
  writers[i] = client:start { "writer", member, i * 10000000, lab.quick and "0.5" or "0.1", name = "to-" .. member }
end

---@return string[] keys
local function acknowledged()
  local keys = {}
  for _, writer in ipairs(writers) do
    for key in writer:output():gmatch "(%d+) acknowledged" do
      keys[#keys + 1] = key
    end
  end
  return keys
end

---A member that has just come back may lose touch with the leader again, and etcd then fails the reads that wait.
---@param member string
---@return string reply
local function read_keys(member)
  for _ = 1, 10 do
    local reply = ask(member, "kv/range", '{"key": "AA==", "range_end": "AA==", "keys_only": true}')
    if reply:find '"header"' then
      return reply
    end
    world:run { time = "1s" }
  end
  error(member .. " does not answer")
end

---@param keys string[]
---@return integer lost how many of them some member lacks
local function count_lost(keys)
  local copies, lost = {}, 0
  for _, member in ipairs(MEMBERS) do
    for key in read_keys(member):gmatch '"key":"(%d+)"' do
      copies[key] = (copies[key] or 0) + 1
    end
  end
  for _, key in ipairs(keys) do
    lost = lost + (copies[key] == #MEMBERS and 0 or 1)
  end
  return lost
end

local rows = {}

---Runs through the faults and on until there is a leader, and then reads every key back from every member.
---@param name string
---@param time string How long to run. The faults must have healed by then.
---@param faults dejavm.Fault|dejavm.Fault[]
local function phase(name, time, faults)
  local row, before = { phase = name }, #acknowledged()
  world:note(name)
  world:inject(faults)
  world:run { time = time }
  row.meanwhile = #acknowledged() - before
  leader, followers, term = find_leader()
  local keys = acknowledged()
  row.leader, row.term, row.acknowledged, row.lost = leader, term, #keys, count_lost(keys)
  row.time_ns, row.hash, rows[#rows + 1] = world:time(), world:hash().state, row
  print(("%-20s %-6s %5s %17d %7d %5d"):format(name, leader, term, row.meanwhile, #keys, row.lost))
end

print "phase                leader  term  writes meanwhile  in all  lost"
phase("no fault", "2s", {})
phase("leader cut off", "4s", { kind = "partition", groups = { leader, followers }, duration = "4s" })
world:run { unflushed = true, node = leader }
phase("leader loses power", "4s", { kind = "power_cut", node = leader, duration = "4s" })
world:run { unflushed = true }
phase("all lose power", "1s", { kind = "power_cut", node = MEMBERS, duration = "1s" })
for round = 1, lab.quick and 0 or 5 do
  phase("random faults " .. round, "10s", dejavm.random_faults {
    seed = dejavm.seed() * 5 + round, nodes = MEMBERS, kinds = { "partition", "power_cut" }, count = 4,
    from = world:time(),
  })
end
lab:save("etcd-faults", rows, { "phase", "time_ns", "leader", "term", "meanwhile", "acknowledged", "lost", "hash" })
world:save_log(lab.out .. "/etcd-faults.log")
world:save_timeline(lab.out .. "/etcd-faults.svg")
