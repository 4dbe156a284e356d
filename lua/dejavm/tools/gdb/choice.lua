-- Chooses the process to debug, among those that start in a history of Linux, and lists the ones that it has passed.
local host = require "dejavm.util.host"
local journal = require "dejavm.sim.journal"
local recording = require "dejavm.recording"
local validate = require "dejavm.util.validate"

local choice = {}

local MOST_NAMES, MOST_PIDS, COMPARED_BYTES, SHOWN_BYTES = 20, 100, 4096, 80
local INIT_PID = 1
local NO_PIDS = "the kernel of this recording has no BTF, so its pids are not known"

---How a program was started: its arguments, its path and its auxiliary vector, as the kernel gave them.
---@alias dejavm.gdb.Launch { words: string[], path: string, vector: string }

---The first instruction of a process or of a program.
---@class dejavm.gdb.Start
---@field position integer
---@field task? dejavm.core.Task It is nil if the kernel has no BTF.
---@field launch? dejavm.gdb.Launch It is nil for the child of a fork.

---Which process is wanted. With neither a name nor a pid, it is the machine's first command.
---@class dejavm.gdb.Wanted
---@field name? string The name or the path of a program.
---@field pid? integer
---@field after? integer A position at which the process does not exist yet.

---What started a process.
---@class dejavm.gdb.Origin
---@field command? dejavm.NodeCommand The command of a node, if it is one.
---@field is_main? boolean It is the command of a single machine, which ends with it.

---@alias dejavm.gdb.Listed { pid: integer, parent: integer, position: integer, name: string, words?: string[] }

---@class dejavm.gdb.Search
---@field wanted dejavm.gdb.Wanted
---@field is_node boolean
---@field commands dejavm.NodeCommand[] The commands that a node was told to run, in order.
---@field origin dejavm.gdb.Origin That of the last process that was considered.
---@field first? dejavm.gdb.Start
---@field seen table<string, true> The names of the programs that have started so far.
---@field processes dejavm.gdb.Listed[] The processes that have started so far, in order.
---@field by_pid table<integer, dejavm.gdb.Listed>
local Search = {}
Search.__index = Search

---@param history dejavm.History
---@param wanted dejavm.gdb.Wanted
---@return dejavm.gdb.Search
function choice.search(history, wanted)
  local commands, is_node = {}, history.intervals[1].node ~= nil
  for _, entry in ipairs(is_node and journal.unpack(history:entries()) or {}) do
    local command = journal.command_of(entry)
    if command and command.mode == "run" and command.words[1] then
      commands[#commands + 1] = command
    end
  end
  return setmetatable({
    wanted = wanted, is_node = is_node, commands = commands, origin = {}, seen = {}, processes = {}, by_pid = {},
  }, Search)
end

---Whether a program was started by this command line. For a script, the kernel puts the interpreter's words in front.
---@param launch dejavm.gdb.Launch
---@param words string[]
---@return boolean
local function is_launch_of(launch, words)
  local extra = #launch.words - #words
  for i = 2, #words do
    if (launch.words[i + extra] or ""):sub(1, COMPARED_BYTES) ~= words[i]:sub(1, COMPARED_BYTES) then
      return false
    end
  end
  return extra >= 0 and host.name(launch.words[1 + extra]) == host.name(words[1])
end

---@param start dejavm.gdb.Start
function Search:note(start)
  local task, words = start.task, start.launch and start.launch.words
  self.first = self.first or start
  if words then
    self.seen[host.name(words[1] or "")] = true
  end
  if task then
    local listed = self.by_pid[task.pid]
    if not listed then
      listed = { pid = task.pid, parent = task.parent, position = start.position, name = task.name }
      self.by_pid[task.pid], self.processes[#self.processes + 1] = listed, listed
    end
    listed.name, listed.words = task.name, words or listed.words
  end
end

---@param start dejavm.gdb.Start
---@return dejavm.gdb.Origin
function Search:origin_of(start)
  local task, launch = start.task, start.launch
  for _, command in ipairs(self.commands) do
    if launch and (not task or task.parent == INIT_PID) and is_launch_of(launch, command.words) then
      return { command = command }
    end
  end
  local is_first = start == self.first or (task ~= nil and task.pid == self.first.task.pid)
  return { is_main = is_first and not self.is_node and not self.wanted.after }
end

---@param start dejavm.gdb.Start
---@return boolean
function Search:accepts(start)
  local name, pid, launch = self.wanted.name, self.wanted.pid, start.launch
  self:note(start)
  self.origin = self:origin_of(start)
  if pid and start.task and start.task.pid == pid then
    return true
  elseif not launch then
    return false
  elseif name then
    return name == launch.path or name == host.name(launch.path) or name == host.name(launch.words[1] or "")
  end
  return not pid and self.origin.command == self.commands[1]
end

---@param list string[]
---@param most integer
---@return string
local function some_of(list, most)
  local shown = recording.printable(table.concat(list, ", ", 1, math.min(#list, most)))
  return shown .. (list[most + 1] and ", and more" or "")
end

---Says why no process was accepted, and which ones there are.
---@return string
function Search:complaint()
  local name, pid, pids = self.wanted.name, self.wanted.pid, {}
  for i, listed in ipairs(self.processes) do
    pids[i] = ("%d (%s)"):format(listed.pid, listed.name)
  end
  if not self.first then
    return "no command starts in this recording; --gdb-kernel shows the whole machine"
  elseif pid and pids[1] then
    return ("no process has the pid %d in this history; there are %s"):format(pid, some_of(pids, MOST_PIDS))
  end
  local problem = name and ("no process runs '%s' in this history"):format(name)
  return ("%s; --process can name %s"):format(pid and NO_PIDS or problem or "the node's first command did not start",
    some_of(validate.sorted_keys(self.seen), MOST_NAMES))
end

---@return string? table One line for each process that was passed.
---@return string? complaint
function Search:listing()
  if not self.processes[1] then
    return nil, self:complaint()
  end
  local lines = { ("%7s %7s %14s  %s\n"):format("pid", "parent", "starts at", "last program") }
  for i, listed in ipairs(self.processes) do
    local program = listed.words and table.concat(listed.words, " ") or ("(a fork of %s)"):format(listed.name)
    lines[i + 1] = ("%7d %7d %14d  %s\n"):format(listed.pid, listed.parent, listed.position,
      recording.printable((program:sub(1, SHOWN_BYTES):gsub("%s+", " "))))
  end
  return table.concat(lines)
end

return choice
