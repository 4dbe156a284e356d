-- Runs every experiment, and compares what they give with the paper's claims. docs/experiments.md has the details.
local claims = require "paper.claims"
local dejavm = require "dejavm"
local experiment = require "dejavm.experiment"
local files = require "dejavm.util.files"
local host = require "dejavm.util.host"
local numbers_of = require "paper.numbers"
local results_in = require "paper.results"

local lab = experiment.start(arg)

-- New results are collected here. An interrupted run then leaves the old ones intact, and the next run can continue it.
local stage = lab.out .. (lab.quick and "/.unfinished-quick" or "/.unfinished")

-- The published results are read now, so that an error in them shows at once and not after hours.
local published = not lab.quick and numbers_of(results_in "results") or {}

---@param name string
---@return number seconds that the experiment took, now or in an earlier attempt
local function run(name)
  local receipt = ("%s/.%s-%s"):format(stage, name, lab.commit) -- The commit keeps two versions from mixing.
  local seconds = tonumber(host.read(receipt) or "")
  print(("\n== %s%s"):format(name, seconds and ": done earlier" or ""))
  io.stdout:flush()
  if seconds then
    return seconds
  end
  local began = dejavm.host_time()
  if not os.execute(experiment.quote { "./run.sh", name, "--out", stage, lab.quick and "--quick" or nil }) then
    error(("%s failed; the same command goes on from there"):format(name), 0)
  end
  seconds = dejavm.host_time() - began
  files.write(receipt, "a running time", function(write) write(tostring(seconds)) end)
  return seconds
end

---@param seconds table<string, number>
---@return boolean all_hold
local function compare(seconds)
  local repeated = numbers_of(results_in(stage))
  local rows, all_hold = {}, true
  print "\n== the paper's claims"
  for i, claim in ipairs(claims.all) do
    local before, now = published[claim.number].value, repeated[claim.number].value
    local holds = claims.holds(claim, before, now)
    rows[i] = { claim = claim.number, experiment = claim.experiment, seconds = seconds[claim.experiment],
      published = before, repeated = now, holds = holds }
    print(("%-7s%s: %.4g, against %.4g %s"):format(holds and "met" or "MISSED", claim.text, now, before,
      claim.factor and ("within a factor of %g"):format(claim.factor) or "exactly"))
    all_hold = all_hold and holds
  end
  lab:save("reproduction", rows, { "claim", "experiment", "seconds", "published", "repeated", "holds" })
  return all_hold
end

local seconds = {}
for name in experiment.command { "sh", "-c", "ls experiments/*/main.lua" }:gmatch "([^/\n]+)/main%.lua" do
  seconds[name] = run(name)
end
local all_hold = lab.quick or compare(seconds)
experiment.command { "sh", "-c", 'mv -f -- "$0"/* "$1"', stage, lab.out }
host.remove_all(stage)
print(("The results are in %s."):format(lab.out))
os.exit(all_hold)
