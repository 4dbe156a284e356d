-- Connects the host's terminal to that of a Linux guest. While the guest is idle, its time advances no faster than the
-- host's wall clock. Keys and window sizes enter the machine only as messages, so the journal is all that a replay
-- needs.
local actions = require "dejavm.sim.actions"
local checkpoints = require "dejavm.sim.checkpoints"
local core = require "dejavm.core"
local linux = require "dejavm.image"

local terminal = {}

-- How long the guest runs between two looks at the keyboard.
local SLICE_NS = 2000000
-- We are not told when the window gets a new size, so we look at least this often.
local LONGEST_WAIT_NS = 100000000
local FIRST_END_PAUSE_NS = 100000000
local MOST_KEYS = 4096
local INTERRUPTED = 130 -- This is the exit status after SIGINT.

local ESCAPE, QUIT, END_OF_FILE = "\x1d", "q", "\4"

---@class dejavm.terminal.Session
---@field sim dejavm.Simulation
---@field run_until fun(deadline_ns: integer): dejavm.Stop
---@field handle dejavm.core.Machine
---@field is_keyboard boolean standard input is a terminal
---@field keys string that the guest has not been sent yet
---@field is_escaped? boolean
---@field is_over? boolean
---@field window? string as last sent
---@field end_pause_ns? integer once standard input has ended: how long after
---@field end_ns? integer this virtual time the guest is told so again
---@field lead_ns integer the host's time minus the guest's, when they are in step

---@return integer
local function host_ns()
  return math.floor(core.host_time() * 1e9)
end

---@param session dejavm.terminal.Session
---@param keys string
---@return string keys that are for the guest
local function unescape(session, keys)
  return (keys:gsub(".", function(key)
    local was_escaped = session.is_escaped
    session.is_escaped = key == ESCAPE and not was_escaped
    if was_escaped then
      session.is_over = session.is_over or key == QUIT
      return key == ESCAPE and key or ESCAPE .. key
    end
    return session.is_escaped and "" or key
  end))
end

---A keyboard is read even while the guest takes nothing, so that the escape always works.
---@param session dejavm.terminal.Session
---@param wait_ns integer
local function read_keys(session, wait_ns)
  local keys = core.read_keys(wait_ns, session.is_keyboard or session.keys == "" and not session.end_ns)
  if keys then
    session.keys = session.keys .. (session.is_keyboard and unescape(session, keys) or keys)
  elseif session.is_keyboard then
    session.is_over = true
  else
    session.end_ns, session.end_pause_ns = session.handle:clock(), FIRST_END_PAUSE_NS
  end
end

---A terminal has no lasting end of file, and a Ctrl-D is lost if the reader changes the terminal's modes. So once our
---input has ended, Ctrl-D is typed again and again, at growing intervals.
---@param session dejavm.terminal.Session
---@param now_ns integer
local function repeat_end(session, now_ns)
  if session.end_ns and session.keys == "" and now_ns >= session.end_ns + session.end_pause_ns then
    session.keys, session.end_ns, session.end_pause_ns = END_OF_FILE, now_ns, 2 * session.end_pause_ns
  end
end

---@param session dejavm.terminal.Session
---@param message_type "keys"|"window"
---@param bytes string
local function post(session, message_type, bytes)
  actions.perform(session.sim, { kind = "enter", node = 1,
    entry = { kind = "message", type = message_type, bytes = bytes } })
end

---@param session dejavm.terminal.Session
---@return fun()? send_window if there is a new size, and room for it
local function window_change(session)
  local columns, rows = core.window()
  local window = columns and string.pack("<I2I2", columns, rows)
  if window and window ~= session.window and session.handle:has_room(#window) then
    return function()
      session.window = window
      post(session, "window", window)
    end
  end
end

---@param session dejavm.terminal.Session
---@return boolean
local function can_send_keys(session)
  return session.keys ~= "" and session.handle:has_room(math.min(#session.keys, MOST_KEYS))
end

---@param session dejavm.terminal.Session
local function send(session)
  local send_window = window_change(session)
  if send_window then
    send_window()
  end
  if can_send_keys(session) then
    post(session, "keys", session.keys:sub(1, MOST_KEYS))
    session.keys = session.keys:sub(MOST_KEYS + 1)
  end
end

---Sleeps until the guest has work, or we have something to send it.
---@param session dejavm.terminal.Session
---@return integer time_ns that the guest has reached meanwhile
local function wait(session)
  local wake_ns, wait_ns = session.handle:wake_time(), 0
  while true do
    read_keys(session, wait_ns)
    local now_ns = math.min(host_ns() - session.lead_ns, wake_ns)
    repeat_end(session, now_ns)
    if now_ns == wake_ns or session.is_over or can_send_keys(session) or window_change(session) then
      return now_ns
    end
    wait_ns = math.min(wake_ns - now_ns, LONGEST_WAIT_NS)
  end
end

---Runs the guest for one slice. Only its idle time is matched to the wall clock. A guest that computes is not held back
---if it is fast, and does not hurry afterwards if it is slow.
---@param session dejavm.terminal.Session
---@return dejavm.Stop
local function run_slice(session)
  local started_ns, now_ns, _, before = host_ns(), session.handle:clock()
  local stop = session.run_until(now_ns + SLICE_NS)
  if stop.reason ~= "time" then
    return stop
  end
  local ended_ns = host_ns()
  local gained_ns = math.max(stop.instructions - before - (ended_ns - started_ns), 0)
  session.lead_ns = math.max(session.lead_ns - gained_ns, ended_ns - stop.time_ns - SLICE_NS)
  return stop
end

---@param session dejavm.terminal.Session
---@return dejavm.Stop
local function converse(session)
  while true do
    local now_ns = wait(session)
    if now_ns > session.handle:clock() then
      session.run_until(now_ns)
    end
    if session.is_over then
      local time_ns, _, instructions = session.handle:clock()
      return { reason = "interrupt", status = INTERRUPTED, time_ns = time_ns, instructions = instructions }
    end
    send(session)
    local stop = run_slice(session)
    local awaits_keys = stop.reason == "deadlock" and session.handle:wake_time() > stop.time_ns
    if stop.reason ~= "time" and not awaits_keys then
      return stop
    end
  end
end

---@param side "both"|"output"
---@return table guard that puts the terminal back when it is closed
---@return boolean is_terminal
local function take(side)
  return setmetatable({}, { __close = core.release_terminal }), core.take_terminal(side) or false
end

---Joins our terminal to that of a booted machine, until a run ends for another reason than its time.
---@param sim dejavm.Simulation
---@param run_until fun(deadline_ns: integer): dejavm.Stop
---@return dejavm.Stop stop whose reason is "interrupt" if the user ended the run, or hung up
function terminal.attend(sim, run_until)
  local guard, is_keyboard = take "both"
  local _ <close> = guard
  local session = {
    sim = sim, handle = sim.machines[1], run_until = run_until, is_keyboard = is_keyboard, keys = "",
    lead_ns = host_ns() - sim.now_ns,
  }
  sim.is_sliced = true
  local stop = converse(session)
  sim.is_sliced = nil
  if sim.machines[1] then
    checkpoints.make(sim, sim.machines[1])
  end
  if session.is_over then
    io.stderr:write "\r\n" -- This moves off the line with the guest's prompt.
  end
  return stop
end

---@param rec dejavm.Recording
---@return boolean
function terminal.was_attended(rec)
  if rec.is_script or not rec.intervals[1] then
    return false
  end
  local origin = rec.intervals[1].state:branch { engine = "interp" }
  local has_terminal = linux.has_terminal(origin)
  origin:close()
  return has_terminal
end

---Lets the bytes of a recorded session reach our terminal as they are.
---@param rec dejavm.Recording
---@return table? guard that puts the terminal back when it is closed
function terminal.show(rec)
  return terminal.was_attended(rec) and take "output" or nil
end

return terminal
