-- The view of one process of Linux in user mode, by default the command. vmm/probes/followed_process.c follows it.
--
-- To read a page that is not present, a copy of the machine takes a page fault there, and the guest's own kernel
-- fetches it. That works for every kind of mapping, and leaves the real machine unchanged.
local choice = require "dejavm.tools.gdb.choice"
local core = require "dejavm.core"
local disk = require "dejavm.tools.gdb.disk"
local elf = require "dejavm.tools.gdb.elf"
local endings = require "dejavm.tools.gdb.endings"
local journal = require "dejavm.sim.journal"
local mappings = require "dejavm.probes.mappings"
local objects = require "dejavm.probes.objects"
local players = require "dejavm.tools.gdb.player"
local process = require "dejavm.probes.process"
local siginfo = require "dejavm.tools.gdb.siginfo"
local validate = require "dejavm.util.validate"
local view = require "dejavm.tools.gdb.view"

local LOWEST_ADDRESS, USER_END, FAULT_INSTRUCTIONS, MOST_INTERPRETERS = 4096, 1 << 47, 50000000, 5
local MOST_WORDS, NO_PID = 1 << 16, -1

---@class dejavm.gdb.CommandView: dejavm.gdb.View
---@field programs table<integer, { vector: string, path: string }> The key is the position at which each begins.
---@field fetched { version?: integer, [integer]: string|false } A cache of pages, for one state of the player.
---@field origin dejavm.gdb.Origin
---@field first_origin dejavm.gdb.Origin That of the process which the server showed first.
---@field copy? dejavm.core.Machine The machine that takes page faults.
local Command = view.class()

---@return integer? thread The thread that is running in user mode, if any is.
function Command:running()
  local _, running = self.player.watcher:threads()
  return running
end

function Command:pid()
  return self.player.watcher:process().pid or view.base.pid(self)
end

---@return dejavm.probes.Process? process It is nil if the process has ended, or the kernel has no BTF.
function Command:process()
  local pid = self.player.watcher:process().pid
  for _, other in ipairs(pid and process.list(self.player.handle) or {}) do
    if other.pid == pid then
      return other
    end
  end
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
  local command = self.origin.command
  local directory = command and command.directory or self.player.handle:job():match "^[^\0]*\0([^\0]*)" or ""
  return path:find "^/" and path or directory:gsub("/$", "") .. "/" .. path:gsub("^%./", "")
end

---This is needed only without BTF, when the kernel cannot be asked for the executable.
---@param path string
---@return string path The ELF file that runs it: the file itself, or the interpreter that its "#!" line names.
function Command:interpreter_of(path)
  for _ = 1, MOST_INTERPRETERS do
    local file = disk.open(self.player.handle, self:absolute(path))
    path = file and file.read(0, 256):match "^#![ \t]*(%S+)" or path
  end
  return self:absolute(path)
end

---At a program's first instruction the stack holds the arguments, the environment and the auxiliary vector. They stay
---there, but each variable that is removed from the environment leaves one more zero at its end.
---@param at? integer Where the stack pointer was then, by default where it is now.
---@return dejavm.gdb.Launch
function Command:read_launch(at)
  local words, entries = {}, {}
  at = at or string.unpack("<i8", self.player.handle:registers().rsp)
  for i = 1, math.min(self:read_word(at) or 0, MOST_WORDS) do
    words[i] = elf.read_path(self, self:read_word(at + 8 * i) or 0)
  end
  at = at + 8 * ((self:read_word(at) or 0) + 2)
  repeat
    at = at + 8
  until (self:read_word(at - 8) or 0) == 0
  while self:read_word(at) == 0 do
    at = at + 8
  end
  repeat
    entries[#entries + 1], at = self:read(at, 16), at + 16
  until (self:read_word(at - 16) or 0) == 0
  local vector = table.concat(entries)
  return { words = words, vector = vector, path = elf.read_path(self, elf.value_of(vector, elf.AT_EXECFN) or 0) }
end

---@return { stack?: integer, heap?: integer, path?: string } landmarks They are empty without BTF.
function Command:landmarks()
  local own = self:process()
  return own and own:mappings() and own.landmarks or {}
end

---Describes the program that is running. The first call for each program must be made at its first instruction.
---@return { vector: string, path: string }
function Command:program()
  local beginning = self.player.beginning
  if not self.programs[beginning] then
    local landmarks = self:landmarks()
    local launch = self:read_launch(landmarks.stack)
    self.programs[beginning] = { vector = launch.vector, path = landmarks.path or self:interpreter_of(launch.path) }
  end
  return self.programs[beginning]
end

function Command:executable()
  return self:program().path
end

function Command:auxiliary_vector()
  return self:program().vector
end

---gdb could read this list by itself, but would look for a relative path on the host. For such a path, and for a file
---that the guest has made, gdb is given the path of the file that is mapped.
function Command:libraries()
  local own, loaded, list = self:process(), elf.loaded_objects(self)
  for _, object in ipairs(loaded) do
    local is_given = object.path:find "^/" and disk.open(self.player.handle, object.path)
    if object.path:find "/" and not is_given then
      object.path = (own and own:mapping_at(object.dynamic) or {}).path or self:absolute(object.path)
    end
  end
  return loaded, list
end

---Without BTF only the vDSO is known, whose extent gdb needs.
function Command:mappings()
  local own, vdso = self:process(), elf.value_of(self:auxiliary_vector(), elf.AT_SYSINFO_EHDR)
  if not own then
    local size = vdso and elf.file_size(self, vdso)
    local finish = size and vdso + size - size % -view.PAGE_BYTES
    return finish and { { start = vdso, finish = finish, rights = "r-xp", path = "[vdso]" } }
  end
  local list = mappings.of_process(own)
  mappings.label(list, vdso, "[vdso]")
  return list
end

---A file that the guest has made or changed is in its page cache. In a machine without answers the mapping does not
---tell which files those are, so there the disk is tried first.
function Command:open(path)
  local handle, own = self.player.handle, self:process()
  local given = disk.open(handle, self:absolute(path))
  for _, mapping in ipairs(own and own:mappings() or {}) do
    if mapping.path == path and not mapping.is_of_host and (handle:answers() or not given) then
      return objects.open_file(handle, mapping)
    end
  end
  return given
end

Command.ending = endings.of_process

function Command:signal_info(finish, is_cancelled)
  if not finish.siginfo then
    local player, position = self.player, self.player.position
    player:advance(math.maxinteger, { is_cancelled = is_cancelled })
    local signal, info = endings.find_fatal_signal(player, is_cancelled)
    finish.siginfo = signal == finish.signal and info or siginfo.pack(finish.signal)
    player:seek(position)
  end
  return finish.siginfo
end

---Runs from one start of a process or a program to the next, until the search accepts one.
---@param search dejavm.gdb.Search
---@param is_cancelled? fun(): boolean
---@return boolean is_found
function Command:find(search, is_cancelled)
  local player = self.player
  repeat
    player.watcher:restore()
    if not player:advance(math.maxinteger, { stops = true, is_cancelled = is_cancelled }).sighting then
      return false
    end
    local followed = player.watcher:process()
  until search:accepts {
    position = player.position, task = followed.pid and player.handle:running_task(),
    launch = not followed.is_fork and self:read_launch() or nil,
  }
  return true
end

---Goes to the first instruction of a process, and shows that process from now on.
---@param wanted dejavm.gdb.Wanted
---@param is_cancelled? fun(): boolean
---@return string? complaint If there is one, no process is shown.
function Command:follow(wanted, is_cancelled)
  local player, search = self.player, choice.search(self.player.history, wanted)
  player:rewind(wanted.after)
  if not self:find(search, is_cancelled) then
    return search:complaint()
  end
  player:begin_here()
  self.origin, self.programs[player.beginning] = search.origin, nil
  self:program()
end

function Command:restart()
  view.base.restart(self)
  self.origin = self.first_origin
end

---@param player dejavm.gdb.Player
---@return dejavm.gdb.CommandView view It shows no process yet.
local function new(player)
  return setmetatable({ player = player, programs = {}, fetched = {}, origin = {} }, { __index = Command })
end

local command = {}

---Replays a whole history in silence, and lists its processes.
---@param history dejavm.History
---@param is_cancelled? fun(): boolean
---@return string? table
---@return string? complaint
function command.list_processes(history, is_cancelled)
  local player, search = players.new(history, "soft", true), choice.search(history, { pid = NO_PID })
  player.shown = math.maxinteger
  new(player):find(search, is_cancelled)
  local is_whole = player.finish ~= nil
  player:close()
  if not is_whole then
    return nil, "Interrupted."
  end
  return search:listing()
end

function Command:list_processes(is_cancelled)
  return command.list_processes(self.player.history, is_cancelled)
end

---@param player dejavm.gdb.Player
---@param name? string The pid of the process that is wanted, or the name of its program.
---@return dejavm.gdb.View
function command.new(player, name)
  local self, pid = new(player), name and name:find "^%d+$" and math.tointeger(tonumber(name)) or nil
  local complaint = self:follow { name = name, pid = pid }
  if complaint then
    validate.fail("%s", complaint)
  end
  self.first_origin = self.origin
  return self
end

return command
