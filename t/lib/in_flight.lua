-- Runs the experiment named by the first argument, and interrupts it once after it has started its workload: at a
-- moment with unflushed writes and, if there are several nodes, frames on the wire. From a snapshot of that moment
-- the world runs on, then a branch does, and then the world is restored and the experiment continues.
local dejavm = require "dejavm"

local QUANTUM_NS, ONWARD_NS = dejavm.duration "100us", dejavm.duration "200ms"
local make_world, state = dejavm.world, "starting"

---@param world dejavm.World
---@return integer
local function count_frames(world)
  local count = 0
  for _, frame in ipairs(world:history "frame") do
    count = count + ((frame.arrival_ns or 0) > world:time() and 1 or 0)
  end
  return count
end

---@param world dejavm.World
---@param writes integer
---@param frames integer
local function compare_futures(world, writes, frames)
  local snapshot <close> = world:snapshot()
  local branch <close> = snapshot:branch()
  world:run { time = ONWARD_NS }
  branch:run { time = ONWARD_NS }
  print(("in flight: %d writes, %d frames; world %s, branch %s"):format(writes, frames, world:hash().state,
    branch:hash().state))
  world:restore(snapshot)
end

---@param world dejavm.World
---@param deadline_ns integer
local function search(world, deadline_ns)
  state = "searching"
  while world:time() < deadline_ns do
    local stop = world:run { at = deadline_ns, unflushed = true }
    local frames = count_frames(world)
    if stop.reason == "unflushed" and (frames > 0 or #world.nodes == 1) then
      return compare_futures(world, world.nodes[stop.node]:unflushed_writes(), frames)
    end
    world:run { at = math.min(world:time() + QUANTUM_NS, deadline_ns) }
  end
  state = "working"
end

---@param options table<string, any>
---@return dejavm.World
local function make_watched_world(options)
  local world = make_world(options)
  local World, Node = getmetatable(world).__index, getmetatable(world.nodes[1]).__index
  local run, start = World.run, Node.start
  function Node.start(...)
    state = state == "starting" and "working" or state
    return start(...)
  end
  function World.run(self, limits)
    if state == "working" and (limits.at or limits.time) then
      limits = { at = limits.at and dejavm.duration(limits.at) or self:time() + dejavm.duration(limits.time) }
      search(self, limits.at)
    end
    return run(self, limits)
  end
  return world
end

rawset(dejavm, "world", make_watched_world)
rawset(arg, 0, table.remove(arg, 1))
dofile(arg[0])
