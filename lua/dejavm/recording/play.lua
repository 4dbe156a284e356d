-- Replays every interval in the order in which it was recorded, and checks each.
local recording = require "dejavm.recording"
local stops = require "dejavm.sim.stops"

local ENDINGS = { exit = true, crash = true, deadlock = true }

---@param rec dejavm.Recording
---@return table<integer, integer> children the last of each interval
local function last_children(rec)
  local children = {}
  for index, interval in ipairs(rec.intervals) do
    children[interval.parent or 0] = index
  end
  return children
end

---@param handle? dejavm.core.Machine used again if it can be
---@param state dejavm.core.Snapshot
---@param attachment dejavm.core.Attachment
---@return dejavm.core.Machine
local function machine_in(handle, state, attachment)
  if handle and pcall(handle.restore, handle, state) then
    return handle
  elseif handle then
    handle:close()
  end
  handle = state:branch(attachment)
  handle:forget_output()
  return handle
end

---@param rec dejavm.Recording
---@param handle dejavm.core.Machine
---@return dejavm.Stop? stop
---@return string? mismatch
local function check_ending(rec, handle)
  if rec.is_script or not ENDINGS[rec.reason] then
    return nil
  end
  local _, exits, instructions = handle:clock()
  local stop = handle:run { exit_limit = exits + 1, instruction_limit = instructions and instructions + 1 }
  if stop.reason ~= rec.reason or stops.status(stop) ~= rec.status then
    return nil, ("the run does not end as recorded, with %s and status %d"):format(rec.reason, rec.status)
  end
  return stops.complete(handle, stop)
end

---@class dejavm.Played
---@field handle? dejavm.core.Machine the one that ran last
---@field stop? dejavm.Stop how a program ended
---@field mismatch? string
---@field agreed? dejavm.Interval the last before the mismatch

---@param rec dejavm.Recording
---@param attachment dejavm.core.Attachment
---@return dejavm.Played
return function(rec, attachment)
  local children, saved, entries = last_children(rec), {}, ""
  local handle ---@type dejavm.core.Machine
  for index, interval in ipairs(rec.intervals) do
    io.write(interval.printed)
    if interval.parent ~= index - 1 then
      handle = machine_in(handle, assert(saved[interval.parent] or interval.state), attachment)
    end
    entries = entries .. interval.entries
    -- The kvm engine cannot stop at an instruction, so it goes on to the program's end.
    local is_out_of_reach = attachment.engine == "kvm" and interval.instructions and interval.parent
      and not rec.is_script
    if not (is_out_of_reach and children[index]) then
      handle:follow(entries)
      handle:set_echo(interval.echo)
      recording.reach(handle, interval)
      local mismatch = recording.mismatch(handle, interval)
      if mismatch then
        return { handle = handle, mismatch = mismatch, agreed = not is_out_of_reach and rec.intervals[interval.parent]
          or nil }
      end
      entries = ""
    end
    saved[index] = (children[index] or 0) > index + 1 and handle:snapshot() or nil
    if saved[interval.parent] and children[interval.parent] == index then
      saved[interval.parent]:close()
    end
  end
  io.write(rec.printed)
  local stop, mismatch = check_ending(rec, handle)
  return { handle = handle, stop = stop, mismatch = mismatch }
end
