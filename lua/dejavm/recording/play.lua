-- Replays every leg in the order in which it was recorded, and checks each.
local recording = require "dejavm.recording"
local stops = require "dejavm.stops"

local ENDINGS = { exit = true, crash = true, deadlock = true }

---@param rec dejavm.Recording
---@return table<integer, integer> children the last of each leg
local function last_children(rec)
  local children = {}
  for index, leg in ipairs(rec.legs) do
    children[leg.parent or 0] = index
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
---@field agreed? dejavm.Leg the last before the mismatch

---@param rec dejavm.Recording
---@param attachment dejavm.core.Attachment
---@return dejavm.Played
return function(rec, attachment)
  local children, saved, entries = last_children(rec), {}, ""
  local handle ---@type dejavm.core.Machine
  for index, leg in ipairs(rec.legs) do
    io.write(leg.printed)
    if leg.parent ~= index - 1 then
      handle = machine_in(handle, assert(saved[leg.parent] or leg.state), attachment)
    end
    entries = entries .. leg.entries
    -- The kvm engine cannot stop at an instruction, so it goes on to the program's end.
    local is_out_of_reach = attachment.engine == "kvm" and leg.instructions and leg.parent and not rec.is_script
    if not (is_out_of_reach and children[index]) then
      handle:follow(entries)
      handle:set_echo(leg.echo)
      recording.reach(handle, leg)
      local mismatch = recording.mismatch(handle, leg)
      if mismatch then
        return { handle = handle, mismatch = mismatch, agreed = not is_out_of_reach and rec.legs[leg.parent] or nil }
      end
      entries = ""
    end
    saved[index] = (children[index] or 0) > index + 1 and handle:snapshot() or nil
    if saved[leg.parent] and children[leg.parent] == index then
      saved[leg.parent]:close()
    end
  end
  io.write(rec.printed)
  local stop, mismatch = check_ending(rec, handle)
  return { handle = handle, stop = stop, mismatch = mismatch }
end
