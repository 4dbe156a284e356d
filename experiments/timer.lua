-- Times one whole command with hyperfine.
local experiment = require "dejavm.experiment"
local host = require "dejavm.util.host"
local json = require "dkjson"

local timer = {}

local WORK = "build/experiments/"
local TIMINGS, OUTPUT, REPORT = WORK .. "timings.json", WORK .. "output", WORK .. "report.json"

---@param path string
---@return table
local function read_json(path)
  local text = assert(host.read(path), path .. " is missing")
  return (json.decode(text))
end

---@class experiments.Timing
---@field seconds number
---@field cpu_s number user and system time, with the children's
---@field digest string the MD5 of the output

---@param words (string|number)[]
---@param status? integer that it must end with; 0 by default
---@return experiments.Timing
function timer.run(words, status)
  experiment.command {
    "hyperfine", "--shell=none", "--style=none", "--runs=1",
    "--ignore-failure", "--output", OUTPUT, "--export-json", TIMINGS, experiment.quote(words),
  }
  local result = read_json(TIMINGS).results[1]
  assert(result.exit_codes[1] == (status or 0),
    ("%s ended with status %s"):format(experiment.quote(words), result.exit_codes[1]))
  local digest = experiment.command { "md5sum", OUTPUT }:match "%x+"
  return { seconds = result.median, cpu_s = result.user + result.system, digest = digest }
end

---@param ... (string|number)[]
---@return (string|number)[] words `build/dejavm` and then those of each list
function timer.dejavm(...)
  local words = { "build/dejavm" }
  for _, list in ipairs { ... } do
    table.move(list, 1, #list, #words + 1, words)
  end
  return words
end

---Runs `dejavm` with --report. The report includes a hash of the final state, which adds to the measured time.
---@param words (string|number)[] from timer.dejavm
---@param status? integer
---@return table report
---@return experiments.Timing
function timer.report(words, status)
  local timing = timer.run(table.move(words, 3, #words, 5, { words[1], words[2], "--report", REPORT }), status)
  return read_json(REPORT), timing
end

return timer
