-- Drives t/guests/puppet.c, which makes any system call or memory access that it is told to.
local dejavm = require "dejavm"

local puppet = { PAGE = 4096, NONE = 0, READ = 1, WRITE = 3, ALL = 7 }

local CALL, LOAD, FILL, JUMP = 0, 1, 2, 3
local PRIVATE_ANONYMOUS, FIXED = 0x22, 0x10
local numbers = {
  read = 0, write = 1, open = 2, fstat = 5, mmap = 9, mprotect = 10, munmap = 11, brk = 12, writev = 20, mremap = 25,
  madvise = 28, nanosleep = 35, getpid = 39, uname = 63, getcwd = 79, gettimeofday = 96, arch_prctl = 158, time = 201,
  futex = 202, clock_gettime = 228, getrandom = 318,
}

---@param options? table
---@return dejavm.Machine
function puppet.start(options)
  options = options or {}
  options.program = "build/t/puppet"
  local vm = dejavm.machine(options)
  assert(vm:run { mark = "idle" }.reason == "mark")
  return vm
end

---@param vm dejavm.Machine
---@param ... integer
---@return integer? result nil if the guest ended
---@return dejavm.Stop
local function order(vm, ...)
  local words = { ... }
  for i = #words + 1, 8 do
    words[i] = 0
  end
  vm:write("order", string.pack(("i8"):rep(8), table.unpack(words)))
  local stop = vm:run { mark = "idle" }
  return stop.reason == "mark" and string.unpack("i8", vm:read("result", 8)) or nil, stop
end

---@param vm dejavm.Machine
---@param name string
---@param ... integer
---@return integer
function puppet.call(vm, name, ...)
  return (assert(order(vm, CALL, numbers[name], ...)))
end

---@param vm dejavm.Machine
---@param pages integer
---@param rights? integer
---@param address? integer
---@return integer
function puppet.map(vm, pages, rights, address)
  local flags = PRIVATE_ANONYMOUS | (address and FIXED or 0)
  return puppet.call(vm, "mmap", address or 0, pages * puppet.PAGE, rights or puppet.WRITE, flags, -1)
end

---@param vm dejavm.Machine
---@param address integer
---@return integer?, dejavm.Stop
function puppet.load(vm, address)
  return order(vm, LOAD, address)
end

---Stores value, value + step, ... in the first words of consecutive pages; gives the sum of what was there.
---@param vm dejavm.Machine
---@param address integer
---@param value integer
---@param pages? integer
---@param step? integer
---@return integer?, dejavm.Stop
function puppet.fill(vm, address, value, pages, step)
  return order(vm, FILL, address, value, pages or 1, step or 0)
end

---@param vm dejavm.Machine
---@param address integer
---@return integer?, dejavm.Stop
function puppet.jump(vm, address)
  return order(vm, JUMP, address)
end

return puppet
