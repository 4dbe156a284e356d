-- Says what differs between two runs and why. It uses only the instruction and the two states, not the open leaks.
local causes = require "dejavm.checker.causes"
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
---@field starts_program? boolean
---@field is_at_random? boolean All that differs is the random bytes on the stack of a new program.
---@field process? string
---@field backtrace? dejavm.Frame[] The stack of the process that was running.
---@field is_of_seed? boolean The runs differ by their seeds, or by --vary.
---@field source? dejavm.Source The call that gave the script different values.
---@field argument? string The argument of the script's call that differs.
---@field thread? integer
---@field time_ns? integer For a node, this is the world's time.
---@field node? string
---@field life? integer
---@field registers? dejavm.Difference[]
---@field memory? dejavm.Difference[]
---@field fields? dejavm.Difference[]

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
  found.kind = found.mnemonic == "syscall" and "syscall" or "instruction"
  found.cause, found.is_at_random = causes.sentence(found, is_exit), causes.is_at_random(found)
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
    kind = "script", file = call.file, line = call.line, source = varying[#varying], argument = key or nil,
    cause = ("The difference comes from the %s, not the guest: %s%s."):format(
      key == "content of the files" and "host's files" or "script", what, describe_sources(varying, call.file)),
  }
end

return explain
