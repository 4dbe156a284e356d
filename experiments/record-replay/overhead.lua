-- Measures the slowdown of recording and replay, and the size of the file, for runs of several lengths.
local experiment = require "dejavm.experiment"
local timer = require "experiments.timer"

local FILE = "build/experiments/record-replay/run.rec"
local WORDS = "experiments/cpu-speed/words.py"

---@param steps integer
---@return string[]
local function python(steps)
  return { "--with", WORDS, "--", "/usr/bin/python3", "-S", WORDS, steps }
end

---@param steps integer
---@return string[]
local function awk(steps)
  return { "--", "busybox", "awk", ("BEGIN { while (i < %d) s += i++; print s }"):format(steps) }
end

---@return { name: string, steps: integer, words: fun(steps: integer): (string|number)[], is_timed?: boolean }[]
local function workloads()
  return {
    { name = "program", steps = 16000000, words = awk, is_timed = true },
    { name = "Linux", steps = 2000000, words = python, is_timed = true },
    { name = "Linux with leaks", steps = 2000000,
      words = function(steps) return { "--leak", "tsc", "--leak", "preempt", table.unpack(python(steps)) } end },
  }
end

---@param words (string|number)[]
---@param rounds integer
---@return table<string, any>
local function measure(words, rounds)
  local samples = {}
  for i = 1, rounds do
    local run = timer.run(timer.dejavm({ "run", "--engine", "soft" }, words))
    local record = timer.run(timer.dejavm({ "record", "-o", FILE }, words))
    samples[i] = { run_s = run.seconds, record_s = record.seconds, ratio = record.seconds / run.seconds }
    assert(record.digest == run.digest, "recording changed the output")
  end
  local row, info = experiment.summarise_each(samples), timer.report(timer.dejavm { "info", FILE })
  row.replay_s = timer.run(timer.dejavm { "replay", FILE }).seconds
  row.instructions, row.file_bytes, row.journal_bytes = info.instructions, info.bytes, info.journal_bytes
  return row
end

---@param lab dejavm.Lab
return function(lab)
  local rows = {}
  timer.run(timer.dejavm({ "run", "--memory", "256M" }, python(1))) -- so that the boot is cached
  for _, workload in ipairs(workloads()) do
    local first = #rows + 1
    for _, divisor in ipairs(lab.quick and { 1024, 256 } or { 64, 16, 4, 1 }) do
      local row = measure(workload.words(workload.steps // divisor), (lab.quick or not workload.is_timed) and 1 or 3)
      rows[#rows + 1], row.workload = row, workload.name
    end
    local shortest, longest = rows[first], rows[#rows]
    experiment.target(("recording %s, %.2f s against %.2f s"):format(workload.name, longest.record_s.median,
      longest.run_s.median), longest.ratio.median, workload.is_timed and { at_most = 1.1 } or nil)
    print(("       from %.2g to %.2g instructions the journal goes from %d to %d bytes, and the file from %d to %d")
      :format(shortest.instructions, longest.instructions, shortest.journal_bytes, longest.journal_bytes,
        shortest.file_bytes, longest.file_bytes))
  end
  os.remove(FILE)
  lab:save("recording", rows, {
    "workload", "instructions", "rounds", "run_s", "record_s", "ratio", "replay_s", "file_bytes", "journal_bytes",
  })
  lab:plot "recording"
end
