-- A view is what gdb is shown of a machine: threads, registers, memory and files. This base class has what is common to
-- the views of a program guest (program.lua), of a command inside Linux (command.lua) and of the kernel (kernel.lua).
local journal = require "dejavm.sim.journal"

local view = {}

view.PAGE_BYTES = 4096

---@alias dejavm.gdb.File { size: integer, read: fun(offset: integer, size: integer): string }
---@alias dejavm.gdb.Thread { number: integer, name?: string, status?: string }

---@class dejavm.gdb.View
---@field player dejavm.gdb.Player
---@field is_kernel? boolean
---@field executable fun(self): string Gives the path of the executable, which `open` accepts.
---@field auxiliary_vector? fun(self): string
---@field libraries? fun(self): dejavm.gdb.Object[], integer Gives the same as elf.loaded_objects.
---@field threads fun(self): dejavm.gdb.Thread[], integer Gives the threads, and the number of the running one.
---@field open fun(self, path: string): dejavm.gdb.File?
---@field mappings? fun(self): dejavm.probes.Mapping[]?
---@field signal_info? fun(self, finish: dejavm.Stop, is_cancelled?: fun(): boolean): string Gives the siginfo_t of the
---signal that ends the history.
---@field follow? fun(self, wanted: dejavm.gdb.Wanted, is_cancelled?: fun(): boolean): string? Shows another process.
---@field list_processes? fun(self, is_cancelled?: fun(): boolean): string?, string?
local View = {}

---@return table class A subclass of View.
function view.class()
  return setmetatable({}, { __index = View })
end

---@param bytes string
---@return dejavm.gdb.File
function view.file(bytes)
  return { size = #bytes, read = function(offset, size) return bytes:sub(offset + 1, offset + size) end }
end

---Whether gdb may be shown the present state. The view of a command hides the kernel and other processes.
---@return boolean
function View.is_visible()
  return true
end

---The number by which gdb knows the process.
---@return integer
function View.pid(_)
  return 1
end

---Goes back to what the server showed first.
function View:restart()
  self.player:go_home()
end

---Given how the machine ends, says how the thing that gdb debugs ends.
---@param finish dejavm.Stop
---@return dejavm.Stop
function View.ending(_, finish)
  return finish
end

---@param number? integer
---@return boolean
function View:has_thread(number)
  for _, thread in ipairs((self:threads())) do
    if thread.number == number then
      return true
    end
  end
  return false
end

---@param thread integer
---@return table<string, string>
function View:registers(thread)
  return self.player.handle:registers(thread)
end

---@param thread integer
---@return integer
function View:instruction_pointer(thread)
  return (string.unpack("<i8", self:registers(thread).rip))
end

---@param address integer The start of the page.
---@return string?
function View:page(address)
  local is_mapped, bytes = pcall(self.player.handle.read, self.player.handle, address, view.PAGE_BYTES)
  return is_mapped and bytes or nil
end

---@param address integer
---@param size integer
---@return string bytes They end at the first page that cannot be read.
function View:read(address, size)
  local parts, done = {}, 0
  while done < size do
    local offset = (address + done) % view.PAGE_BYTES
    local page = self:page(address + done - offset)
    if not page then
      break
    end
    parts[#parts + 1] = page:sub(offset + 1, offset + size - done)
    done = done + #parts[#parts]
  end
  return table.concat(parts)
end

---@param address integer
---@return integer? word
function View:read_word(address)
  local bytes = self:read(address, 8)
  return #bytes == 8 and string.unpack("<i8", bytes) or nil
end

---@param address integer
---@param bytes string
function View:write(address, bytes)
  self.player:edit(function(handle) journal.enter(handle, { kind = "write", address = address, bytes = bytes }) end)
end

---Only a change to a general register can be a journal entry, so the others are set directly.
---@param thread integer
---@param name string
---@param bytes string
function View:set_register(thread, name, bytes)
  self.player:edit(function(handle)
    if name:find "^r" and name ~= "rflags" then
      journal.enter(handle, { kind = "register", thread = thread, name = name, value = string.unpack("<i8", bytes) })
    else
      handle:set_register(thread, name, bytes)
    end
  end)
end

view.base = View

return view
