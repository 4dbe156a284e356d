-- A campaign's result, for people and as a report.
local host = require "dejavm.linux.host"
local json = require "dkjson"
local recording = require "dejavm.recording"
local report = require "dejavm.cli.report"
local units = require "dejavm.units"
local validate = require "dejavm.validate"

local DURATIONS = { at = true, duration = true, by = true }

---@param fault dejavm.Fault
---@return string
local function describe_fault(fault)
  local words = {}
  for _, key in ipairs(validate.sorted_keys(fault)) do
    local value = fault[key]
    if DURATIONS[key] and type(value) == "number" then
      value = (value < 0 and "-" or "") .. units.show_duration(math.abs(value))
    end
    value = type(value) == "table" and json.encode(value) or value
    words[#words + 1] = key ~= "kind" and ("%s %s"):format(key, value) or nil
  end
  return ("a %s fault: %s"):format(fault.kind, table.concat(words, ", "))
end

---@param entry table
---@return string[] lines what it takes to fail
local function describe_needs(entry)
  local lines = { entry.time_slices and "many short time slices, drawn from the seed" or nil }
  for _, fault in ipairs(entry.faults) do
    lines[#lines + 1] = describe_fault(fault)
  end
  for _, hold in ipairs(entry.preemptions) do
    lines[#lines + 1] = ("a thread is held for %s before %s  %s%s%s"):format(units.show_duration(hold.duration_ns),
      hold.rip, hold.text or "", report.place(hold), hold.object and " [" .. hold.object .. "]" or "")
  end
  return lines[1] and lines or { "it takes no fault and no preemption" }
end

---@param count integer
---@param noun string
---@return string
local function counted(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---@param campaign dejavm.explore.Campaign
---@param directory string that holds the recordings
---@param write_report fun(content: table)
---@return integer status
return function(campaign, directory, write_report)
  local found, entries = campaign.findings, {}
  print(("%s: %s."):format(counted(campaign.runs, "run"),
    not found[1] and "none failed, which does not prove that none can"
    or ("%s of failure, the first in run %d"):format(counted(#found, "kind"), found[1].first)))
  for _, finding in ipairs(found) do
    if finding.entry then
      local entry = { count = finding.count, first = finding.first }
      for key, value in pairs(finding.entry) do
        entry[key] = value
      end
      entries[#entries + 1], entry.recording = entry, directory .. "/" .. entry.recording
      print(recording.printable(("\n%d. %s, in %s: %s\n   %s\n   dejavm replay %s"):format(#entries, entry.kind,
        counted(entry.count, "run"), entry.message, table.concat(describe_needs(entry), "\n   "),
        entry.recording:find "[^%w/._-]" and host.quote(entry.recording) or entry.recording)))
    end
  end
  if #found > #entries then
    print(("\nNot shown: %s."):format(counted(#found - #entries, "more kind")))
  end
  write_report { runs = campaign.runs, failures = entries }
  return found[1] and 1 or 0
end
