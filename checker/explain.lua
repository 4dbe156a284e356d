-- Says what differs between two runs and why. It uses only the instruction and the two states, not the open leaks.
local differences = require "dejavm.checker.differences"
local hex = require "dejavm.util.hex"
local journal = require "dejavm.sim.journal"
local json = require "dkjson"
local tables = require "dejavm.util.tables"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

local explain = {}

local MOST_PAGES, MOST_SOURCES, LONGEST_COMMAND = 8, 4, 200

---@class dejavm.Divergence
---@field kind "instruction"|"syscall"|"script"|"restore"|"input"|"not located"|"not reproduced"
---@field cause string
---@field instruction? integer How many instructions the machine had executed before this one, since it was made.
---@field rip? string
---@field object? string The kernel, or the guest's file that holds the code.
---@field text? string
---@field symbol? string
---@field file? string
---@field line? integer
---@field source? dejavm.Source The call that gave the script different values.
---@field thread? integer
---@field time_ns? integer For a node, this is the world's time.
---@field node? string
---@field life? integer
---@field registers? dejavm.Difference[]
---@field memory? dejavm.Difference[]
---@field fields? dejavm.Difference[]

local TSC = "read the host's time-stamp counter, which differs from run to run"
local RANDOM = "returned a random number from the host, not from the seed"
local CORE = "told the guest which host core it runs on"
local SAVE = "stored processor state that the host does not keep steady"

local instruction_causes = {
  rdtsc = TSC, rdtscp = TSC, rdrand = RANDOM, rdseed = RANDOM, rdpid = CORE, lsl = CORE,
  cpuid = "described the host's processor, and the core that each run happened to get",
  rdpmc = "read a performance counter of the host",
  xbegin = "began a transaction, which the host may abort at any time",
  xsave = SAVE, xsave64 = SAVE, xsavec = SAVE, xsavec64 = SAVE, xsaveopt = SAVE, xsaveopt64 = SAVE, xgetbv = SAVE,
  fxsave = SAVE, fxsave64 = SAVE, fnstenv = SAVE, fnsave = SAVE,
}

local ESTIMATE = "gave an estimate whose last bits each processor chooses for itself"
local UNDEFINED = "left flags that the architecture does not define, and each processor chooses for itself"
local STEPPED = "stored flags that show whether the guest was being single-stepped"

-- These are the causes for instructions that no loader could turn into traps.
local plain_causes = {
  rcpps = ESTIMATE, rcpss = ESTIMATE, rsqrtps = ESTIMATE, rsqrtss = ESTIMATE, div = UNDEFINED, idiv = UNDEFINED,
  pushf = STEPPED, pushfq = STEPPED,
}

local READ_RTC = "in al, 0x71"

local FILE = ": the file's times or numbers came from the host"
local CLOCK = ": it read the host's clock, not virtual time"
local syscall_causes = {
  clock_gettime = CLOCK, gettimeofday = CLOCK, time = CLOCK, times = CLOCK,
  getrandom = ": its random bytes came from the host, not from the seed",
  read = ": the file or device gave each run different bytes",
  stat = FILE, lstat = FILE, fstat = FILE, newfstatat = FILE, getcpu = ": it " .. CORE,
}

local SCHEDULER = "The scheduler chose another thread or time slice at this instruction: preemption follows the host, "
  .. "not the seed."

-- Each cause has a pattern for the name of the field that differs.
local field_causes = {
  { "^current$", SCHEDULER }, { "^slice_end_ns$", SCHEDULER },
  { "^apic%.", "The timer's interrupt is due at a different instruction in each run: it follows the host, "
    .. "not virtual time." },
  { "block%.deadline_ns$", "The disk's answer is due at a different instruction in each run: it follows the host, "
    .. "not virtual time." },
  { "^clock%.now_ns$", "This instruction took a different time in each run: the count of instructions follows the "
    .. "host." },
}

---@param place table
---@param is_exit boolean
---@return string
local function cause_of(place, is_exit)
  for _, field in ipairs(place.fields) do
    for _, known in ipairs(field_causes) do
      if field.name:match(known[1]) then
        return known[2]
      end
    end
  end
  if place.is_hypercall then
    return "This is a call to DejaVM itself, as when Linux's first process asks for the kernel's random seed. "
      .. "Its answer differs between runs."
  elseif place.text == READ_RTC then
    return "IN read the real-time clock, which follows the host's clock, not virtual time."
  elseif place.mnemonic == "syscall" then
    return ("The result of the system call %s differs between runs%s."):format(place.syscall or "(unknown)",
      syscall_causes[place.syscall] or "")
  end
  if place.tests_translator and not instruction_causes[place.mnemonic] then
    return "The translator and the interpreter disagree on this instruction: that is a bug in DejaVM."
  elseif plain_causes[place.mnemonic] then
    return ("%s %s."):format(place.mnemonic:upper(), plain_causes[place.mnemonic])
  end
  local cause = instruction_causes[place.mnemonic] or "gave different results from equal registers and memory"
  local why = ""
  if not is_exit then
    why = place.generated and "; it is in code made at run time, where the loader cannot trap it"
      or "; the loader did not turn it into a trap"
  end
  return ("%s %s%s."):format((place.mnemonic or "this instruction"):upper(), cause, why)
end

---Explains the move at `index`, which executed one instruction or served one exit.
---@param pair dejavm.Pair
---@param index integer
---@param is_exit boolean
---@return dejavm.Divergence
function explain.instruction(pair, index, is_exit)
  local our_fields, our_pages = pair.a:ask("describe_move", index)
  local their_fields, their_pages = pair.b:ask("describe_move", index)
  pair.a:ask("rewind", index - 1)
  local found = pair.a:ask "describe_next"
  found.registers, found.fields, found.memory, found.tests_translator = {}, {}, {}, pair.tests_translator
  for _, name in ipairs(tables.differing_keys(our_fields, their_fields)) do
    local register = name:match(found.thread_index and ("^threads%%[%d%%]%%.([%%w_]+)$"):format(found.thread_index)
      or "^[%w_]+$")
    table.insert(register and found.registers or found.fields,
      differences.of_field(register or name, our_fields[name], their_fields[name]))
  end
  for i, page in ipairs(tables.differing_keys(our_pages, their_pages)) do
    local address = tonumber(page, 16)
    if i <= MOST_PAGES then
      differences.add_ranges(found.memory, address,
        pair.a:ask("read_page", index, address), pair.b:ask("read_page", index, address))
    end
  end
  found.kind, found.cause = found.mnemonic == "syscall" and "syscall" or "instruction", cause_of(found, is_exit)
  return found
end

---@param saved table<string, string> The fields of a snapshot.
---@param restored table<string, string> The fields of a machine that has been restored from it.
---@return dejavm.Divergence
function explain.lost_fields(saved, restored)
  local fields, names = {}, tables.differing_keys(saved, restored)
  local function digits(bytes) return bytes and hex.encode(bytes:reverse()) end
  for i, name in ipairs(names) do
    fields[i] = differences.of_field(name, digits(saved[name]), digits(restored[name]))
  end
  return {
    kind = "restore", registers = {}, memory = {}, fields = fields,
    cause = ("A restore does not bring back %s, so a run that goes through a snapshot here is another run."):format(
      names[1] and table.concat(names, " and ") or "the memory"),
  }
end

---@param address integer
---@param saved string A page as the snapshot has it.
---@param own string The same page as the machine has it.
---@param is_restored boolean The machine was restored from the snapshot. Otherwise the snapshot was just taken of it.
---@return dejavm.Divergence
function explain.lost_page(address, saved, own, is_restored)
  local memory = {}
  differences.add_ranges(memory, address, hex.encode(saved), hex.encode(own))
  return {
    kind = "restore", registers = {}, memory = memory, fields = {},
    cause = ("%s at %s: the write that made them missed dirty tracking."):format(
      is_restored and "A restore does not undo the bytes" or "A snapshot lacks the bytes", memory[1].address),
  }
end

---Explains a difference that is only known to lie between two exits.
---@param place table The first instruction after the earlier exit.
---@return dejavm.Divergence
function explain.stretch(place)
  return {
    kind = "not located", thread = place.thread, time_ns = place.time_ns,
    cause = ("Thread %d diverges after %s%s and before its next system call, but the difference was not reproduced "
      .. "while stepping, so no instruction is named."):format(place.thread, place.rip,
      place.symbol and " in " .. place.symbol or ""),
  }
end

---@param checkpoint string The last checkpoint at which the runs agreed.
---@param attempts integer
---@return dejavm.Divergence
function explain.not_reproduced(checkpoint, attempts)
  local time_ns = math.tointeger(tonumber(checkpoint:match "^state %d+ (%d+)"))
  return {
    kind = "not reproduced", time_ns = time_ns,
    cause = ("The runs differed after %s of virtual time, but the difference was not reproduced in %d more pairs of "
      .. "replays, so no instruction is named."):format(units.show_duration(time_ns or 0), attempts),
  }
end

---Describes a journal entry in a few words.
---@param entry dejavm.Entry
---@return string
function explain.entry(entry)
  local details, values, start = entry.fault or entry, {}, journal.command_of(entry)
  if start then
    return ("the start of a command (%s)"):format(table.concat(start.words, " "):sub(1, LONGEST_COMMAND))
  end
  for _, key in ipairs(validate.sorted_keys(details)) do
    local value = key == "address" and ("0x%x"):format(details[key]) or validate.show(details[key])
    if key ~= "kind" and key ~= "time_ns" and key ~= "instructions" then
      values[#values + 1] = key .. " " .. value
    end
  end
  return ("%s (%s)"):format(entry.fault and ("a %s fault"):format(details.kind) or "a " .. entry.kind,
    table.concat(values, ", "))
end

---@param event string
---@return { name: string, values: table<string, string>, file?: string, line?: integer }?
local function parse_call(event)
  if event:match "^call " then
    local call, values = json.decode(event, #"call "), {}
    for _, pair in ipairs(call[2]) do
      values[pair[1]] = pair[2]
    end
    return { name = call[1], values = values, file = call[3], line = call[4] }
  end
end

---@param event string
---@return string
local function describe_event(event)
  local call, status = parse_call(event), event:match "^end (%S+)"
  if call then
    return ("it called %s%s"):format(call.name, call.line and " at line " .. call.line or "")
  end
  return status and "it ended with status " .. status or "it used another machine"
end

---Lists the calls that gave the script different values. Any may be the cause, since values are not traced further.
---@param varying dejavm.Source[]
---@param file? string The file that the verdict names already, so that it need not be repeated.
---@return string
local function describe_sources(varying, file)
  local texts, seen = {}, {}
  for i = #varying, 1, -1 do
    local source = varying[i]
    local text = ("%s() at line %d%s"):format(source.name, source.line,
      source.file ~= file and " of " .. source.file or "")
    if not seen[text] and #texts < MOST_SOURCES then
      seen[text] = true
      table.insert(texts, 1, text)
    end
  end
  return texts[1] and ("; the script had called %s, which need not give the same twice"):format(
    table.concat(texts, " and ")) or ""
end

---Explains runs that differ in what the script did to a machine, and not in what a machine did.
---@param mismatch dejavm.Mismatch
---@return dejavm.Divergence
function explain.script(mismatch)
  local ours, theirs = parse_call(mismatch.a), parse_call(mismatch.b)
  local call = ours or theirs or {}
  local key = ours and theirs and ours.name == theirs.name and tables.differing_keys(ours.values, theirs.values)[1]
  local what = ("in run 1 %s, and in run %d %s"):format(describe_event(mismatch.a), mismatch.run,
    describe_event(mismatch.b))
  if ours and theirs and key then
    what = ("the %s of this %s call was %s in run 1 and %s in run %d"):format(key, ours.name,
      ours.values[key] or "absent", theirs.values[key] or "absent", mismatch.run)
  end
  local varying = mismatch.varying or {}
  return {
    kind = "script", file = call.file, line = call.line, source = varying[#varying],
    cause = ("The difference comes from the %s, not the guest: %s%s."):format(
      key == "content of the files" and "host's files" or "script", what, describe_sources(varying, call.file)),
  }
end

return explain
