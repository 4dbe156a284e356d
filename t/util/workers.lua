-- The pool of forked workers.
local core = require "dejavm.core"
local dejavm = require "dejavm"
local tap = require "lib.tap"
local workers = require "dejavm.util.workers"

local function do_one(pool, task)
  pool:submit(task)
  return select(2, pool:wait())
end

local function own_process()
  local file <close> = assert(io.open "/proc/self/stat")
  return file:read "n"
end

tap.test("plain data goes there and back", function()
  local pool <close> = workers.pool(1, function(task) return task end)
  local value = { 1, 2.5, math.mininteger, "\0\255", [false] = true, nested = { {}, no = false } }
  tap.is(do_one(pool, value), value)
  tap.is(do_one(pool, false), false)
  tap.ok(do_one(pool, ("x"):rep(5000000)) == ("x"):rep(5000000), "a long message is whole")
  tap.raises("a function cannot be sent", pool.submit, pool, print)
  tap.is(pool:wait(), nil)
end)

tap.test("a worker sees the parent's snapshots, and does task after task", function()
  local vm <close> = dejavm.machine { program = "build/guest/bank" }
  local base <close> = vm:snapshot()
  local function run(seed)
    local child <close> = base:branch { seed = seed }
    child:run()
    return { hash = child:hash().state, process = own_process() }
  end
  local pool <close> = workers.pool(1, run)
  local first, second = do_one(pool, 1), do_one(pool, 2)
  tap.is({ first.hash, second.hash }, { run(1).hash, run(2).hash })
  tap.ok(first.process == second.process and first.process ~= own_process(), "one other process did both")
end)

tap.test("tasks run side by side, and can be given up", function()
  local pool <close> = workers.pool(2, core.sleep)
  pool:submit(1000)
  pool:submit(0)
  tap.is(pool:has_room(), false)
  tap.is(pool:wait(), 0)
  pool:cancel(function(seconds) return seconds == 1000 end)
  tap.is(pool:wait(), nil)
end)

tap.test("an error or a death fails only its own task", function()
  local pool <close> = workers.pool(1, function(task)
    if task == "die" then
      os.execute("kill -KILL " .. own_process())
    end
    return task == "raise" and error("as asked", 0) or own_process()
  end)
  tap.is(select(2, do_one(pool, "raise")), "as asked")
  tap.like(select(2, do_one(pool, "die")), "^worker %d+ was killed by SIGKILL$")
  os.execute("kill -KILL " .. do_one(pool, "live"))
  tap.like(select(2, do_one(pool, "live")), "killed by SIGKILL")
  tap.is(math.type((do_one(pool, "live"))), "integer")
end)

tap.test("closing leaves no process", function()
  local pool = workers.pool(1, own_process)
  local process = do_one(pool, true)
  pool:close()
  tap.is(core.file_status("/proc/" .. process), nil)
end)

tap.done()
