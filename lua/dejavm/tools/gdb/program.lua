-- The view of a program guest.
local elf = require "dejavm.tools.gdb.elf"
local view = require "dejavm.tools.gdb.view"

---@class dejavm.gdb.ProgramView: dejavm.gdb.View
---@field program dejavm.core.Executable
local Program = view.class()

function Program:threads()
  local all, current = self.player.handle:threads()
  local living = {}
  for _, thread in ipairs(all) do
    if thread.status ~= "ended" then
      living[#living + 1] = thread
    end
  end
  return living, (all[current].status == "ended" and living[1] or all[current]).number
end

function Program:executable()
  return "/" .. self.program.arguments:match "^[^\0]*":match "[^/]*$"
end

function Program:open(path)
  return path == self:executable() and view.file(self.program.bytes) or nil
end

function Program:auxiliary_vector()
  local program = self.program
  return string.pack("<" .. ("i8"):rep(10), elf.AT_PHDR, program.headers, elf.AT_PHENT, elf.SEGMENT_HEADER_BYTES,
    elf.AT_PHNUM, program.header_count, elf.AT_ENTRY, program.entry, 0, 0)
end

---@param player dejavm.gdb.Player
---@return dejavm.gdb.View
return function(player)
  return setmetatable({ player = player, program = player.handle:executable() }, { __index = Program })
end
