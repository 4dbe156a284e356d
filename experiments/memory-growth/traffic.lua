-- traffic.lua SECONDS DIRECTORY: one node sends another 1 MiB of random bytes each second. Then the world saves its
-- frames, log and timeline in the directory.
local dejavm = require "dejavm"

local seconds, directory = math.tointeger(tonumber(arg[1])), arg[2]

local world <close> = dejavm.world { nodes = { "sender", "receiver" } }
local receiver = world.nodes.receiver:start [[
  nc -l -p 9000 -e sh -c 'dd of=/dev/null bs=1M iflag=fullblock 2>/tmp/count'; cat /tmp/count]]
world:run { time = "1s" }
world.nodes.sender:start(([[
  head -c 1048576 /dev/urandom >/tmp/block
  for i in $(seq %d); do sleep 1 & cat /tmp/block; wait; done | nc receiver 9000]]):format(seconds))
assert(receiver:wait().stdout:match "^(%d+)%+0 records in" == tostring(seconds), "not all bytes have arrived")
assert(world:time() < (seconds * 1.1 + 3) * 1e9, "the traffic was slower than 1 MiB/s")

world:save_pcap(directory .. "/traffic.pcap")
world:save_log(directory .. "/traffic.log")
world:save_timeline(directory .. "/traffic.svg")
local pcap <close> = assert(io.open(directory .. "/traffic.pcap"))
assert(pcap:seek "end" > seconds << 20, "the pcap is not whole")
