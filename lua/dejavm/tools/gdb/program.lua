-- The view of a program guest.
local elf = require "dejavm.tools.gdb.elf"
local mappings = require "dejavm.probes.mappings"
local siginfo = require "dejavm.tools.gdb.siginfo"
local view = require "dejavm.tools.gdb.view"

local program = {}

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
  local own = self.program
  return string.pack("<" .. ("i8"):rep(10), elf.AT_PHDR, own.headers, elf.AT_PHENT, elf.SEGMENT_HEADER_BYTES,
    elf.AT_PHNUM, own.header_count, elf.AT_ENTRY, own.entry, 0, 0)
end

function Program:mappings()
  return mappings.of_program(self.player.handle, self:executable())
end

function Program:signal_info(finish)
  local player, position = self.player, self.player.position
  local before = self:registers(finish.thread)
  player:advance(math.maxinteger, {})
  local after = self:registers(finish.thread)
  local _, _, pid = player.handle:threads()
  player:seek(position)
  return siginfo.of_program(finish, before, after, pid --[[@as integer]])
end

---@param player dejavm.gdb.Player
---@return dejavm.gdb.View
function program.new(player)
  return setmetatable({ player = player, program = player.handle:executable() }, { __index = Program })
end

return program
