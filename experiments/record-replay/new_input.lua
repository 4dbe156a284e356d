-- How much start-up does `replay --input` save?
local experiment = require "dejavm.experiment"
local timer = require "experiments.timer"

local FILE, INPUT = "build/experiments/record-replay/service.rec", "build/experiments/record-replay/request"

-- The service builds a table, and then answers one request from it.
local SERVICE = "t = {str(i): i * i for i in range(%d)}; print(t[input()])"

---@param request string
---@param words (string|number)[]
---@return (string|number)[]
local function with_input(request, words)
  local file <close> = assert(io.open(INPUT, "w"))
  assert(file:write(request, "\n"):flush())
  return { "sh", "-c", ("exec %s <%s"):format(experiment.quote(words), INPUT) }
end

---@param lab dejavm.Lab
return function(lab)
  local rows = {}
  for i, size in ipairs(lab.quick and { 1000 } or { 1000, 300000, 3000000 }) do
    local command, samples = { "--memory", "1G", "--", "/usr/bin/python3", "-c", SERVICE:format(size) }, {}
    timer.run(with_input("7", timer.dejavm({ "record", "-o", FILE }, command)))
    for round = 1, lab.quick and 1 or 3 do
      local warm = timer.run(with_input("123", timer.dejavm({ "run" }, command)))
      local cold = timer.run(with_input("123", timer.dejavm({ "run", "--cold" }, command)))
      local replay = timer.run(timer.dejavm { "replay", FILE, "--input", INPUT })
      assert(replay.digest == warm.digest, "the replay gave another answer")
      samples[round] = { warm_s = warm.seconds, cold_s = cold.seconds, replay_s = replay.seconds }
    end
    local row = experiment.summarise_each(samples)
    rows[i], row.table_size = row, size
    experiment.target(("a table of %d: a run (%.2f s; cold %.2f s) against replay on new input (%.2f s)"):format(size,
      row.warm_s.median, row.cold_s.median, row.replay_s.median), row.warm_s.median / row.replay_s.median)
  end
  os.remove(FILE)
  lab:save("new-input", rows, { "table_size", "rounds", "cold_s", "warm_s", "replay_s" })
end
