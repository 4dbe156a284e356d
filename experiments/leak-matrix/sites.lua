-- Usage: sites.lua PROGRAM ARGS
-- Runs a guest, and replays the run. For each instruction that received a leaked value, it prints the instruction's
-- address and the hash of the state after it.
local dejavm = require "dejavm"
local settings = require "dejavm.util.settings"

local MOST_VALUES = 2000 -- Only the first that changes the run is wanted, and Linux reads its clock very often.
local SYSCALL_BYTES = 2

---In Linux a system call gets its value as the kernel returns, and the checker names the call.
---@param vm dejavm.Machine
---@param call_bytes integer how far before the place that it returns to
---@return integer
local function site_of(vm, call_bytes)
  local registers = vm:registers()
  local mnemonic = vm:locate(registers.rip).mnemonic
  local target = mnemonic == "sysret" and registers.rcx
    or mnemonic == "iretq" and string.unpack("<i8", vm:read(registers.rsp, 8))
  return target and target - call_bytes or registers.rip --[[@as integer]]
end

---@param call_bytes integer
---@return boolean has_any
local function print_sites(call_bytes)
  local options, has_any = { program = arg[1], args = table.move(arg, 2, #arg, 1, {}) }, false
  local vm <close> = dejavm.machine(options)
  vm:run { time = "10s" }
  options.journal = vm:journal()
  local again <close> = dejavm.machine(options)
  for _, entry in ipairs(table.move(options.journal, 1, MOST_VALUES, 1, {})) do
    local _, _, instructions = again:time()
    if entry.kind == "leak" and entry.instructions >= instructions then -- One instruction may receive several values.
      again:run { instructions = entry.instructions - instructions }
      local address = site_of(again, call_bytes)
      again:run { instructions = 1 }
      print(("0x%x %s"):format(address, again:hash().state))
      has_any = true
    end
  end
  return has_any
end

-- The checker names AT_RANDOM, at a program's first instruction, only if nothing else leaks.
settings.is_start_steady = true
if not print_sites(SYSCALL_BYTES) then
  settings.is_start_steady = false
  print_sites(0)
end
