-- The sentences that the terminal's summary and the page share.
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
    words[#words + 1] = key ~= "kind" and ("%s %s"):format(key, value) or nil
  end
  return ("a %s fault: %s"):format(fault.kind, table.concat(words, ", "))
end

---@param entry table
---@return string[] lines what it takes to fail
function wording.needs(entry)
  local lines = { entry.time_slices and "many short time slices, drawn from the seed" or nil }
  lines[#lines + 1] = entry.priorities and "threads that run by priorities, drawn from the seed" or nil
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
  return ("%s: %s."):format(wording.counted(campaign.runs, "run"),
    not found[1] and "none failed, which does not prove that none can"
    or ("%s of failure, the first in run %d"):format(wording.counted(#found, "kind"), found[1].first))
end

---@param entry table that has chances
---@param is_time boolean
---@return string
function wording.causality(entry, is_time)
  local first, from = entry.chances[1], entry.inevitable_from
  return from == first.position and "every branch failed, even from the start"
    or ("%d of %d branches from the start failed; %s"):format(first.failed, first.branches,
      from and ("from %s on, all did"):format(figures.show_position(from, is_time))
      or "even from the last point, not all did")
end

---@param tally dejavm.explore.Tally
---@return string
function wording.verdict(tally)
  return tally.failed > 0 and "broken" or tally.held > 0 and "holds" or tally.reached > 0 and "never true"
    or "never reached"
end

---@param path string
---@return string
function wording.replay_command(path)
  return "dejavm replay " .. host.quote_if_needed(path)
end

---@param recording string its name
---@return string name of the figure that a world's has beside it
function wording.timeline_of(recording)
  return (host.name(recording):gsub("%.rec$", "")) .. ".svg"
end

return wording
