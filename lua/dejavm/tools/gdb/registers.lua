-- The registers as gdb numbers and describes them. See "Target Descriptions" and "i386 Features" in its manual.
local registers = {}

---@class dejavm.gdb.Register
---@field name string gdb's name for it.
---@field field string DejaVM's name for it.
---@field bytes integer
---@field offset integer Where it begins in that field.

---@param id string
---@param bits string The names of the bits from bit 0 upwards, with "-" for an unnamed one.
---@return string
local function flags_type(id, bits)
  local fields, bit = {}, 0
  for name in bits:gmatch "%S+" do
    fields[#fields + 1] = name ~= "-" and ('<field name="%s" start="%d" end="%d"/>'):format(name, bit, bit) or nil
    bit = bit + 1
  end
  return ('<flags id="%s" size="4">%s</flags>'):format(id, table.concat(fields))
end

---@return string
local function vector_type()
  local vectors, fields = {}, {}
  for i, lanes in ipairs {
    { 4, "ieee_single", "float" }, { 2, "ieee_double", "double" }, { 16, "int8" }, { 8, "int16" }, { 4, "int32" },
    { 2, "int64" },
  } do
    local name = ("v%d_%s"):format(lanes[1], lanes[3] or lanes[2])
    vectors[i] = ('<vector id="%s" type="%s" count="%d"/>'):format(name, lanes[2], lanes[1])
    fields[i] = ('<field name="%s" type="%s"/>'):format(name, name)
  end
  return ('%s<union id="vec128">%s<field name="uint128" type="uint128"/></union>')
    :format(table.concat(vectors), table.concat(fields))
end

local SYSTEM_REGISTERS = "cr0 cr2 cr3 cr4 cr8 efer kernel_gs_base"

-- Each row gives some registers' names, and then their size in bytes, their type and their group.
local FEATURES = {
  {
    name = "org.gnu.gdb.i386.core",
    types = flags_type("i386_eflags", "CF - PF - AF - ZF SF TF IF DF OF - - NT - RF VM AC VIF VIP ID"),
    { "rax rbx rcx rdx rsi rdi", 8, "int64" }, { "rbp rsp", 8, "data_ptr" },
    { "r8 r9 r10 r11 r12 r13 r14 r15", 8, "int64" }, { "rip", 8, "code_ptr" }, { "eflags", 4, "i386_eflags" },
    { "cs ss ds es fs gs", 4, "int32" }, { "st0 st1 st2 st3 st4 st5 st6 st7", 10, "i387_ext" },
    { "fctrl fstat ftag fiseg fioff foseg fooff fop", 4, "int", "float" },
  },
  {
    name = "org.gnu.gdb.i386.sse",
    types = vector_type() .. flags_type("i386_mxcsr", "IE DE ZE OE UE PE DAZ IM DM ZM OM UM PM - - FZ"),
    { "xmm0 xmm1 xmm2 xmm3 xmm4 xmm5 xmm6 xmm7 xmm8 xmm9 xmm10 xmm11 xmm12 xmm13 xmm14 xmm15", 16, "vec128" },
    { "mxcsr", 4, "i386_mxcsr", "vector" },
  },
  { name = "org.gnu.gdb.i386.linux", is_for_kernel = false, { "orig_rax", 8, "int", "system" } },
  { name = "org.gnu.gdb.i386.segments", { "fs_base gs_base", 8, "int" } },
  {
    name = "org.gnu.gdb.i386.avx",
    { "ymm0h ymm1h ymm2h ymm3h ymm4h ymm5h ymm6h ymm7h ymm8h ymm9h ymm10h ymm11h ymm12h ymm13h ymm14h ymm15h", 16,
      "uint128" },
  },
  { name = "org.dejavm.system", is_for_kernel = true, { SYSTEM_REGISTERS, 8, "int64", "system" } },
}

local FIELDS = { eflags = "rflags", fctrl = "fcw", fstat = "fsw", ftag = "ftw" }

-- The values of registers that a program guest does not have. Those that are not listed here read as zero.
local CONSTANTS = { cs = "\x33", ss = "\x2b", orig_rax = ("\xff"):rep(8) }

local USER_FLAGS, TAG_VALID, TAG_ZERO, TAG_SPECIAL, TAG_EMPTY = 0xcd5, 0, 1, 2, 3

---@param is_kernel boolean
---@return dejavm.gdb.Register[] list The index is gdb's number plus one.
---@return string description
function registers.describe(is_kernel)
  local list, parts = {}, { '<?xml version="1.0"?><target><architecture>i386:x86-64</architecture>' }
  parts[2] = ("<osabi>%s</osabi>"):format(is_kernel and "none" or "GNU/Linux")
  for _, feature in ipairs(FEATURES) do
    if feature.is_for_kernel ~= not is_kernel then
      parts[#parts + 1] = ('<feature name="%s">%s'):format(feature.name, feature.types or "")
      for _, row in ipairs(feature) do
        for name in row[1]:gmatch "%S+" do
          local upper = tonumber(name:match "^ymm(%d+)h$")
          list[#list + 1] = {
            name = name, field = upper and "ymm_high" or FIELDS[name] or name, bytes = row[2],
            offset = (upper or 0) * row[2],
          }
          parts[#parts + 1] = ('<reg name="%s" bitsize="%d" type="%s"%s/>')
            :format(name, row[2] * 8, row[3], row[4] and (' group="%s"'):format(row[4]) or "")
        end
      end
      parts[#parts + 1] = "</feature>"
    end
  end
  return list, table.concat(parts) .. "</target>"
end

---DejaVM keeps one tag bit for each x87 register, as FXSAVE does. gdb wants the two bits that FNSAVE gives.
---@param fields table<string, string>
---@return string
local function full_tags(fields)
  local top, tags = string.unpack("<I2", fields.fsw) >> 11, 0
  for i = 0, 7 do
    local physical, significand, exponent = (i + top) % 8, string.unpack("<i8I2", fields["st" .. i])
    exponent = exponent & 0x7fff
    local tag = TAG_VALID
    if fields.ftw:byte() >> physical & 1 == 0 then
      tag = TAG_EMPTY
    elseif exponent == 0 and significand == 0 then
      tag = TAG_ZERO
    elseif exponent == 0 or exponent == 0x7fff or significand >= 0 then
      tag = TAG_SPECIAL
    end
    tags = tags | tag << 2 * physical
  end
  return string.pack("<I4", tags)
end

---@param register dejavm.gdb.Register
---@param fields table<string, string> A thread's registers, by DejaVM's names.
---@return string bytes
function registers.get(register, fields)
  local bytes = register.name == "ftag" and full_tags(fields) or fields[register.field] or CONSTANTS[register.name]
  return ((bytes or "") .. ("\0"):rep(register.bytes)):sub(register.offset + 1, register.offset + register.bytes)
end

---@param register dejavm.gdb.Register
---@param fields table<string, string>
---@param bytes string The new value, in gdb's format.
---@return string? bytes The value in DejaVM's format, or nil if the register cannot be changed.
function registers.convert(register, fields, bytes)
  local name, value = register.name, string.unpack("<I4", bytes)
  if name == "eflags" then
    return string.pack("<I8", string.unpack("<I8", fields.rflags) & ~USER_FLAGS | value & USER_FLAGS)
  elseif register.field == "ymm_high" and fields.ymm_high then
    return fields.ymm_high:sub(1, register.offset) .. bytes .. fields.ymm_high:sub(register.offset + #bytes + 1)
  elseif name == "mxcsr" then
    return string.pack("<I8", value & 0xffff)
  elseif name == "ftag" then
    local tags = 0
    for physical = 0, 7 do
      tags = tags | (value >> 2 * physical & 3 == TAG_EMPTY and 0 or 1 << physical)
    end
    return string.pack("<I4", tags)
  end
  local is_fixed = not fields[register.field] or name:find "^[cdefgs]s$"
    or (" " .. SYSTEM_REGISTERS):find(" " .. name, 1, true)
  return not is_fixed and bytes or nil
end

return registers
