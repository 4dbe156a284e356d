-- The commands that a user gives with gdb's `monitor`. Each returns its answer, or else nil and a complaint.
local journal = require "dejavm.sim.journal"
local names = require "dejavm.util.names"
local recording = require "dejavm.recording"
local units = require "dejavm.util.units"

local monitor = {}

local HELP = [[
monitor where        the count of instructions, the virtual time, and whether this is a branch
monitor goto N       go to a count of instructions; also +N, -N, start and end
monitor branch SEED  branch from here with another seed; `set var` branches with a changed value
monitor return       drop the branch, and go to where it left the recording
monitor processes    list the processes of Linux, for `attach PID`
The file never changes.
]]

local REFRESH = [[
gdb has not seen the move. To refresh it, type:
  maintenance flush register-cache
  maintenance flush dcache
]]

-- Why `goto` stopped somewhere else than it was asked to, by the kind of event.
local NOTES = {
  begin = "The history begins here.\n", interrupt = "Interrupted.\n",
  program = "The command executes another program here; `continue` follows it.\n",
}

---@class dejavm.Stop
---@field sentence? string What to tell gdb's user, if the debugged process ends before its machine does.
---@field siginfo? string The siginfo_t of its signal, once that is known.

---@param finish dejavm.Stop
---@return string
function monitor.describe_end(finish)
  local message = recording.printable(finish.message or "")
  if finish.sentence then
    return finish.sentence
  elseif finish.signal then
    return ("The guest ends with %s: %s.\n"):format(names.signal.name[finish.signal] or "a signal", message)
  elseif finish.status then
    return ("The guest exits with status %d.\n"):format(finish.status)
  end
  return finish.reason == "deadlock" and ("Deadlock: %s\n"):format(message) or "The recording ends here.\n"
end

---@param text? string
---@return integer?
local function to_integer(text)
  return text and math.tointeger(tonumber(text)) or nil
end

---@type table<string, fun(motion: dejavm.gdb.Motion, argument?: string): string?, string?>
local commands = {}

function commands.help()
  return HELP
end

function commands.where(motion)
  local player = motion.player
  local intervals = player.history.intervals
  local origin, last = intervals[1], intervals[#intervals]
  local time = units.show_duration(player.handle:clock() + (origin.offset_ns or 0))
  local here = ("instruction %d, time %s%s"):format(player.position, time,
    origin.node and (" in the world, on node %s:%d"):format(origin.node, origin.life) or "")
  if player.branch then
    return ("%s, on a branch that leaves the recording at instruction %d\n"):format(here, player.branch.fork.position)
  end
  local length = last.instructions and (" of %d instructions"):format(last.instructions) or ""
  return ("%s, in the recording%s; %d of %d checkpoints verified\n"):format(here, length, player.verified, #intervals)
end

---gdb keeps showing the thread that it had selected, so the user must be told which thread a position belongs to.
---@param view dejavm.gdb.View
---@return string
local function name_running_thread(view)
  local threads, running = view:threads()
  if #threads < 2 or not view:is_visible() then
    return ""
  end
  return ("Thread %d.%d has the CPU here; `info threads` gives gdb's number for it.\n"):format(view:pid(), running)
end

commands["goto"] = function(motion, argument)
  local player, position = motion.player, to_integer(argument)
  if argument == "start" then
    position = player.beginning
  elseif argument == "end" then
    position = math.maxinteger
  elseif not position then
    return nil, "goto takes a count of instructions, +N, -N, start or end"
  elseif argument:find "^[-+]" then
    position = player.position + position
  end
  local event = motion:go_to(position) or {}
  local note = NOTES[event.kind] or ""
  if event.finish then
    note = monitor.describe_end(event.finish)
  elseif note == "" and player.position ~= position then
    note = "The command is not running there; this is its last step before.\n"
  end
  return note .. commands.where(motion) .. name_running_thread(motion.view) .. REFRESH
end

function commands.branch(motion, argument)
  local seed = to_integer(argument)
  if not seed then
    return nil, "branch takes a seed, which is an integer"
  end
  motion.postponed = nil
  motion.player:edit(function(handle) journal.enter(handle, { kind = "seed", seed = seed }) end)
  return commands.where(motion)
end

commands["return"] = function(motion)
  if not motion.player.branch then
    return "This is the recording already.\n"
  elseif motion.player.branch.has_other_process then
    return nil, "this process was made on the branch; under extended-remote, `run` and `attach` return to the recording"
  end
  motion.postponed = nil
  motion.player:leave_branch()
  return commands.where(motion) .. REFRESH
end

function commands.processes(motion)
  if not motion.view.list_processes then
    return nil, "processes are listed for recordings of Linux, and not with --gdb-kernel"
  end
  return motion.view:list_processes(motion.is_cancelled)
end

---@param motion dejavm.gdb.Motion
---@param line string
---@return string? answer
---@return string? complaint
function monitor.run(motion, line)
  local name, argument = line:match "^%s*(%S*)%s*(.-)%s*$"
  local command = commands[name == "" and "help" or name]
  if not command then
    return nil, ("there is no monitor command '%s'; `monitor help` lists them"):format(name)
  end
  return command(motion, argument)
end

return monitor
