-- Measures how long a real gdb waits, first for a long run to a breakpoint, and then for steps backwards from there.
local experiment = require "dejavm.experiment"
local timer = require "experiments.timer"

local FILE, GUEST = "build/experiments/record-replay/reverse.rec", "build/experiments/record-replay/guest"
local STEPS, FAR, FURTHER_STEPS = 850000000, 1e10, 100
local CLOCK = "python import time; print('clock', time.monotonic())"

local WORKLOADS = {
  { name = "program, 1 MiB", mebibytes = 1, rounds = 3, options = {} },
  { name = "program, 16 MiB", mebibytes = 16, rounds = 1, options = {} },
  { name = "Linux, 1 MiB", mebibytes = 1, rounds = 3, options = { "--linux" } },
}

---@param commands string[]
---@return string output of gdb
local function run_gdb(commands)
  local line = experiment.quote(timer.dejavm { "replay", FILE, "--gdb", 0, "--timeout", "10m" })
  local server <close> = assert(io.popen(line .. " 2>&1 >/dev/null"))
  local address = assert(server:read():match "127%.0%.0%.1:%d+", "the server did not start")
  local words = { "gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", GUEST }
  table.insert(commands, 1, "target remote " .. address)
  for _, command in ipairs(commands) do
    table.move({ "-ex", command }, 1, 2, #words + 1, words)
  end
  return experiment.command { "sh", "-c", '"$@" 2>&1', "sh", table.unpack(words) }
end

---The server is not told how far the breakpoint is, so its last snapshot can lie at any distance before it.
---@return table<string, number>
local function measure()
  local run_s = timer.run(timer.dejavm { "replay", FILE }).seconds
  local output = run_gdb {
    "break printf", CLOCK, "continue", CLOCK, "reverse-stepi", CLOCK, "reverse-stepi " .. FURTHER_STEPS, CLOCK,
    "monitor where",
  }
  local clocks = {}
  for seconds in output:gmatch "clock (%S+)" do
    clocks[#clocks + 1] = tonumber(seconds)
  end
  assert(#clocks == 4 and output:find "Breakpoint 1, " and not output:find "No more", output)
  return {
    instructions = tonumber(output:match "instruction (%d+)"), run_s = run_s, continue_s = clocks[2] - clocks[1],
    first_step_s = clocks[3] - clocks[2], further_step_s = (clocks[4] - clocks[3]) / FURTHER_STEPS,
    share = (clocks[3] - clocks[2]) / run_s,
  }
end

---@param lab dejavm.Lab
return function(lab)
  local rows = {}
  for i, workload in ipairs(WORKLOADS) do
    experiment.command(timer.dejavm({ "record", "-o", FILE }, workload.options,
      { "--", GUEST, workload.mebibytes, lab.quick and STEPS // 100 or STEPS }))
    local samples = {}
    for round = 1, lab.quick and 1 or workload.rounds do
      samples[round] = measure()
    end
    local row = experiment.summarise_each(samples)
    rows[i], row.workload, row.instructions = row, workload.name, samples[1].instructions
    assert(lab.quick or row.instructions >= FAR, "the run is too short")
    experiment.target(("reverse-stepi %.2g instructions in (%s), %.1f ms or %.2f%% of the run's %.2f s"):format(
      row.instructions, workload.name, row.first_step_s.median * 1000, row.share.median * 100, row.run_s.median),
      row.share.median, not lab.quick and { at_most = 0.02 } or nil)
    print(("       a further one takes %.2f ms, and the run to the breakpoint %.2f s")
      :format(row.further_step_s.median * 1000, row.continue_s.median))
  end
  os.remove(FILE)
  lab:save("reverse", rows,
    { "workload", "instructions", "rounds", "run_s", "continue_s", "first_step_s", "further_step_s", "share" })
end
