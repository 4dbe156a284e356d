-- Lets gdb read a view's files, through the "Host I/O Packets" of its manual. No file of the host is ever opened.
local connection = require "dejavm.tools.gdb.connection"
local hex = require "dejavm.util.hex"
local maps = require "dejavm.tools.gdb.maps"
local views = require "dejavm.tools.gdb.view"

local NO_SUCH_FILE, BAD_DESCRIPTOR, INVALID, TOO_MANY, READ_ONLY = "F-1,2", "F-1,9", "F-1,16", "F-1,18", "F-1,1e"
local REGULAR_FILE, MOST_FILES = 0x81ed, 4096

---@param bytes string
---@return string
local function with_data(bytes)
  return ("F%x;"):format(#bytes) .. connection.escape(bytes)
end

---@param view dejavm.gdb.View
---@param path string
---@return dejavm.gdb.File?
local function open(view, path)
  if not maps.is_path(path) then
    return view:open(path)
  end
  local mappings = view.mappings and tonumber(path:match "%d+") == view:pid() and view:mappings()
  return mappings and views.file(maps.text(mappings)) or nil
end

---@param view dejavm.gdb.View
---@return fun(operation: string, arguments: string): string
return function(view)
  local opened, operations = {}, {}

  function operations.open(path, flags)
    local file, descriptor = open(view, hex.decode(path)), #opened + 1
    if tonumber(flags or "", 16) ~= 0 then
      return READ_ONLY
    elseif not file or descriptor > MOST_FILES then
      return file and TOO_MANY or NO_SUCH_FILE
    end
    opened[descriptor] = file
    return ("F%x"):format(descriptor)
  end

  function operations.close(descriptor)
    local was_open = opened[tonumber(descriptor, 16) or 0]
    opened[tonumber(descriptor, 16) or 0] = nil
    return was_open and "F0" or BAD_DESCRIPTOR
  end

  function operations.pread(descriptor, size_digits, offset_digits)
    local file, size, offset = opened[tonumber(descriptor, 16)], tonumber(size_digits, 16), tonumber(offset_digits, 16)
    if not (file and size and offset and size >= 0 and offset >= 0) then
      return file and INVALID or BAD_DESCRIPTOR
    end
    return with_data(offset < file.size and file.read(offset, math.min(size, connection.PACKET_BYTES // 2 - 16)) or "")
  end

  function operations.fstat(descriptor)
    local file = opened[tonumber(descriptor, 16)]
    return file and with_data(string.pack(">c8I4I4c12i8i8i8c12", "", REGULAR_FILE, 1, "", file.size, 4096,
      file.size // 512, "")) or BAD_DESCRIPTOR
  end

  function operations.setfs() return "F0" end
  function operations.readlink() return NO_SUCH_FILE end
  function operations.pwrite() return READ_ONLY end
  function operations.unlink() return READ_ONLY end

  return function(operation, arguments)
    return operations[operation] and operations[operation](arguments:match "^([^,]*),?([^,]*),?(.*)$") or ""
  end
end
