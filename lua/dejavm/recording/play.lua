-- Replays a whole recording. It verifies every interval, in the order in which they were recorded, so that the output
-- appears in its original order. Where the script went on from an earlier interval, so does the replay.
local Cursor = require "dejavm.recording.cursor"
local recording = require "dejavm.recording"
local tables = require "dejavm.util.tables"

---@class dejavm.Played
---@field handle? dejavm.core.Machine The machine that ran last.
---@field stop? dejavm.Stop How a program ended.
---@field mismatch? string
---@field agreed? dejavm.Interval The last interval that matched before the mismatch.

---@param rec dejavm.Recording
---@param attachment dejavm.core.Attachment
---@return dejavm.Played
return function(rec, attachment)
  local intervals, last_child, saved = rec.intervals, {}, {}
  if not intervals[1] then
    io.write(rec.printed)
    return {}
  end
  for index, interval in ipairs(intervals) do
    last_child[interval.parent or 0] = index
  end
  local cursor = Cursor.new(recording.history(rec, 1), tables.merged(attachment, { forgets_output = true }))
  -- The kvm engine cannot stop at an instruction, so it skips a program's checkpoints and verifies only the last.
  local skips_checkpoints = attachment.engine == "kvm" and not rec.is_script and intervals[#intervals].instructions
  if skips_checkpoints then
    cursor:follow(recording.history(rec):entries())
  end
  for index, interval in ipairs(intervals) do
    local parent = intervals[interval.parent]
    io.write(interval.printed)
    if index > 1 and interval.parent ~= index - 1 then
      cursor:restore(assert(saved[interval.parent] or interval.state), parent or interval)
    end
    if not (skips_checkpoints and parent and last_child[index]) then
      cursor.handle:set_echo(interval.echo)
      local mismatch = cursor:verify(interval)
      if mismatch then
        return { handle = cursor.handle, mismatch = mismatch, agreed = not skips_checkpoints and parent or nil }
      end
    end
    if (last_child[index] or 0) > index + 1 then
      saved[index] = cursor.handle:snapshot()
    end
    if saved[interval.parent] and last_child[interval.parent] == index then
      saved[interval.parent]:close()
    end
  end
  io.write(rec.printed)
  local mismatch, stop = cursor:verify_ending()
  return { handle = cursor.handle, stop = stop, mismatch = mismatch }
end
