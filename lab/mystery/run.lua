-- Gives every leak a way to show. The guest runs twice as a program, and once in Linux. Its output is not printed,
-- because each line of it says which lesson it comes from.
local dejavm = require "dejavm"

local nodes, names = {}, {}
for name in ("ant bee cat dog eel fox gnu hen owl pig rat yak"):gmatch "%a+" do
  nodes[name] = true
end
for name in pairs(nodes) do
  names[#names + 1] = name
end
local seed = math.random(1 << 60)
local label = tostring(nodes)

---@param options table<string, any>
---@return dejavm.Machine
local function start(options)
  options.program, options.seed, options.env = arg[1], seed, { NAME = label }
  options.stdin = table.concat(names, " ") .. "\n"
  return dejavm.machine(options)
end

---@param vm dejavm.Machine
---@return dejavm.Machine
local function migrate(vm)
  local snapshot <close> = vm:snapshot()
  vm:close()
  return snapshot:branch()
end

---@param title string
---@param vm dejavm.Machine
local function finish(title, vm)
  local stop = vm:run { time = "10s" }
  print(("%s  %s (stopped by: %s)"):format(vm:hash().state, title, stop.reason))
end

finish("a program", start { clock = "instructions" })

local vm = start { clock = "instructions" }
while vm:run { exits = 1 }.reason == "exits" do
  vm = migrate(vm)
end
finish("the same, moved to a new machine after each system call", vm)

vm = start { linux = true }
vm:run { boot = true }
repeat
  vm:run { instructions = 1 }
until vm:registers().interrupt_shadow == 1
for _ = 1, 400 do
  vm = migrate(vm)
  vm:run { time = "15us" }
end
finish("Linux, moved 400 times as it starts the program", vm)
