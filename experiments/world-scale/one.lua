-- one.lua WORKLOAD NODES: starts a world, lets a minute pass in it, and prints what that took.
local dejavm = require "dejavm"

local workload, count = arg[1], math.tointeger(tonumber(arg[2]))

---@type table<string, fun(number: integer): any[]>
local commands = {
  idle = function() return { { "sleep", "1d" } } end,
  ring = function(number) return { { "busybox", "ping", "-q", "-i", "0.1", "node" .. number % count + 1 } } end,
  redis = function(number)
    local role = number > 1 and { "--replicaof", "node1", "6379" } or {}
    return { { "redis-server", "--protected-mode", "no", table.unpack(role) } }
  end,
}

local nodes = {}
for number = 1, count do
  nodes[number] = { name = "node" .. number, commands = commands[workload](number) }
end

local began = dejavm.host_time()
local world = dejavm.world { nodes = nodes, programs = workload == "redis" and { "redis-cli" } or nil }
world:run { time = "10s" }
local settled = dejavm.host_time()
world:run { time = "1m" }
local ended = dejavm.host_time()

for _, node in ipairs(world.nodes) do
  assert(not node:command():status(), "a command has ended")
end
assert(workload ~= "redis" or world.nodes[1]:run "redis-cli info replication".stdout:find "connected_slaves:2")

collectgarbage()
local status <close> = assert(io.open "/proc/self/status")
print(require("dkjson").encode {
  total_s = ended - began, minute_s = ended - settled, mib = status:read "a":match "VmRSS:%s*(%d+)" / 1024,
})
