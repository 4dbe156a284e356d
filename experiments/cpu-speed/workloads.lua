-- The workloads that run inside Linux. They use Debian's own programs, and each is one line for BusyBox's shell.
-- All but `fork` take about two seconds natively.
local tables = require "dejavm.util.tables"

local workloads = {}

local GDB, GDB_BYTES = "/usr/bin/gdb", 6000000

---@class cpu_speed.Workload
---@field name string
---@field script string
---@field with string[] its programs and files
---@field memory? string
---@field kind? "memory"|"kernel" It mostly waits for memory, or is mostly the kernel's work. The rest compute.
---@field standard? boolean The interpreter runs this workload too.

---@param name string
---@param bytes integer
---@return string path of a copy of the start of gdb
local function excerpt(name, bytes)
  local path = "build/experiments/cpu-speed/" .. name
  local source <close> = assert(io.open(GDB, "rb"))
  local copy <close> = assert(io.open(path, "wb"))
  assert(copy:write(source:read(bytes)))
  return path
end

---@param list cpu_speed.Workload[]
---@param scale number
local function add_standard(list, scale)
  local input = excerpt("xz-input", math.floor(GDB_BYTES * scale))
  list[#list + 1] = {
    name = "xz", kind = "memory", script = "/usr/bin/xz -3 -T1 -c " .. input, with = { "/usr/bin/xz", input },
  }
  local lua, sql = "experiments/cpu-speed/sort.lua", "experiments/cpu-speed/orders.sql"
  list[#list + 1] = {
    name = "lua", script = ("/usr/bin/lua5.4 %s %.0f"):format(lua, 2000000 * scale), with = { "/usr/bin/lua5.4", lua },
  }
  list[#list + 1] = {
    name = "sqlite", with = { "/usr/bin/sqlite3", sql },
    script = ("/usr/bin/sqlite3 -cmd '.parameter set :rows %.0f' :memory: <%s"):format(700000 * scale, sql),
  }
  list[#list + 1] = {
    name = "fork", kind = "kernel", with = {},
    script = ("i=0; while [ $i -lt %.0f ]; do /bin/busybox true; i=$((i + 1)); done; echo $i"):format(1000 * scale),
  }
  for _, workload in ipairs(list) do
    workload.standard = true
  end
end

---@param quick boolean
---@return cpu_speed.Workload[]
function workloads.list(quick)
  local list, scale = {}, quick and 0.05 or 1
  add_standard(list, scale)
  local sound = excerpt("sound", math.floor(6000000 * scale))
  local words, probe = "experiments/cpu-speed/words.py", "experiments/cpu-speed/probe.pl"
  local function with_count(name, command, count)
    return { name = name, with = {}, memory = "1G", script = ("%s %.0f"):format(command, count * scale) }
  end
  return tables.joined(list, {
    with_count("java", "/usr/bin/java -XX:+UseSerialGC -cp build/experiments/cpu-speed Primes", 1200000),
    with_count("node", "/usr/bin/node experiments/cpu-speed/records.js", 580),
    with_count("go", "GOMAXPROCS=1 build/experiments/cpu-speed/trees", 900),
    with_count("numpy", "/usr/bin/python3 experiments/cpu-speed/arrays.py", 2000),
    { name = "zstd", with = {}, script = ("/usr/bin/zstd -%d -c --single-thread %s"):format(quick and 3 or 15, GDB) },
    {
      name = "gcc", with = { "/usr/bin/gcc", "guest/init", "guest/dejavm.h" },
      script = ("for file in guest/init/%s.c; do /usr/bin/gcc -O2 -D_GNU_SOURCE -Iguest -S -o - $file || exit; done")
        :format(quick and "host" or "*"),
    },
    {
      name = "python", with = { "/usr/bin/python3", words },
      script = ("/usr/bin/python3 -S %s %.0f"):format(words, 1300000 * scale),
    },
    {
      name = "oggenc", with = { "/usr/bin/oggenc", sound },
      script = ("for quality in 1 3 5; do /usr/bin/oggenc -Qr -s 1 -q $quality -o - %s || exit; done"):format(sound),
    },
    {
      name = "perl-1.1G", kind = "memory", with = { "/usr/bin/perl", probe }, memory = "2G",
      script = ("/usr/bin/perl %s %.0f %.0f"):format(probe, 1126 * scale, 400000 * scale),
    },
  })
end

---@param workload cpu_speed.Workload
---@return string size of the guest
function workloads.memory(workload)
  return workload.memory or "512M"
end

---@param workload cpu_speed.Workload
---@param script? string A command to run instead of the workload's own, with the same files.
---@return string[] words for `dejavm run` or `dejavm check`
function workloads.arguments(workload, script)
  local words = { "--linux", "--memory", workloads.memory(workload) }
  for _, path in ipairs(workload.with) do
    table.move({ "--with", path }, 1, 2, #words + 1, words)
  end
  return table.move({ "--", "busybox", "sh", "-c", script or workload.script }, 1, 5, #words + 1, words)
end

return workloads
