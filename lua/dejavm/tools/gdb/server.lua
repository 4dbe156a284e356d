-- Answers gdb's packets, which its manual describes under "Packets", "Stop Reply Packets" and "General Query Packets".
-- The guest is process 1, and its threads keep their own numbers.
local connection = require "dejavm.tools.gdb.connection"
local elf = require "dejavm.tools.gdb.elf"
local files = require "dejavm.tools.gdb.files"
local hex = require "dejavm.util.hex"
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
  self.thread = self:living(event.thread)
  return ("T%02x%sthread:p1.%x;"):format(signal, self:stop_reason(event), self.thread)
end

---@param request dejavm.gdb.Request
---@return string
function Session:resume(request)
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
  elseif bytes == registers.get(register, fields) then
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

---@param verb "Z"|"z"
---@param kind string
---@param address string
---@param size string
---@return string
function Session:set_point(verb, kind, address, size)
  self.motion.points[("%s,%x,%x"):format(kind, number(address), number(size))] = verb == "Z" and {
    address = number(address), size = number(size), writes = kind == "2" or kind == "4", reads = kind >= "3",
  } or nil
  return OK
end

---@param object string
---@param offset string
---@param size string
---@return string
function Session:transfer(object, offset, size)
  local whole = objects[object] and objects[object](self.view)
  if not whole then
    return UNKNOWN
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
  self.connection.reassures_at, self.overstep = 0, nil
  local answer, complaint = monitor.run(self.motion, hex.decode(digits))
  self.connection.reassures_at = nil
  self.connection:print(answer or complaint .. "\n")
  return answer and OK or REFUSED
end

---@param reply? string
---@return fun(session: dejavm.gdb.Session): string?
local function ending(reply)
  return function(session)
    session.is_over = true
    return reply
  end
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
  { "^%?$", function(session) return session:stop_reply { kind = "step", thread = session.thread } end },
  { "^H([gc])(.*)$", function(session, use, id)
    session[use == "g" and "thread" or "resumed"] = parse_thread(id)
    return OK
  end },
  { "^T(.*)$", function(session, id) return session.view:has_thread(parse_thread(id)) and OK or REFUSED end },
  { "^qC$", function(session) return ("QCp1.%x"):format(session:living(session.thread)) end },
  { "^qXfer:([%w-]+):read:[^:]*:(%x+),(%x+)$", Session.transfer },
  { "^vFile:(%a+):(.*)$", function(session, ...) return session.serve_file(...) end },
  { "^qRcmd,(%x*)$", Session.monitor },
  { "^qGetTLSAddr:([^,]*),(%x+),(%x+)$", Session.thread_local_address },
  { "^qSupported", function(session)
    return FEATURES .. (session.view.auxiliary_vector and ";qXfer:auxv:read+" or "")
      .. (session.view.libraries and ";qXfer:libraries-svr4:read+" or "")
  end },
  { "^QStartNoAckMode$", function(session)
    session.connection.acknowledges = false
    return OK
  end },
  { "^qAttached", "0" },
  { "^qSymbol:", OK },
  { "^D", ending(OK) },
  { "^vKill", ending(OK) },
  { "^k$", ending() },
}

---@param packet string
---@return string? reply
function Session:answer(packet)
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
