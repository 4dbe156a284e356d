-- Chooses the process to debug, among the programs that start in a history of Linux.
local host = require "dejavm.util.host"
local journal = require "dejavm.sim.journal"
local recording = require "dejavm.recording"
local validate = require "dejavm.util.validate"

local choice = {}

local MOST_NAMES, COMPARED_BYTES = 20, 4096

---How a program was started: its arguments, its path and its auxiliary vector, as the kernel gave them.
---@alias dejavm.gdb.Launch { words: string[], path: string, vector: string }

---@class dejavm.gdb.Search
---@field name? string The program that the user has asked for.
---@field commands dejavm.NodeCommand[] The commands that a node was told to run, in order.
---@field command? dejavm.NodeCommand The one that started the accepted process.
---@field seen table<string, true> The names of the programs that have started so far.
local Search = {}
Search.__index = Search

---@param history dejavm.History
---@param name? string The name of a program. By default the search is for the machine's first command.
---@return dejavm.gdb.Search
function choice.search(history, name)
  local commands = {}
  if history.intervals[1].node then
    for _, entry in ipairs(journal.unpack(history:entries())) do
      local command = journal.command_of(entry)
      if command and command.mode == "run" and command.words[1] then
        commands[#commands + 1] = command
      end
    end
  end
  return setmetatable({ name = name, commands = commands, seen = {} }, Search)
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

---@param launch dejavm.gdb.Launch
---@return boolean
function Search:accepts(launch)
  local name, first_word, command = self.name, launch.words[1] or "", nil
  for _, other in ipairs(self.commands) do
    if not command and is_launch_of(launch, other.words) then
      command = other
    end
  end
  self.seen[host.name(first_word)], self.command = true, command
  if name then
    return name == launch.path or name == host.name(launch.path) or name == host.name(first_word)
  end
  return command == self.commands[1]
end

function Search:fail()
  local names = validate.sorted_keys(self.seen)
  if not names[1] then
    validate.fail "no command starts in this recording; --gdb-kernel shows the whole machine"
  end
  local problem = self.name and ("no process runs '%s' in this history"):format(self.name)
  validate.fail("%s; --process can name %s%s", problem or "the node's first command did not start",
    recording.printable(table.concat(names, ", ", 1, math.min(#names, MOST_NAMES))),
    names[MOST_NAMES + 1] and ", and more" or "")
end

return choice
