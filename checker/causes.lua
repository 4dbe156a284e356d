-- Chooses the sentence that says why one instruction made two runs differ. A known cause is given only if it accounts
-- for all that differs between the two states. Otherwise the sentence says what differs, and guesses no reason.
local causes = {}

local MOST_NAMES = 6
local CF, PF, AF, ZF, SF, OF = 0x1, 0x4, 0x10, 0x40, 0x80, 0x800

---An instruction, and what differs after it.
---@class dejavm.Evidence
---@field mnemonic? string
---@field text? string
---@field syscall? string
---@field is_hypercall? boolean
---@field starts_program? boolean It is the first instruction of a program.
---@field generated? boolean The instruction is in code that was made at run time.
---@field tests_translator? boolean One run used the translator, and the other the interpreter.
---@field registers dejavm.Difference[]
---@field memory dejavm.Difference[]
---@field fields dejavm.Difference[]

---@alias dejavm.Fits fun(evidence: dejavm.Evidence): boolean

---Lists the registers and fields that differ. All bytes that differ count as the one name "memory".
---@param evidence dejavm.Evidence
---@return string[]
local function differing_names(evidence)
  local names = {}
  for _, register in ipairs(evidence.registers) do
    names[#names + 1] = register.name
  end
  names[#names + 1] = evidence.memory[1] and "memory" or nil
  for _, field in ipairs(evidence.fields) do
    names[#names + 1] = field.name
  end
  return names
end

---@param name string
---@param patterns string Lua patterns with spaces between them. Each is for a whole name.
---@return boolean
local function is_among(name, patterns)
  for pattern in patterns:gmatch "%S+" do
    if name:match("^" .. pattern .. "$") then
      return true
    end
  end
  return false
end

---Makes a test that one of the `results` differs, and that all else that differs is among the `side_effects`.
---@param results string
---@param side_effects? string
---@return dejavm.Fits
local function only(results, side_effects)
  return function(evidence)
    local has_result = false
    for _, name in ipairs(differing_names(evidence)) do
      if is_among(name, results) then
        has_result = true
      elseif not is_among(name, side_effects or "") then
        return false
      end
    end
    return has_result
  end
end

---@param undefined integer The flags that the instruction may leave undefined.
---@return dejavm.Fits
local function only_flags(undefined)
  return function(evidence)
    local flags = evidence.registers[1]
    return only "rflags" (evidence) and (tonumber(flags.a) ~ tonumber(flags.b)) & ~undefined == 0
  end
end

---The trap flag is the lowest bit of the second byte that PUSHF stores, and the stack's address is even.
---@type dejavm.Fits
local function only_trap_flag(evidence)
  local range = evidence.memory[1]
  return only "memory" (evidence) and #evidence.memory == 1 and #range.a == 2 and tonumber(range.address) % 2 == 1
    and (tonumber(range.a, 16) ~ tonumber(range.b, 16)) == 1
end

---Each estimate may be off by 1.5 * 2^-12 of the true value, which is at most 3 * 2^11 units in the last place.
---@type dejavm.Fits
local function only_last_bits(evidence)
  if not only "xmm%d+" (evidence) or #evidence.registers > 1 then
    return false
  end
  local function lane(number, index)
    return tonumber((("0"):rep(32) .. number:sub(3)):sub(-8 * index, -8 * index + 7), 16)
  end
  for index = 1, 4 do
    if math.abs(lane(evidence.registers[1].a, index) - lane(evidence.registers[1].b, index)) > 2 * (3 << 11) then
      return false
    end
  end
  return true
end

---If the runs picked different threads, then each executed another instruction, and so anything may differ.
---@type dejavm.Fits
local function only_schedule(evidence)
  local differs = {}
  for _, name in ipairs(differing_names(evidence)) do
    differs[name] = true
  end
  return differs.current and differs.rip or only "current slice_end_ns" (evidence)
end

---@class dejavm.Cause
---@field of? string The mnemonics or system calls that it is for, as patterns.
---@field fits dejavm.Fits
---@field says string

local GENERAL_REGISTER = "r[abcd]x r[sd]i r[sb]p r%d+"
local CORE = "told the guest which host core it runs on"
local TSC = "read the host's time-stamp counter, which differs from run to run"
local UNDEFINED = "left flags that the architecture does not define, and each processor chooses for itself"

-- These instructions read the host unless they are trapped. When one engine traps an instruction and another executes
-- it, the first is still in front of it, and so rip differs too.
---@type dejavm.Cause[]
local host_readers = {
  { of = "rdtsc rdtscp", fits = only("rax rdx", "rip"), says = TSC },
  { of = "rdtscp", fits = only("rcx", "rip"), says = CORE },
  { of = "rdtscp", fits = only("rax rcx rdx", "rip"), says = "read the host's time-stamp counter, and " .. CORE },
  { of = "rdrand rdseed", fits = only(GENERAL_REGISTER, "rflags rip"),
    says = "returned a random number from the host, not from the seed" },
  { of = "rdpid lsl", fits = only(GENERAL_REGISTER, "rflags rip"), says = CORE },
  { of = "cpuid", fits = only("r[abcd]x", "rip"),
    says = "described the host's processor, and the core that each run happened to get" },
  { of = "rdpmc", fits = only("rax rdx", "rip"), says = "read a performance counter of the host" },
  { of = "xbegin", fits = only "rax rip", says = "began a transaction, which the host may abort at any time" },
  { of = "xgetbv", fits = only("rax rdx", "rip"), says = "read processor state that the host does not keep steady" },
  { of = "xsave%w* fxsave%d* fnstenv fnsave", fits = only("memory", "rip"),
    says = "stored processor state that the host does not keep steady" },
}

-- These instructions are too common to be turned into traps.
---@type dejavm.Cause[]
local processor_choices = {
  { of = "rcp[ps]s rsqrt[ps]s", fits = only_last_bits,
    says = "gave an estimate whose last bits each processor chooses for itself" },
  { of = "pushfq?", fits = only_trap_flag, says = "stored flags that show whether the guest was being single-stepped" },
  { of = "i?div", fits = only_flags(CF | PF | AF | ZF | SF | OF), says = UNDEFINED },
  { of = "i?mul", fits = only_flags(PF | AF | ZF | SF), says = UNDEFINED },
  { of = "bs[fr]", fits = only_flags(CF | PF | AF | SF | OF), says = UNDEFINED },
  { of = "bt[crs]? [lt]zcnt", fits = only_flags(PF | AF | SF | OF), says = UNDEFINED },
  { of = "sh[lr]d? sar", fits = only_flags(AF | OF), says = UNDEFINED },
  { of = "r[oc][lr]", fits = only_flags(OF), says = UNDEFINED },
  { of = "and x?or test", fits = only_flags(AF), says = UNDEFINED },
}

---@type dejavm.Cause[]
local system_calls = {
  { of = "clock_gettime gettimeofday", fits = only "memory", says = "it read the host's clock, not virtual time" },
  { of = "times?", fits = only "rax memory", says = "it read the host's clock, not virtual time" },
  { of = "getrandom", fits = only "memory", says = "its random bytes came from the host, not from the seed" },
  { of = "read", fits = only "memory", says = "the file or device gave each run different bytes" },
  { of = "[lf]?stat newfstatat", fits = only "memory", says = "the file's times or numbers came from the host" },
  { of = "getcpu", fits = only "memory", says = "it " .. CORE },
}

-- These causes do not depend on the instruction. The guest's files come through the device `fs`, which is a disk to it.
---@type dejavm.Cause[]
local timings = {
  { fits = only_schedule, says = "The scheduler chose another thread or time slice at this instruction: preemption "
    .. "follows the host, not the seed." },
  { fits = only "apic%.deadline_ns", says = "The timer's interrupt is due at a different instruction in each run: it "
    .. "follows the host, not virtual time." },
  { fits = only "fs%.deadline_ns [%w_]*block%.deadline_ns", says = "The disk's answer is due at a different "
    .. "instruction in each run: it follows the host, not virtual time." },
  { fits = only "clock%.now_ns", says = "This instruction took a different time in each run: the count of "
    .. "instructions follows the host." },
}

local AT_RANDOM = "The program starts with 16 random bytes on its stack, called AT_RANDOM. Like those of "
  .. "getrandom,\nthey came from the host. That need not change the result: `dejavm why` names the read that does."

---@param evidence dejavm.Evidence
---@return boolean
function causes.is_at_random(evidence)
  local first, last = evidence.memory[1], evidence.memory[#evidence.memory]
  return evidence.starts_program == true and only "memory" (evidence)
    and tonumber(last.address) + #last.a // 2 - tonumber(first.address) <= 16
end

---@param known dejavm.Cause[]
---@param evidence dejavm.Evidence
---@param name? string The mnemonic or the system call.
---@return string?
local function first_that_fits(known, evidence, name)
  for _, cause in ipairs(known) do
    if (not cause.of or name and is_among(name, cause.of)) and cause.fits(evidence) then
      return cause.says
    end
  end
end

---@param subject string
---@param evidence dejavm.Evidence
---@return string
local function unexplained(subject, evidence)
  local names = differing_names(evidence)
  if not names[1] then
    return subject .. " had a different effect in each run, but left no difference in a register, a field or memory."
  elseif #names > MOST_NAMES then
    names = table.move(names, 1, MOST_NAMES - 1, 1, { [MOST_NAMES] = ("%d more"):format(#names - MOST_NAMES + 1) })
  end
  local last = table.remove(names)
  return ("%s began from the same state in both runs, and left different values in %s. The checker does not know why.")
    :format(subject, names[1] and table.concat(names, ", ") .. " and " .. last or last)
end

---@param evidence dejavm.Evidence
---@return string
local function of_system_call(evidence)
  local name, result_differs = evidence.syscall or "(unknown)", only "rax memory" (evidence)
  if evidence.is_hypercall then
    return result_differs and "This is a call to DejaVM itself, and its answer differs between runs."
      or unexplained("This call to DejaVM itself", evidence)
  elseif not result_differs then
    return unexplained("The system call " .. name, evidence)
  end
  local reason = first_that_fits(system_calls, evidence, name)
  return ("The result of the system call %s differs between runs%s."):format(name, reason and ": " .. reason or "")
end

---@param evidence dejavm.Evidence
---@param is_exit boolean The VMM carried the instruction out, or could have. Otherwise the host's processor did.
---@return string
local function of_instruction(evidence, is_exit)
  local subject = evidence.mnemonic and evidence.mnemonic:upper() or "This instruction"
  local reading = first_that_fits(host_readers, evidence, evidence.mnemonic)
  if reading then
    local why = evidence.generated and "; it is in code made at run time, where the loader cannot trap it"
      or "; the loader did not turn it into a trap"
    return ("%s %s%s."):format(subject, reading, is_exit and "" or why)
  elseif evidence.text == "in al, 0x71" and only "rax" (evidence) then
    return "IN read the real-time clock, which follows the host's clock, not virtual time."
  elseif evidence.tests_translator then
    return "The translator and the interpreter disagree on this instruction: that is a bug in DejaVM."
  end
  local choice = first_that_fits(processor_choices, evidence, evidence.mnemonic)
  return choice and ("%s %s."):format(subject, choice) or unexplained(subject, evidence)
end

---@param evidence dejavm.Evidence
---@param is_exit boolean The VMM carried the instruction out, or could have. Otherwise the host's processor did.
---@return string
function causes.sentence(evidence, is_exit)
  return first_that_fits(timings, evidence)
    or causes.is_at_random(evidence) and AT_RANDOM
    or evidence.mnemonic == "syscall" and of_system_call(evidence)
    or of_instruction(evidence, is_exit)
end

return causes
