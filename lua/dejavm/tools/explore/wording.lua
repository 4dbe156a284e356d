-- The sentences that the summary on the terminal and the HTML page share.
local figures = require "dejavm.tools.explore.figures"
local host = require "dejavm.util.host"
local json = require "dkjson"
local report = require "dejavm.util.report"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

local wording = {}

local DURATIONS = { at = true, duration = true, by = true }

---@param fault dejavm.Fault
---@return string
local function describe_fault(fault)
  local words = {}
  for _, key in ipairs(validate.sorted_keys(fault)) do
    local value = fault[key]
    if DURATIONS[key] and type(value) == "number" then
      value = units.show_duration(value)
    end
    value = type(value) == "table" and json.encode(value) or value
    if key ~= "kind" then
      words[#words + 1] = ("%s %s"):format(key, value)
    end
  end
  return ("a %s fault: %s"):format(fault.kind, table.concat(words, ", "))
end

---@param entry table
---@return string[] lines The faults, preemptions and scheduling that the failure needs.
function wording.needs(entry)
  local lines = {}
  if entry.time_slices then
    lines[#lines + 1] = "many short time slices, drawn from the seed"
  end
  if entry.priorities then
    lines[#lines + 1] = "threads that run by priorities, drawn from the seed"
  end
  for _, fault in ipairs(entry.faults) do
    lines[#lines + 1] = describe_fault(fault)
  end
  for _, hold in ipairs(entry.preemptions) do
    lines[#lines + 1] = ("a thread is %s before %s  %s%s%s"):format(
      hold.duration_ns > 0 and "held for " .. units.show_duration(hold.duration_ns) or "put last", hold.rip,
      hold.text or "", report.place(hold), hold.object and " [" .. hold.object .. "]" or "")
  end
  lines[1] = lines[1] or "it takes no fault and no preemption"
  if not entry.start then
    lines[#lines + 1] = "(an earlier release found this failure, so its positions count from the end of the set-up)"
  end
  return lines
end

---@param count integer
---@param noun string
---@return string
function wording.counted(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---@param campaign dejavm.explore.Campaign
---@return string
function wording.outcome(campaign)
  local found = campaign.findings
  local runs = wording.counted(campaign.runs, "run")
  if not found[1] then
    return runs .. ": none failed, which does not prove that none can."
  end
  return ("%s: %s of failure, the first in run %d."):format(runs, wording.counted(#found, "kind"), found[1].first)
end

---Says when a failure became inevitable.
---@param entry table It must have `chances`.
---@param is_time boolean
---@return string
function wording.causality(entry, is_time)
  local first, from = entry.chances[1], entry.inevitable_from
  if from == first.position then
    return "every branch failed, even from the start"
  end
  local later = "even from the last point, not all did"
  if from then
    later = ("from %s on, all did"):format(figures.show_position(from, is_time))
  end
  return ("%d of %d branches from the start failed; %s"):format(first.failed, first.branches, later)
end

---@param tally dejavm.explore.Tally
---@return string
function wording.verdict(tally)
  if tally.failed > 0 then
    return "broken"
  elseif tally.held > 0 then
    return "holds"
  end
  return tally.reached > 0 and "never true" or "never reached"
end

---@param path string
---@return string
function wording.replay_command(path)
  return "dejavm replay " .. host.quote_if_needed(path)
end

---@param recording string The name of a world's recording.
---@return string name The name of the SVG file with that world's timeline.
function wording.timeline_of(recording)
  return (host.name(recording):gsub("%.rec$", "")) .. ".svg"
end

return wording
