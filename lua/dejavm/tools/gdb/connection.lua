-- Sends and receives the packets of gdb's remote protocol. See "Overview" in its manual's appendix "Remote Protocol".
local core = require "dejavm.core"
local hex = require "dejavm.util.hex"

local connection = {}

connection.PACKET_BYTES = 1 << 16

local INTERRUPT, REASSURING_SECONDS = "\3", 0.5

---@param bytes string
---@return string
function connection.escape(bytes)
  return (bytes:gsub("[#$}*]", function(byte) return "}" .. string.char(byte:byte() ~ 0x20) end))
end

---@param text string
---@return integer
local function checksum(text)
  local sum = 0
  for at = 1, #text, 4 do
    local a, b, c, d = text:byte(at, at + 3)
    sum = sum + a + (b or 0) + (c or 0) + (d or 0)
  end
  return sum & 0xff
end

---@class dejavm.gdb.Connection
---@field socket dejavm.core.Socket
---@field pending string Bytes that have been received and not yet used.
---@field acknowledges boolean
---@field last_sent string
---@field is_closed? boolean
---@field reassures_at? number The host time at which to send a sign of life. It is set while gdb would take a
---long silence for a broken connection.
local Connection = {}

---@param socket dejavm.core.Socket
---@return dejavm.gdb.Connection
function connection.new(socket)
  return setmetatable({ socket = socket, pending = "", acknowledges = true, last_sent = "" }, { __index = Connection })
end

---@param waits boolean
function Connection:fill(waits)
  local bytes = self.socket:receive(waits)
  self.pending = self.pending .. (bytes or "")
  self.is_closed = not bytes or #self.pending > 4 * connection.PACKET_BYTES
end

---@param payload string
function Connection:send(payload)
  self.last_sent = "$" .. payload .. ("#%02x"):format(checksum(payload))
  self.socket:send(self.last_sent)
end

---Shows text on gdb's console. This is allowed only while gdb waits for a stop or for a monitor command.
---@param text string
function Connection:print(text)
  self:send("O" .. hex.encode(text))
end

---@return string? payload It is nil once gdb has gone.
function Connection:receive()
  while not self.is_closed do
    local between, rest = self.pending:match "^([^$]*)(.*)$"
    local payload, sum, after = rest:match "^%$([^#]*)#(..)(.*)$"
    self.pending = after or rest
    if self.acknowledges and between:find("-", 1, true) then
      self.socket:send(self.last_sent)
    end
    if not payload then
      self:fill(true)
    elseif not self.acknowledges then
      return payload
    elseif tonumber(sum, 16) == checksum(payload) then
      self.socket:send "+"
      return payload
    else
      self.socket:send "-"
    end
  end
end

---Keeps gdb waiting for the answer to its last packet, for as long as `is_interrupted` is called.
function Connection:reassure()
  self.reassures_at = core.host_time() + REASSURING_SECONDS
end

---Whether the user has typed Ctrl-C, or gdb has gone, since the last packet.
---@return boolean
function Connection:is_interrupted()
  if self.reassures_at and core.host_time() > self.reassures_at then
    self:reassure()
    self.socket:send "+" -- gdb skips whatever comes before a packet, and starts its timer again.
  end
  if not self.is_closed then
    self:fill(false)
  end
  return self.is_closed or self.pending:find(INTERRUPT, 1, true) ~= nil
end

return connection
