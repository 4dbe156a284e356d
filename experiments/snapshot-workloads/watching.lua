-- What do the checkpoints of `record` and `check`, and the hash of --report, add to a guest that fills its memory?
local experiment = require "dejavm.experiment"
local files = require "dejavm.util.files"

local WORK, CHECKED_RUNS = "build/experiments/snapshot-workloads/", 2
local GUEST = "build/experiments/record-replay/guest"
local COMMANDS = {
  { name = "run", words = { "run" } },
  { name = "record", words = { "record", "-o", WORK .. "run.rec" }, most = 1.2 },
  { name = "report", words = { "run", "--report", WORK .. "report.json" }, most = 1.2 },
  { name = "check", words = { "check", "--runs", CHECKED_RUNS }, most = 1.1 },
}

---The checker's runs are made side by side, so its time is their processor time, and its memory that of one.
---@param command table
---@param guest (string|integer)[]
---@return { seconds: number, mib: number }
local function measure(command, guest)
  experiment.command { "sh", "-c", ("/usr/bin/time -o %speak -f '%%e %%U %%S %%M' build/dejavm %s %s </dev/null")
    :format(WORK, experiment.quote(command.words), experiment.quote(guest)) }
  local elapsed, user, system, kib = files.read(WORK .. "peak", "the times"):match "(%S+) (%S+) (%S+) (%d+)"
  return { seconds = command.name == "check" and (user + system) / CHECKED_RUNS or tonumber(elapsed), mib = kib / 1024 }
end

---@param lab dejavm.Lab
return function(lab)
  local guest = { "--", GUEST, lab.quick and 64 or 1536, lab.quick and 100000 or 16000000 }
  local samples, rows = {}, {}
  for round = 1, lab.quick and 1 or 3 do
    for i, command in ipairs(COMMANDS) do
      samples[i] = samples[i] or {}
      samples[i][round] = measure(command, guest)
    end
  end
  for i, command in ipairs(COMMANDS) do
    local row = experiment.summarise_each(samples[i])
    rows[i], row.command = row, command.name
    row.time_ratio, row.memory_ratio = row.seconds.median / rows[1].seconds.median, row.mib.median / rows[1].mib.median
    if command.most then
      experiment.target(command.name .. " against a plain run, in time", row.time_ratio, { at_most = command.most })
      experiment.target("the same in memory", row.memory_ratio, { at_most = 1.2 })
    end
  end
  os.remove(WORK .. "run.rec")
  lab:save("large-guest", rows, { "command", "rounds", "seconds", "mib", "time_ratio", "memory_ratio" })
end
