-- Writes a world's frames as pcapng (draft-ietf-opsawg-pcapng). Each node is an interface, which holds what that node
-- sent.

local SECTION, INTERFACE, NAMES, PACKET = 0x0a0d0d0a, 1, 4, 6
local BYTE_ORDER, ETHERNET, NANOSECONDS = 0x1a2b3c4d, 1, "\9"
local COMMENT, INTERFACE_NAME, TIME_RESOLUTION, IPV4_NAME, LAST_OPTION = 1, 2, 9, 1, "\0\0\0\0"

---@param bytes string
---@return string
local function padded(bytes)
  return bytes .. ("\0"):rep(-#bytes % 4)
end

---@param code integer
---@param value string
---@return string
local function option(code, value)
  return padded(string.pack("<I2s2", code, value))
end

---@param block_type integer
---@param body string
---@return string
local function block(block_type, body)
  return string.pack("<I4I4", block_type, #body + 12) .. body .. string.pack("<I4", #body + 12)
end

---@param config dejavm.sim.Config
---@return string
local function header(config)
  local blocks, names = { block(SECTION, string.pack("<I4I2I2i8", BYTE_ORDER, 1, 0, -1)) }, {}
  for i, node in ipairs(config.nodes) do
    blocks[i + 1] = block(INTERFACE, string.pack("<I2I2I4", ETHERNET, 0, 0) .. option(INTERFACE_NAME, node.name)
      .. option(TIME_RESOLUTION, NANOSECONDS) .. LAST_OPTION)
    names[i] = option(IPV4_NAME, node.card:sub(3) .. node.name .. "\0")
  end
  return table.concat(blocks) .. block(NAMES, table.concat(names) .. LAST_OPTION)
end

---The log lists a broadcast once for each receiver. This merges those, so that the file has it only once.
---@param frame dejavm.sim.LogEntry
---@param frames dejavm.sim.Entries those after it
---@return dejavm.sim.LogEntry? next the first that is no copy of it
---@return string comment on what faults did to it
local function gather(frame, frames)
  local receivers, remarks = {}, {}
  local copy = frame ---@type dejavm.sim.LogEntry?
  while copy and not receivers[copy.to] and copy.time_ns == frame.time_ns and copy.node == frame.node
    and copy.bytes == frame.bytes do
    receivers[copy.to] = true
    remarks[#remarks + 1] = copy.fate
      and (copy.arrival_ns and "%s on the way to %s" or "lost to %s on the way to %s"):format(copy.fate, copy.to)
    copy = frames()
  end
  return copy, table.concat(remarks, "; ")
end

---@param config dejavm.sim.Config
---@param frames dejavm.sim.Entries
---@param write fun(bytes: string)
return function(config, frames, write)
  write(header(config))
  local frame = frames()
  while frame do
    local after, comment = gather(frame, frames)
    write(block(PACKET, padded(string.pack("<I4I4I4I4s4", config.index[frame.node] - 1, frame.time_ns >> 32,
      frame.time_ns & 0xffffffff, #frame.bytes, frame.bytes))
      .. (comment ~= "" and option(COMMENT, comment) .. LAST_OPTION or "")))
    frame = after
  end
end
