-- Makes the siginfo_t that gdb shows as $_siginfo. Its codes are listed in sigaction(2).
local names = require "dejavm.util.names"

local siginfo = {}

local BYTES, USER_ID, SYS_KILL = 128, 1000, 62
local SI_USER, SI_KERNEL, SI_TKILL = 0, 0x80, -6
local SEGV_MAPERR, SEGV_ACCERR, FPE_INTDIV, ILL_ILLOPN, TRAP_TRACE, BUS_ADRALN = 1, 2, 1, 2, 2, 1

-- The codes for the exceptions of floating point, in the order in which Linux tests their flags.
local FLOAT_CODES = { { flags = 1, code = 7 }, { flags = 4, code = 3 }, { flags = 8, code = 4 },
  { flags = 0x12, code = 5 }, { flags = 0x20, code = 6 } }

---@param bytes string The start of a siginfo_t. The kernel keeps no more than that.
---@return string
function siginfo.padded(bytes)
  return bytes .. ("\0"):rep(BYTES - #bytes)
end

---@param signal integer
---@param code? integer
---@param detail? integer The address of a fault, or the pid of the sender with its user id above it.
---@return string
function siginfo.pack(signal, code, detail)
  return siginfo.padded(string.pack("<i4i4i4xxxxi8", signal, 0, code or SI_USER, detail or 0))
end

---@param unmasked integer The flags of the exceptions that were raised and not masked.
---@return integer
local function float_code(unmasked)
  for _, known in ipairs(FLOAT_CODES) do
    if unmasked & known.flags ~= 0 then
      return known.code
    end
  end
  return 0
end

---Says what Linux would have said about the crash of a program guest. The messages are those of vmm/guests/program/.
---@param crash dejavm.Stop
---@param before table<string, string> The registers before the step that crashes.
---@param after table<string, string> The registers after it.
---@param pid integer
---@return string
function siginfo.of_program(crash, before, after, pid)
  local signal, message = crash.signal --[[@as integer]], crash.message or ""
  if crash.address then
    return siginfo.pack(signal, message:find "protected$" and SEGV_ACCERR or SEGV_MAPERR, crash.address)
  elseif message == "aborted" or message:find "^the program sent itself" then
    return siginfo.pack(signal, string.unpack("<i8", before.rax) == SYS_KILL and SI_USER or SI_TKILL,
      USER_ID << 32 | pid)
  elseif message:find "^division" then
    return siginfo.pack(signal, FPE_INTDIV, crash.rip)
  elseif message:find "^SSE" then
    local status = string.unpack("<I2", after.mxcsr)
    return siginfo.pack(signal, float_code(status & ~(status >> 7)), crash.rip)
  elseif message:find "^x87" then
    return siginfo.pack(signal, float_code(after.fsw:byte() & ~after.fcw:byte()), crash.rip)
  elseif message:find "^debug trap" then
    return siginfo.pack(signal, TRAP_TRACE, crash.rip)
  elseif message:find "^misaligned" then
    return siginfo.pack(signal, BUS_ADRALN)
  elseif message:find "^illegal instruction" then
    return siginfo.pack(signal, ILL_ILLOPN, crash.rip)
  end
  local is_exception = signal ~= names.signal.number.SIGABRT and not message:find "fault"
  return siginfo.pack(signal, is_exception and SI_KERNEL or SI_USER)
end

return siginfo
