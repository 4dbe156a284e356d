-- Finds out how a process of Linux ends, which may be long before its machine does.
local kernel_symbols = require "dejavm.probes.kernel_symbols"
local names = require "dejavm.util.names"
local places = require "dejavm.image.places"
local siginfo = require "dejavm.tools.gdb.siginfo"
local stops = require "dejavm.sim.stops"

local endings = {}

local END_EVENT, SIGNALLED = 3, 128 -- EVENT_END of guest/init/protocol.h
local SIGNAL_BITS, KERNEL_SIGINFO_BYTES = 0x7f, 48

---Runs on from the last step of the process until the kernel carries out a fatal signal, and leaves the machine there.
---For a signal that dumps core, the kernel first calls a function whose argument is the siginfo_t. For any signal it
---then calls do_exit, whose argument is the status.
---@param player dejavm.gdb.Player It must be at the end of the history.
---@param is_cancelled? fun(): boolean
---@return integer? signal
---@return string? siginfo
function endings.find_fatal_signal(player, is_cancelled)
  local symbols, process = places.kernel_symbols(player.handle), player.watcher:process()
  local dump = kernel_symbols.find(symbols, "do_coredump") or kernel_symbols.find(symbols, "vfs_coredump")
  local exit = kernel_symbols.find(symbols, "do_exit")
  if not exit then
    return nil
  end
  local points = { { address = exit }, dump and { address = dump } }
  player:seek(math.max(process.left_at, player.beginning))
  while true do
    player:advance(player.position + 1, {})
    local sighting = player:advance(math.maxinteger,
      { stops = true, points = points, sees_kernel = true, is_cancelled = is_cancelled }).sighting
    if not sighting then
      return nil
    end
    local argument = string.unpack("<i8", player.handle:registers().rdi)
    local is_own = not process.pid or (player.handle:running_task() or {}).pid == process.pid
    if is_own and sighting.address == dump then
      local info = player.handle:read(argument, KERNEL_SIGINFO_BYTES)
      return string.unpack("<i4", info), siginfo.padded(info)
    elseif is_own and argument & SIGNAL_BITS ~= 0 then
      return argument & SIGNAL_BITS, siginfo.pack(argument & SIGNAL_BITS)
    end
  end
end

---A node's init reports the status of each of its commands in an event.
---@param handle dejavm.core.Machine
---@param command dejavm.NodeCommand
---@return integer? signal
local function reported_signal(handle, command)
  local snapshot = handle:snapshot()
  local copy = snapshot:branch { engine = "interp" }
  local events = copy:take_events() or {}
  copy:close()
  snapshot:close()
  for at = 1, #events, 4 do
    if events[at + 1] == END_EVENT and events[at + 2] == command.id then
      local signal = (events[at + 3]:byte() or 0) - SIGNALLED
      return names.signal.name[signal] and signal or nil
    end
  end
end

---@param view dejavm.gdb.CommandView The machine must be at the end of the history. It may be left anywhere after the
---last step of the process.
---@param finish dejavm.Stop How the machine ends.
---@return dejavm.Stop
function endings.of_process(view, finish)
  local player, origin = view.player, view.origin
  local is_node, status = player.history.intervals[1].node ~= nil, player.watcher:process().status
  local is_end_of_main = finish.status and stops.what_survives(finish) == "all but its command"
  local subject = origin.command and "command" or "process"
  if origin.is_main and is_end_of_main then
    return finish
  elseif status then
    return { reason = "exit", time_ns = finish.time_ns, status = status,
      sentence = ("The %s exits with status %d.\n"):format(subject, status) }
  end
  local signal, info = origin.command and reported_signal(player.handle, origin.command), nil
  if not (signal or view:is_visible() or view:process()) then
    signal, info = endings.find_fatal_signal(player)
  end
  if signal then
    return { reason = "crash", time_ns = finish.time_ns, status = SIGNALLED + signal, signal = signal, siginfo = info,
      sentence = ("The %s ends with %s.\n"):format(subject, names.signal.name[signal] or ("signal " .. signal)) }
  elseif is_end_of_main or (is_node and not finish.signal) then
    return { reason = "time", time_ns = finish.time_ns, sentence = "This is the last step of the process.\n" }
  end
  return finish
end

return endings
