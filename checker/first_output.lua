-- Two runs with different seeds differ from their first instruction on, which says little. This finds where the seeds
-- first change the output, and the code that wrote it.
local core = require "dejavm.core"
local Cursor = require "dejavm.recording.cursor"
local names = require "dejavm.util.names"
local process = require "dejavm.probes.process"
local recording = require "dejavm.recording"
local strings = require "dejavm.util.strings"

local STREAMS = { { name = "stdout", title = "standard output" }, { name = "stderr", title = "standard error" } }

local WRITES = {}
for _, name in ipairs { "write", "writev", "sendfile", "splice", "copy_file_range" } do
  WRITES[names.syscall.number[name]] = true
end

---Replays both histories, a checkpoint at a time, until their outputs differ.
---@param cursors dejavm.Cursor[]
---@return integer? stream its index in STREAMS
---@return integer? offset
---@return integer? longer the index of a cursor that has written that byte
local function find_difference(cursors)
  local last = math.max(#cursors[1].history.intervals, #cursors[2].history.intervals)
  for step = 1, last do
    for _, cursor in ipairs(cursors) do
      recording.move(cursor.handle, cursor.history.intervals[math.min(step, #cursor.history.intervals)])
    end
    for index, stream in ipairs((step == last or step & (step - 1) == 0) and STREAMS or {}) do
      local ours, theirs = table.concat(cursors[1].handle:history(stream.name)),
        table.concat(cursors[2].handle:history(stream.name))
      local equal = strings.common_start(ours, theirs)
      if equal < math.min(#ours, #theirs) or step == last and #ours ~= #theirs then
        return index, equal, equal < #ours and 1 or 2
      end
    end
  end
end

---Init passes output on as soon as it is written, so the last write before a byte appears is the one that wrote it.
---@param cursor dejavm.Cursor at its origin
---@param stream integer
---@param offset integer
---@return dejavm.Position?
local function find_write(cursor, stream, offset)
  local handle, tracer <close>, position = cursor.handle, core.tracer(WRITES), nil
  local function ignore() end
  local function see_call()
    if select(stream + 1, handle:streams()) > offset then
      return "stop"
    end
    position = recording.position(handle)
  end
  local last = cursor.history.intervals[#cursor.history.intervals]
  tracer:call(handle, { call = see_call, program = ignore }, handle.run, handle,
    { deadline_ns = last.time_ns, instruction_limit = last.instructions })
  return position
end

---@param histories dejavm.History[] of two single machines
---@param found dejavm.Divergence which is added to
return function(histories, found)
  local function open(history)
    local cursor = Cursor.new(history, { engine = "soft" })
    cursor:follow()
    return cursor
  end
  local cursors = { open(histories[1]), open(histories[2]) }
  local stream, offset, longer = find_difference(cursors)
  if stream and offset then
    cursors[3], cursors[4] = open(histories[longer]), open(histories[longer])
    local position, handle = find_write(cursors[3], stream, offset), cursors[4].handle
    if position then
      recording.move(handle, position)
      handle:probe "none" -- A program guest may not have chosen the thread yet.
    end
    local view = position and process.running(handle)
    found.process, found.backtrace = view and view.name, view and view:backtrace()
    found.cause = ("%s\nThat first changes %s at byte %d%s.\n`dejavm why` names the source and the read behind it.")
      :format(found.cause, STREAMS[stream].title, offset,
        position and (", which the call above writes after %d instructions"):format(position.instructions) or "")
  else
    found.cause = found.cause .. "\nBoth runs have the same output."
  end
  for _, cursor in ipairs(cursors) do
    cursor:close()
  end
end
