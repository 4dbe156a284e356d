-- Answers gdb's packets, which its manual describes under "Packets", "Stop Reply Packets" and "General Query Packets".
-- A process of Linux has its own pid, any other guest is process 1, and threads have DejaVM's numbers.
local connection = require "dejavm.tools.gdb.connection"
local elf = require "dejavm.tools.gdb.elf"
local files = require "dejavm.tools.gdb.files"
local hex = require "dejavm.util.hex"
local inferiors = require "dejavm.tools.gdb.inferiors"
local monitor = require "dejavm.tools.gdb.monitor"
local motion = require "dejavm.tools.gdb.motion"
local objects = require "dejavm.tools.gdb.objects"
local registers = require "dejavm.tools.gdb.registers"

local server = {}

local OK, REFUSED, UNKNOWN = "OK", "E01", ""
local FEATURES = ("PacketSize=%x;"):format(connection.PACKET_BYTES)
  .. "QStartNoAckMode+;multiprocess+;swbreak+;hwbreak+;vContSupported+;ReverseStep+;ReverseContinue+;exec-events+;"
  .. "qXfer:features:read+;qXfer:threads:read+;qXfer:exec-file:read+"

-- gdb has its own numbers for signals. This maps Linux's number to gdb's, where the two differ.
local SIGNALS = {
  [7] = 10, [10] = 30, [12] = 31, [16] = 143, [17] = 20, [18] = 19, [19] = 17, [20] = 18, [23] = 16, [29] = 23,
  [30] = 32, [31] = 12, [32] = 77, [64] = 78,
}
for real_time = 33, 63 do
  SIGNALS[real_time] = real_time + 12
end
local INTERRUPT, TRAP, SYSCALL_BYTES = 2, 5, 2

local BRANCHED = "this is a branch now; `monitor return` drops it"
local ONE_PROCESS = "DejaVM shows one process at a time, and stays with the parent; use `set detach-on-fork on`.\n"
local CALL_REASONS = { call = "syscall_entry", ["return"] = "syscall_return" }
local WATCH_REASONS = { write = "watch", read = "rwatch", any = "awatch" }

---@class dejavm.gdb.Session
---@field connection dejavm.gdb.Connection
---@field view dejavm.gdb.View
---@field motion dejavm.gdb.Motion
---@field registers dejavm.gdb.Register[]
---@field serve_file fun(operation: string, arguments: string): string
---@field thread? integer The thread whose registers gdb reads and writes.
---@field resumed? integer The only thread to run, for packets that do not name one.
---@field overstep? { thread: integer, bytes: integer } A thread that cannot step, since its next instruction ends it.
---Its address is shown as so many bytes further on, or gdb would retry the step for ever.
---@field selected_pid? integer The process that gdb's packets are meant for, if it has chosen one since the last stop.
---@field last_stop? { event: dejavm.gdb.Event, position: integer }
---@field fork? dejavm.gdb.Event A fork after which gdb has not yet detached from either process.
---@field is_extended? boolean gdb has connected with extended-remote.
---@field is_attached? boolean
---@field has_no_process? boolean
---@field is_over? boolean
local Session = {}

---@param digits string
---@return integer
local function number(digits)
  return tonumber(digits, 16)
end

---@param id string
---@return integer? thread It is nil for the ids that mean all threads or any thread.
local function parse_thread(id)
  local thread = tonumber(id:match "^p%x+%.(%x+)$" or id:match "^%x+$" or "0", 16)
  return thread ~= 0 and thread or nil
end

---@param wanted? integer
---@return integer thread The wanted thread if it still exists, and otherwise the running one.
function Session:living(wanted)
  local _, running = self.view:threads()
  return self.view:has_thread(wanted) and wanted or running
end

---@param event dejavm.gdb.Event
---@return string
function Session:stop_reason(event)
  if event.kind == "watchpoint" then
    return ("%s:%x;"):format(WATCH_REASONS[event.access], event.address)
  elseif event.kind == "breakpoint" then
    return self.motion.points[("1,%x,1"):format(event.address)] and "hwbreak:;" or "swbreak:;"
  elseif event.kind == "fork" then
    return ("fork:p%x.1;"):format(event.number)
  elseif CALL_REASONS[event.kind] then
    return ("%s:%x;"):format(CALL_REASONS[event.kind], event.number)
  elseif event.kind == "program" then
    return ("exec:%s;"):format(hex.encode(self.view:executable()))
  end
  return (event.kind == "begin" or event.kind == "end") and ("replaylog:%s;"):format(event.kind) or ""
end

---@param event dejavm.gdb.Event
---@return string
function Session:stop_reply(event)
  if event.kind == "last step" then
    self.overstep = { thread = event.thread, bytes = (self.overstep and self.overstep.bytes or 0) + SYSCALL_BYTES }
  else
    self.overstep = nil
  end
  if event.finish then
    self.connection:print(monitor.describe_end(event.finish))
  end
  local signal = event.kind == "interrupt" and INTERRUPT or TRAP
  if event.kind == "signal" then
    signal = SIGNALS[event.finish.signal] or event.finish.signal
  end
  self.thread, self.selected_pid = self:living(event.thread), nil
  self.fork = event.kind == "fork" and event or nil
  self.last_stop = { event = event, position = self.motion.player.position }
  return ("T%02x%sthread:p%x.%x;"):format(signal, self:stop_reason(event), self.view:pid(), self.thread)
end

---@return dejavm.gdb.Event? event The last one that was reported, unless a monitor command has moved the machine.
function Session:present_event()
  local last = self.last_stop
  return last and last.position == self.motion.player.position and last.event or nil
end

---@param request dejavm.gdb.Request
---@return string
function Session:resume(request)
  self.connection.reassures_at = nil -- gdb now waits for as long as it takes.
  if self.fork then
    self.connection:print(ONE_PROCESS)
  end
  request.thread = request.thread and self:living(request.thread)
  return self:stop_reply(self.motion:resume(request))
end

---@param actions string
---@return string
function Session:resume_by_actions(actions)
  local request, are_others_resumed = {}, false
  for action, id in actions:gmatch ";([^;:]+):?([^;]*)" do
    local low, high = action:match "^r(%x+),(%x+)$"
    request.passes_signal = request.passes_signal or action:find "^[CS]" ~= nil
    if action:find "^[sSr]" and not request.thread then
      request.thread = parse_thread(id) or self:living(self.thread)
      request.range = low and { start = number(low), size = number(high) - number(low) }
    else
      are_others_resumed = true
    end
  end
  request.is_alone = not are_others_resumed
  return self:resume(request)
end

---@param is_backward? boolean
---@return string
function Session:step(is_backward)
  local thread = self.resumed or self:living(self.thread)
  return self:resume { is_backward = is_backward, thread = thread, is_alone = self.resumed ~= nil }
end

---@return string
function Session:read_registers()
  local thread = self:living(self.thread)
  local fields, parts = self.view:registers(thread), {}
  if self.overstep and self.overstep.thread == thread then
    fields.rip = string.pack("<i8", self.view:instruction_pointer(thread) + self.overstep.bytes)
  end
  local event = self:present_event()
  if event and CALL_REASONS[event.kind] and event.thread == thread then
    fields.orig_rax = string.pack("<i8", event.number)
  end
  for i, register in ipairs(self.registers) do
    parts[i] = registers.get(register, fields)
  end
  return hex.encode(table.concat(parts))
end

---@param change function A method of the view.
---@param ... any
---@return string
function Session:edit(change, ...)
  local was_branch = self.motion.player.branch
  local is_done, problem = pcall(change, self.view, ...)
  self.motion.postponed = nil
  if not is_done or not was_branch then
    io.stderr:write("dejavm: ", is_done and BRANCHED or tostring(problem), "\n")
  end
  return is_done and OK or REFUSED
end

---@param index string
---@param digits string
---@return string
function Session:write_register(index, digits)
  local register, bytes, thread = self.registers[number(index) + 1], hex.decode(digits), self:living(self.thread)
  local fields = self.view:registers(thread)
  if not register or #bytes ~= register.bytes then
    return REFUSED
  elseif bytes == registers.get(register, fields) or register.name == "orig_rax" then
    return OK
  end
  local converted = registers.convert(register, fields, bytes)
  return converted and self:edit(self.view.set_register, thread, register.field, converted) or REFUSED
end

---@param address string
---@param size string
---@return string
function Session:read_memory(address, size)
  local bytes = self.view:read(number(address), math.min(number(size), connection.PACKET_BYTES // 2))
  return bytes ~= "" and hex.encode(bytes) or REFUSED
end

---@param address string
---@param digits string
---@return string
function Session:write_memory(address, digits)
  local bytes = hex.decode(digits)
  if self.view:read(number(address), #bytes) == bytes then -- Nothing changes, so no branch is started.
    return OK
  end
  return self:edit(self.view.write, number(address), bytes)
end

---gdb believes that a child has inherited the breakpoints, and removes them there.
---@param verb "Z"|"z"
---@param kind string
---@param address string
---@param size string
---@return string
function Session:set_point(verb, kind, address, size)
  if self.fork and self.selected_pid == self.fork.number then
    return OK
  end
  self.motion.points[("%s,%x,%x"):format(kind, number(address), number(size))] = verb == "Z" and {
    address = number(address), size = number(size), writes = kind == "2" or kind == "4", reads = kind >= "3",
  } or nil
  return OK
end

---@param is_on "0"|"1"
---@param list string The numbers of the calls. If there are none, all calls are meant.
---@return string
function Session:catch_calls(is_on, list)
  local catches, calls = self.motion.catches, {}
  for digits in list:gmatch "%x+" do
    calls[#calls + 1] = number(digits)
  end
  catches.all_calls = is_on == "1" and not calls[1] or nil
  catches.calls = is_on == "1" and calls or nil
  return OK
end

---@return string? siginfo
function Session:signal_info()
  local finish = (self:present_event() or {}).finish
  return finish and finish.signal and self.view.signal_info and self.view:signal_info(finish, self.motion.is_cancelled)
end

---@param object string
---@param offset string
---@param size string
---@return string
function Session:transfer(object, offset, size)
  local whole = object == "siginfo" and self:signal_info() or objects[object] and objects[object](self.view)
  if object == "threads" and self.has_no_process then
    whole = "<threads/>"
  elseif not whole then
    return object == "siginfo" and REFUSED or UNKNOWN
  end
  local finish = number(offset) + math.min(number(size), connection.PACKET_BYTES // 2)
  return (finish < #whole and "m" or "l") .. connection.escape(whole:sub(number(offset) + 1, finish))
end

---@param id string
---@param offset string
---@param link string
---@return string
function Session:thread_local_address(id, offset, link)
  local block = not self.view.is_kernel and elf.thread_storage(self.view, self:living(parse_thread(id)), number(link))
  return block and ("%x"):format(block + number(offset)) or REFUSED
end

---@param digits string
---@return string
function Session:monitor(digits)
  self.overstep = nil
  local answer, complaint = monitor.run(self.motion, hex.decode(digits))
  self.connection:print(answer or complaint .. "\n")
  return answer and OK or REFUSED
end

---@param offered string What gdb supports.
---@return string
function Session:agree_on_features(offered)
  local view = self.view
  self.motion.catches.forks = view.follow ~= nil and offered:find "[:;]fork%-events%+" ~= nil
  return FEATURES .. (view.auxiliary_vector and ";qXfer:auxv:read+" or "")
    .. (view.libraries and ";qXfer:libraries-svr4:read+" or "") .. (view.follow and ";fork-events+" or "")
    .. (view.is_kernel and "" or ";QCatchSyscalls+;qXfer:siginfo:read+")
end

---Each packet has a pattern, and either a fixed reply or a method that is given the pattern's captures.
---@type { [1]: string, [2]: string|function }[]
local PACKETS = {
  { "^m(%x+),(%x+)$", Session.read_memory },
  { "^g$", Session.read_registers },
  { "^([Zz])([0-4]),(%x+),(%x+)$", Session.set_point },
  { "^M(%x+),%x+:(%x*)$", Session.write_memory },
  { "^P(%x+)=(%x+)$", Session.write_register },
  { "^vCont(;.*)$", Session.resume_by_actions },
  { "^vCont%?$", "vCont;c;C;s;S;r" },
  { "^c$", function(session) return session:resume {} end },
  { "^s$", function(session) return session:step() end },
  { "^bc$", function(session) return session:resume { is_backward = true } end },
  { "^bs$", function(session) return session:step(true) end },
  { "^%?$", function(session)
    return session.has_no_process and "W00" or session:stop_reply { kind = "step", thread = session.thread }
  end },
  { "^H([gc])(.*)$", function(session, use, id)
    session[use == "g" and "thread" or "resumed"] = parse_thread(id)
    if use == "g" then
      session.selected_pid = tonumber(id:match "^p(%x+)" or "", 16)
    end
    return OK
  end },
  { "^T(.*)$", function(session, id) return session.view:has_thread(parse_thread(id)) and OK or REFUSED end },
  { "^qC$", function(session) return ("QCp%x.%x"):format(session.view:pid(), session:living(session.thread)) end },
  { "^qXfer:([%w-]+):read:[^:]*:(%x+),(%x+)$", Session.transfer },
  { "^vFile:(%a+):(.*)$", function(session, ...) return session.serve_file(...) end },
  { "^qRcmd,(%x*)$", Session.monitor },
  { "^qGetTLSAddr:([^,]*),(%x+),(%x+)$", Session.thread_local_address },
  { "^qSupported(.*)$", Session.agree_on_features },
  { "^QStartNoAckMode$", function(session)
    session.connection.acknowledges = false
    return OK
  end },
  { "^QCatchSyscalls:([01])(.*)$", Session.catch_calls },
  { "^!$", function(session)
    session.is_extended = true
    return OK
  end },
  { "^qAttached", function(session) return session.is_attached and "1" or "0" end },
  { "^qSymbol:", OK },
  { "^vRun;", inferiors.run },
  { "^vAttach;(%x+)$", inferiors.attach },
  { "^D;?(%x*)", inferiors.detach },
  { "^vKill;?(%x*)", inferiors.kill },
  { "^k$", function(session) inferiors.kill(session) end },
}

---@param packet string
---@return string? reply
function Session:answer(packet)
  self.connection:reassure()
  for _, known in ipairs(PACKETS) do
    if packet:find(known[1]) then
      local reply = known[2]
      return type(reply) == "string" and reply or reply(self, packet:match(known[1]))
    end
  end
  return UNKNOWN
end

---Returns when gdb leaves. If the replay does not match the recording, it tells gdb and raises the error.
---@param socket dejavm.core.Socket
---@param view dejavm.gdb.View
function server.serve(socket, view)
  local link = connection.new(socket)
  local session = setmetatable({
    connection = link, view = view, serve_file = files(view), registers = registers.describe(view.is_kernel or false),
    motion = motion.new(view.player, view, function() return link:is_interrupted() end),
  }, { __index = Session })
  for packet in link.receive, link do
    local is_answered, reply = pcall(session.answer, session, packet)
    if not is_answered then
      link:print(("dejavm: %s\n"):format(reply))
      error(reply, 0)
    elseif reply then
      link:send(reply)
    end
    if session.is_over then
      return
    end
  end
end

return server
