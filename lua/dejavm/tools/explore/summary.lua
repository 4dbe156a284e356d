-- Presents a campaign's result: on the terminal, as an HTML page, and as a JSON report.
local core = require "dejavm.core"
local entry_to_show = require("dejavm.tools.explore.campaign").entry_to_show
local make_page = require "dejavm.tools.explore.page"
local recording = require "dejavm.recording"
local wording = require "dejavm.tools.explore.wording"

---@param format string
---@param ... any
local function say(format, ...)
  print(recording.printable(format:format(...)))
end

---Works out where the set-up ends, which earlier releases did not store. A program's recording ends where its run does,
---so the answer is the recording's length minus the run's.
---@param finding dejavm.explore.Finding
---@param directory string
---@return integer? start
local function start_from_recording(finding, directory)
  local is_open, rec = pcall(recording.open, directory .. "/" .. finding.entry.recording)
  local count = is_open and not rec.is_script and rec.intervals[#rec.intervals].instructions
  return count and count - finding.length or nil
end

---@param campaign dejavm.explore.Campaign
---@param directory string The one that holds the recordings.
---@param write_report fun(content: table)
---@return integer status
return function(campaign, directory, write_report)
  local found, entries, page = campaign.findings, {}, directory .. "/report.html"
  say("%s", wording.outcome(campaign))
  for _, finding in ipairs(found) do
    if finding.entry then
      finding.start = finding.start or start_from_recording(finding, directory)
      local entry = entry_to_show(finding)
      entries[#entries + 1], entry.recording = entry, directory .. "/" .. entry.recording
      local lines = wording.needs(entry)
      lines[#lines + 1] = entry.chances and wording.causality(entry, campaign.is_script)
      say("\n%d. %s, in %s: %s\n   %s\n   %s", #entries, entry.kind, wording.counted(entry.count, "run"), entry.message,
        table.concat(lines, "\n   "), wording.replay_command(entry.recording))
    end
  end
  if #found > #entries then
    say("\nNot shown: %s.", wording.counted(#found - #entries, "more kind"))
  end
  for _, tally in ipairs(campaign.properties) do
    if tally.held == 0 and tally.failed == 0 then
      say("The property %s '%s' was %s.", tally.kind, tally.name, wording.verdict(tally))
    end
  end
  core.replace_file(page, make_page(campaign, directory))
  say("\nThe report is %s", page)
  write_report { runs = campaign.runs, failures = entries, properties = campaign.properties }
  return found[1] and 1 or 0
end
