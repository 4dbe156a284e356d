-- Answers the packets by which gdb changes the process that it debugs, which it calls an inferior.
--
-- The server shows one process at a time. At a fork it tells gdb of the child, and gdb then detaches from one of the
-- two. Only from that does the server learn which of them gdb wants to follow.
local inferiors = {}

local OK = "OK"

---gdb 13 does not show the text of an error, so the server prints it too.
---@param complaint string
---@return string reply
local function refuse(complaint)
  io.stderr:write("dejavm: ", complaint, "\n")
  return "E." .. complaint:gsub("[#$}*]", "?")
end

---Forgets what gdb had set in the process that was shown before.
---@param session dejavm.gdb.Session
local function begin_anew(session)
  session.motion:forget()
  session.thread, session.resumed, session.fork, session.overstep, session.has_no_process = nil, nil, nil, nil, nil
end

---@param session dejavm.gdb.Session
---@param wanted dejavm.gdb.Wanted
---@return string? complaint
local function follow(session, wanted)
  local function is_cancelled() return session.connection:is_interrupted() end
  local complaint = session.view:follow(wanted, is_cancelled)
  begin_anew(session)
  if complaint then
    session.view:restart()
    session.has_no_process = true
  end
  return complaint
end

---gdb is done with a process. Without extended-remote, the server's work ends with the one that it shows.
---@param session dejavm.gdb.Session
---@param digits? string The pid.
---@return string
function inferiors.kill(session, digits)
  local pid = tonumber(digits or "", 16)
  if session.fork and pid == session.fork.number then
    session.fork = nil
  elseif not pid or pid == session.view:pid() then
    session.has_no_process, session.is_over = true, not session.is_extended
  end
  return OK
end

---@param session dejavm.gdb.Session
---@param digits string The pid.
---@return string
function inferiors.detach(session, digits)
  local fork = session.fork
  if not fork or tonumber(digits, 16) ~= session.view:pid() then
    return inferiors.kill(session, digits)
  end
  local complaint = follow(session, { pid = fork.number, after = fork.called_at })
  return complaint and refuse("cannot follow the child: " .. complaint) or OK
end

---@param session dejavm.gdb.Session
---@return string
function inferiors.run(session)
  session.view:restart()
  begin_anew(session)
  session.motion.catches = { forks = session.motion.catches.forks }
  session.is_attached = false
  return session:stop_reply { kind = "step" }
end

---@param session dejavm.gdb.Session
---@param digits string The pid.
---@return string
function inferiors.attach(session, digits)
  if not session.view.follow then
    return refuse "`attach` is for the processes of Linux; use `run` here"
  end
  local complaint = follow(session, { pid = tonumber(digits, 16) })
  if complaint then
    return refuse(complaint)
  end
  session.motion.catches, session.is_attached = { forks = session.motion.catches.forks }, true
  return session:stop_reply { kind = "step" }
end

return inferiors
