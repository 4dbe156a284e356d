-- What is to be debugged: which process of a history.
local host = require "dejavm.util.host"
local journal = require "dejavm.sim.journal"
local recording = require "dejavm.recording"
local validate = require "dejavm.util.validate"

local choice = {}

local MOST_NAMES, COMPARED_BYTES = 20, 4096

---@alias dejavm.gdb.Launch { words: string[], path: string, vector: string } of a program, as the kernel gave them

---@class dejavm.gdb.Search
---@field name? string
---@field commands dejavm.NodeCommand[] in order
---@field command? dejavm.NodeCommand whose process was accepted
---@field seen table<string, true> names of programs
local Search = {}
Search.__index = Search

---@param history dejavm.History
---@param name? string of a program; without it, a node's first command or a machine's only one is sought
---@return dejavm.gdb.Search
function choice.search(history, name)
  local commands = {}
  for _, entry in ipairs(history.intervals[1].node and journal.unpack(history:entries()) or {}) do
    local command = journal.command_of(entry)
    commands[#commands + 1] = command and command.mode == "run" and command.words[1] and command or nil
  end
  return setmetatable({ name = name, commands = commands, seen = {} }, Search)
end

---A script's interpreter has words of its own in front.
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
    command = command or is_launch_of(launch, other.words) and other or nil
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
