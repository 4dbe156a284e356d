-- Usage: trail.lua FILE straight|hopping SCRIPT.lua ARGS | FILE straight|hopping PROGRAM ARGS
-- Runs a workload, and writes a line to the file for each checkpoint, and one for the first value that leaked.
-- A hopping program moves to a new machine at each checkpoint.
local core = require "dejavm.core"
local dejavm = require "dejavm"
local journal = require "dejavm.sim.journal"
local observers = require "dejavm.sim.observers"
local settings = require "dejavm.util.settings"

local LINUX_STRIDE = 1 << 22

local file <close> = assert(io.open(arg[1], "w"))
local is_hopping, words = arg[2] == "hopping", table.move(arg, 3, #arg, 1, {})
local has_leaked = false

---@param handle dejavm.core.Machine
local function checkpoint(handle)
  local state, memory, registers = handle:hashes()
  local output, entry = core.hash(table.concat(handle:history "stdout")), not has_leaked and journal.read(handle)[1]
  if entry and entry.kind == "leak" then
    has_leaked = true
    file:write(("leak %d\n"):format(entry.instructions or -1))
  end
  file:write(("%d %s %s %s %s\n"):format(select(3, handle:clock()) or -1, output, registers, memory, state))
end

observers.add {
  checkpoint = checkpoint,
  next_checkpoint = function(handle)
    local _, exits, instructions = handle:clock()
    return exits + 1, handle:identity().boot and instructions + LINUX_STRIDE or nil
  end,
}

if words[1]:match "%.lua$" then
  rawset(_G, "arg", table.move(words, 1, #words, 0, {}))
  return dofile(words[1])
end
local vm = dejavm.machine { program = table.remove(words, 1), args = words, cold = true }
local stride = { at = "10s", exits = is_hopping and 1 or nil }
stride.instructions = is_hopping and settings.linux and LINUX_STRIDE or nil
while ({ exits = true, instructions = true })[vm:run(stride).reason] do
  local snapshot <close> = vm:snapshot()
  vm:close()
  vm = snapshot:branch()
end
