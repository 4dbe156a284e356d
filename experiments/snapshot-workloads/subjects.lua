-- The workloads. Each fills its memory, prints "ready", and then goes on working in a steady state.
local dejavm = require "dejavm"

local subjects = { MEMORY_MIB = 1024 }

local ENDLESS = 100000000

subjects.REDIS_SERVER = "redis-server --port 0 --unixsocket $D/socket --dir $D --save '' >/dev/null & "
  .. "until [ -S $D/socket ]; do sleep 0.1; done; "
subjects.REDIS_FILL = "redis-benchmark -s $D/socket -q -t set -n %d -r 50000 -d 256 -P 100 >/dev/null; "
subjects.GRAPH = "experiments/snapshot-workloads/graph.py"

local SQLITE = "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, note BLOB); CREATE INDEX i ON t (n); "
  .. "INSERT INTO t SELECT value, random(), randomblob(200) FROM generate_series(1, 50000);"
local TRANSACTION = "UPDATE t SET n = random() WHERE id IN (SELECT abs(random()) % 50000 FROM generate_series(1, 20));"

---@class snapshot_workloads.Workload
---@field name string
---@field script? fun(rounds: integer): string one line for BusyBox's shell, of a single machine

---@type snapshot_workloads.Workload[]
subjects.all = {
  { name = "Redis", script = function(rounds)
    return "D=/tmp; " .. subjects.REDIS_SERVER .. subjects.REDIS_FILL:format(math.min(rounds, 100000))
      .. ("echo ready; redis-benchmark -s $D/socket -q -t set -n %d -r 50000 -d 256 -c 4 >/dev/null; "):format(rounds)
      .. "redis-cli -s $D/socket shutdown"
  end },
  { name = "SQLite", script = function(rounds)
    return ("sqlite3 /tmp/db '%s'; echo ready; busybox yes '%s' | busybox head -n %d | sqlite3 /tmp/db")
      :format(SQLITE, TRANSACTION, rounds)
  end },
  { name = "Python", script = function(rounds)
    return ("/usr/bin/python3 -S %s %d"):format(subjects.GRAPH, rounds)
  end },
  { name = "gcc", script = function(rounds)
    return ("i=0; while [ $i -lt %d ]; do /usr/bin/gcc -O2 -D_GNU_SOURCE -Iguest -S -o /tmp/s guest/init/host.c; ")
      :format(rounds) .. "echo ready; i=$((i + 1)); done"
  end },
  { name = "world" },
}

---A Redis server that a client keeps writing to, and two replicas.
---@return dejavm.World
local function start_world()
  local function server(...) return { "redis-server", "--save", "", "--protected-mode", "no", ... } end
  local replica = { commands = { server("--replicaof", "primary", "6379") } }
  local world = dejavm.world {
    memory = subjects.MEMORY_MIB << 20, programs = { "redis-server", "redis-benchmark" },
    nodes = {
      { name = "primary", commands = { server("--repl-diskless-sync-delay", "0") } },
      { name = "left", commands = replica.commands }, { name = "right", commands = replica.commands },
    },
  }
  world:run { time = "2s" }
  world.nodes.primary:start(("redis-benchmark -q -t set -n %d -r 50000 -d 256 -c 4 >/dev/null"):format(ENDLESS))
  return world
end

---@param workload snapshot_workloads.Workload
---@return any # a machine or a world, in its steady state
function subjects.start(workload)
  local subject = not workload.script and start_world() or dejavm.machine {
    program = "busybox", args = { "sh", "-c", workload.script(ENDLESS) }, linux = true,
    memory = subjects.MEMORY_MIB << 20,
  }
  assert(not workload.script or subject:run { output = "ready\n" }.reason == "output", workload.name .. " failed")
  assert(subject:run { time = "100ms" }.reason == "time", workload.name .. " ended early")
  return subject
end

return subjects
