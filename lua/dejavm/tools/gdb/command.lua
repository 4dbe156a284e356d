-- The view of a command inside Linux: one process, in user mode. vmm/probes/followed_process.c follows its threads.
--
-- To read a page that is not present, a copy of the machine takes a page fault there, and the guest's own kernel
-- fetches it. That works for every kind of mapping, and leaves the real machine unchanged.
local choice = require "dejavm.tools.gdb.choice"
local core = require "dejavm.core"
local disk = require "dejavm.tools.gdb.disk"
local elf = require "dejavm.tools.gdb.elf"
local journal = require "dejavm.sim.journal"
local names = require "dejavm.util.names"
local validate = require "dejavm.util.validate"
local view = require "dejavm.tools.gdb.view"

local LOWEST_ADDRESS, USER_END, FAULT_INSTRUCTIONS, MOST_INTERPRETERS = 4096, 1 << 47, 50000000, 5
local MOST_WORDS, END_EVENT, SIGNALLED = 1 << 16, 3, 128 -- EVENT_END of guest/init/protocol.h
local VDSO_LINE = "%x-%x r-xp 00000000 00:00 0 [vdso]\n"

---@class dejavm.gdb.CommandView: dejavm.gdb.View
---@field programs table<integer, { vector: string, path: string }> The key is the position at which each begins.
---@field fetched { version?: integer, [integer]: string|false } A cache of pages, for one state of the player.
---@field command? dejavm.NodeCommand The node's command that started the process, if any did.
---@field copy? dejavm.core.Machine The machine that takes page faults.
local Command = view.class()

---@return integer? thread The thread that is running in user mode, if any is.
function Command:running()
  local _, running = self.player.watcher:threads()
  return running
end

function Command:is_visible()
  return self:running() ~= nil
end

function Command:threads()
  local list, running = self.player.watcher:threads()
  local threads = {}
  for i, number in ipairs(list) do
    threads[i] = { number = number, status = number == running and "running" or "in the kernel" }
  end
  return threads, running or list[1]
end

function Command:registers(thread)
  return thread == self:running() and self.player.handle:registers() or self.player.watcher:registers(thread)
end

---@param handle dejavm.core.Machine
---@param watcher dejavm.core.Watcher
---@param query dejavm.core.WatchQuery
---@return boolean is_present
local function page_in(handle, watcher, query)
  query.stops, query.awaits = true, true
  local _, _, instructions = handle:clock()
  local limits = { instruction_limit = instructions + FAULT_INSTRUCTIONS }
  local _, sighting = watcher:call(handle, query, handle.run, handle, limits)
  return sighting ~= nil and sighting.kind == "arrival"
end

---@param address integer
---@return string|false
function Command:fetch(address)
  local player, watcher = self.player, core.watcher(true)
  local snapshot = player.handle:snapshot()
  self.copy = self.copy or snapshot:branch { engine = player.handle:identity().engine }
  self.copy:restore(snapshot)
  snapshot:close()
  watcher:restore(player.watcher:save())
  local is_present = page_in(self.copy, watcher, { thread = -1, needs = address })
  local is_read, page = pcall(self.copy.read, self.copy, address, view.PAGE_BYTES)
  return is_present and is_read and page
end

function Command:page(address)
  if address < LOWEST_ADDRESS or address >= USER_END then
    return nil
  end
  if self.fetched.version ~= self.player.version then
    self.fetched = { version = self.player.version }
  end
  if self.fetched[address] == nil then
    self.fetched[address] = view.base.page(self, address) or self:fetch(address)
  end
  return self.fetched[address] or nil
end

---The kernel must first give the process its own copy of each page, or the write could reach a shared page of zeros.
function Command:write(address, bytes)
  local player, thread = self.player, self:running()
  player:edit(function(handle)
    handle:set_echo(false)
    for page = address & -view.PAGE_BYTES, address + #bytes - 1, view.PAGE_BYTES do
      if not page_in(handle, player.watcher, { thread = thread, needs = page, needs_to_write = true }) then
        validate.fail("the process cannot write at 0x%x", page)
      end
    end
    journal.enter(handle, { kind = "write", address = address, bytes = bytes })
  end)
end

function Command:set_register(thread, name, bytes)
  if thread ~= self:running() then
    validate.fail("thread %d is in the kernel; its registers can be changed once it runs", thread)
  end
  view.base.set_register(self, 1, name, bytes)
end

---@param path string
---@return string
function Command:absolute(path)
  local directory = self.command and self.command.directory or self.player.handle:job():match "^[^\0]*\0([^\0]*)" or ""
  return path:find "^/" and path or directory:gsub("/$", "") .. "/" .. path:gsub("^%./", "")
end

---@param path string
---@return string path The ELF file that runs it: the file itself, or the interpreter that its "#!" line names.
function Command:interpreter_of(path)
  for _ = 1, MOST_INTERPRETERS do
    local file = disk.open(self.player.handle, self:absolute(path))
    path = file and file.read(0, 256):match "^#![ \t]*(%S+)" or path
  end
  return self:absolute(path)
end

---At a program's first instruction the stack holds the arguments, the environment and the auxiliary vector.
---@return dejavm.gdb.Launch
function Command:read_launch()
  local at, words, entries = string.unpack("<i8", self.player.handle:registers().rsp), {}, {}
  for i = 1, math.min(self:read_word(at) or 0, MOST_WORDS) do
    words[i] = elf.read_path(self, self:read_word(at + 8 * i) or 0)
  end
  at = at + 8 * ((self:read_word(at) or 0) + 2)
  repeat
    at = at + 8
  until (self:read_word(at - 8) or 0) == 0
  repeat
    entries[#entries + 1], at = self:read(at, 16), at + 16
  until (self:read_word(at - 16) or 0) == 0
  local vector = table.concat(entries)
  return { words = words, vector = vector, path = elf.read_path(self, elf.value_of(vector, elf.AT_EXECFN) or 0) }
end

---Describes the program that is running. The first call for each program must be made at its first instruction.
---@return { vector: string, path: string }
function Command:program()
  local beginning = self.player.beginning
  if not self.programs[beginning] then
    local launch = self:read_launch()
    self.programs[beginning] = { vector = launch.vector, path = self:interpreter_of(launch.path) }
  end
  return self.programs[beginning]
end

function Command:executable()
  return self:program().path
end

function Command:auxiliary_vector()
  return self:program().vector
end

---gdb could read this list by itself, but would look for a relative path on the host.
function Command:libraries()
  local objects, list = elf.loaded_objects(self)
  for _, object in ipairs(objects) do
    object.path = object.path:find "/" and self:absolute(object.path) or object.path
  end
  return objects, list
end

---gdb looks in a thread's `maps` only for the extent of the vDSO.
function Command:open(path)
  if not path:find "^/proc/%d+/task/%d+/maps$" then
    return disk.open(self.player.handle, self:absolute(path))
  end
  local start = elf.value_of(self:auxiliary_vector(), elf.AT_SYSINFO_EHDR)
  local size = start and elf.file_size(self, start)
  return size and view.file(VDSO_LINE:format(start, start + size - size % -view.PAGE_BYTES))
end

---A node outlives its commands, so the ending comes from the event in which its init reported the command's status.
---This must be called at the end of the history.
function Command:ending(finish)
  local snapshot = self.player.handle:snapshot()
  local copy = snapshot:branch { engine = "interp" }
  local events = self.command and copy:take_events() or {}
  copy:close()
  snapshot:close()
  for at = 1, #events, 4 do
    if events[at + 1] == END_EVENT and events[at + 2] == self.command.id then
      local status = events[at + 3]:byte() or 0
      local signal = names.signal.name[status - SIGNALLED]
      return {
        reason = "exit", time_ns = events[at], status = status, signal = signal and status - SIGNALLED,
        sentence = ("The command ends with %s.\n"):format(signal or ("status " .. status)),
      }
    end
  end
  if self.player.history.intervals[1].node and not finish.signal then
    return { reason = "time", time_ns = finish.time_ns, sentence = "This is the last step of the process.\n" }
  end
  return finish
end

---@param player dejavm.gdb.Player
---@param process? string The name of the program whose process is wanted.
---@return dejavm.gdb.View
return function(player, process)
  local self = setmetatable({ player = player, programs = {}, fetched = {} }, { __index = Command })
  local search, nobody = choice.search(player.history, process), player.watcher:save()
  repeat
    player.watcher:restore(nobody)
    if not player:advance(math.maxinteger, { stops = true }).sighting then
      search:fail()
    end
  until search:accepts(self:read_launch())
  player:begin_here()
  self.command = search.command
  self:program()
  return self
end
