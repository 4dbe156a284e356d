-- Locates a difference that showed while a world ran. The node whose checkpoint differed may only have received a
-- message from the node with the leak, and no node can run without the others. So two new replicas each record their
-- run, and diff.lua compares the recordings.
local compare = require "dejavm.checker.diff"
local core = require "dejavm.core"
local explain = require "dejavm.checker.explain"
local files = require "dejavm.util.files"
local recording = require "dejavm.recording"
local Remote = require "dejavm.checker.remote"

local in_world = {}

---Whether either of the two events that differ comes from a world.
---@param a string
---@param b string
---@return boolean
function in_world.is_concerned(a, b)
  local function is_of_world(event) return event:match "^state .* node$" or event:match "^state .* world$" end
  return (is_of_world(a) or is_of_world(b)) ~= nil
end

---@param session dejavm.check.Session
---@param run integer
---@param index integer The last event to record.
---@param directory string
---@return dejavm.Recording
local function record(session, run, index, directory)
  local path = ("%s/%d"):format(directory, run)
  local remote <close> = Remote.start(session, run, index, path)
  repeat until remote:receive() == "saved"
  remote:wait()
  local rec = recording.open(path)
  rec.path = "run " .. run
  return rec
end

---@param session dejavm.check.Session
---@param log string[] The events of the first run.
---@param run integer The number of the run that differs from it.
---@param index integer The first event that differs.
---@param attempts integer
---@return dejavm.Divergence
function in_world.locate(session, log, run, index, attempts)
  local directory <close> = files.temporary_directory "for the replays' recordings"
  local engines = Remote.compares_translator(session.request) and session.request.engines
  for attempt = 1, attempts do
    local first = record(session, 1, index, directory.path)
    core.sleep(attempt > 1 and Remote.LAG_SECONDS or 0)
    local found = compare(first, record(session, run, index, directory.path),
      engines and { engines[1], engines[(run - 1) % 2 + 1] } or nil)
    if found then
      return found
    end
  end
  return explain.not_reproduced(log[index]:match "^state.*" or log[index - 1], attempts)
end

return in_world
