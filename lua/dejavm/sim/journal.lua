-- Converts journal entries between Lua tables and the form that the VMM uses (vmm/journal/journal.h).
local faults = require "dejavm.sim.faults"
local job = require "dejavm.image.job"
local names = require "dejavm.util.names"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

local journal = {}

---@alias dejavm.Entry table<string, any>

-- The names of the registers, in the order in which struct register_change numbers them from 0.
local registers = {
  "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "rip",
}
local register_index = {}
for i, name in ipairs(registers) do
  register_index[name] = i - 1
end

-- These numbers must match enum init_message_type in guest/init/protocol.h.
journal.MESSAGES = { keys = 0, window = 1, seed = 2, setup = 3, clock = 4, input = 5, start = 6, signal = 7 }
local message_numbers, message_names = journal.MESSAGES, {}
for name, number in pairs(message_numbers) do
  message_names[number] = name
end

local VARIATION = "<i8i8i8i8" -- struct variation

---@class dejavm.EntryKind
---@field keys table<string, dejavm.Checker>
---@field required? string[]
---@field pack fun(entry: dejavm.Entry): integer, string the target and the data
---@field unpack fun(target: integer, data: string): dejavm.Entry

---@type table<string, dejavm.EntryKind>
local kinds = {
  write = {
    keys = { address = validate.integer(), bytes = validate.bytes },
    pack = function(entry) return entry.address, entry.bytes end,
    unpack = function(address, bytes) return { address = address, bytes = bytes } end,
  },
  register = {
    keys = { thread = validate.integer(1), name = validate.one_of("register", registers), value = validate.integer() },
    pack = function(entry) return entry.thread, string.pack("<i8i8", register_index[entry.name], entry.value) end,
    unpack = function(thread, data)
      local index, value = string.unpack("<i8i8", data)
      return { thread = thread, name = registers[index + 1], value = value }
    end,
  },
  fault = {
    keys = { fault = faults.check_inside },
    pack = function(entry) return 0, faults.pack(entry.fault) end,
    unpack = function(_, data) return { fault = faults.unpack(data) } end,
  },
  seed = {
    keys = { seed = validate.integer() },
    pack = function(entry) return entry.seed, "" end,
    unpack = function(seed) return { seed = seed } end,
  },
  message = {
    keys = { type = validate.one_of("message type", validate.sorted_keys(message_numbers)), bytes = validate.bytes },
    pack = function(entry) return message_numbers[entry.type], entry.bytes end,
    unpack = function(number, bytes) return { type = message_names[number] or number, bytes = bytes } end,
  },
  frame = {
    keys = { bytes = validate.bytes },
    pack = function(entry) return 0, entry.bytes end,
    unpack = function(_, bytes) return { bytes = bytes } end,
  },
  control = {
    keys = { name = names.control.check, value = validate.integer(0) },
    pack = function(entry) return names.control.number[entry.name], string.pack("<i8", entry.value) end,
    unpack = function(number, data) return { name = names.control.name[number], value = ("<i8"):unpack(data) } end,
  },
  leak = {
    keys = { name = names.leak.check, bytes = validate.bytes },
    pack = function(entry) return names.leak.number[entry.name], entry.bytes end,
    unpack = function(number, bytes) return { name = names.leak.name[number], bytes = bytes } end,
  },
  vary = {
    keys = {
      source = names.source.check, seed = validate.integer(), first_read = validate.integer(0),
      end_read = validate.integer(0), steady = validate.boolean,
    },
    required = { "source", "seed" },
    pack = function(entry)
      return names.source.number[entry.source],
        VARIATION:pack(entry.seed, entry.first_read or 0, entry.end_read or -1, entry.steady and 1 or 0)
    end,
    unpack = function(number, data)
      local seed, first, finish, steady = VARIATION:unpack(data)
      return {
        source = names.source.name[number], seed = seed, first_read = first ~= 0 and first or nil,
        end_read = finish ~= -1 and finish or nil, steady = steady ~= 0 or nil,
      }
    end,
  },
  input = {
    keys = { bytes = validate.bytes },
    pack = function(entry) return 0, entry.bytes end,
    unpack = function(_, bytes) return { bytes = bytes } end,
  },
}

for _, kind in pairs(kinds) do
  kind.required = kind.required or validate.sorted_keys(kind.keys)
  table.insert(kind.required, "time_ns")
  kind.keys.kind, kind.keys.time_ns, kind.keys.instructions = validate.text, units.duration, validate.integer(0)
end

---@type dejavm.Checker
function journal.check(entry, name)
  local kind = kinds[names.entry.check(validate.table(entry, name).kind, name)]
  local checked = validate.options(entry, kind.keys, name)
  for _, key in ipairs(kind.required) do
    if checked[key] == nil then
      validate.fail("%s needs '%s'", name, key)
    end
  end
  return checked
end

---Carries out a checked entry now.
---@param handle dejavm.core.Machine
---@param entry dejavm.Entry
function journal.enter(handle, entry)
  handle:enter(names.entry.number[entry.kind], kinds[entry.kind].pack(entry))
end

---@param record string
---@return dejavm.Entry
local function from_record(record)
  local time_ns, instructions, kind, target, data_start = string.unpack("<i8i8i8i8", record)
  local entry = kinds[names.entry.name[kind]].unpack(target, record:sub(data_start))
  entry.time_ns, entry.kind = time_ns, names.entry.name[kind]
  entry.instructions = instructions >= 0 and instructions or nil
  return entry
end

---@param handle dejavm.core.Machine
---@return dejavm.Entry[]
function journal.read(handle)
  local entries = {}
  for i, record in ipairs(handle:history "journal") do
    entries[i] = from_record(record)
  end
  return entries
end

---@param packed string as in vmm/journal/replay.h
---@return dejavm.Entry[]
function journal.unpack(packed)
  local entries, at = {}, 1
  while at <= #packed do
    local record, after = string.unpack("<s8", packed, at)
    entries[#entries + 1], at = from_record(record), after
  end
  return entries
end

---Packs the entries of kind "leak", from index `first` up to the next entry that is neither a leak nor input.
---@param entries dejavm.Entry[]
---@param first integer
---@return string
function journal.pack_leaks(entries, first)
  local records = {}
  for i = first, #entries do
    local entry = entries[i]
    if entry.kind == "leak" then
      local target, data = kinds.leak.pack(entry)
      records[#records + 1] = string.pack("<s8",
        string.pack("<i8i8i8i8", entry.time_ns, entry.instructions or -1, names.entry.number.leak, target) .. data)
    elseif entry.kind ~= "input" then
      break
    end
  end
  return table.concat(records)
end

---Returns whether two entries have the same effect, ignoring their positions.
---@param a dejavm.Entry
---@param b dejavm.Entry
---@return boolean
function journal.are_alike(a, b)
  return a.kind == b.kind and string.pack("<i8s8", kinds[a.kind].pack(a)) == string.pack("<i8s8", kinds[b.kind].pack(b))
end

---@alias dejavm.NodeCommand { id: integer, mode: string, directory: string, words: string[] }

---Returns the command that an entry tells a node to start, or nil if it is another kind of entry.
---@param entry dejavm.Entry
---@return dejavm.NodeCommand?
function journal.command_of(entry)
  if entry.kind ~= "message" or entry.type ~= "start" or #entry.bytes < 8 then
    return nil
  end
  local started = job.decode(entry.bytes:sub(9))
  return {
    id = string.unpack("<i8", entry.bytes), mode = started.mode, directory = started.directory,
    words = started.mode == "run" and started.arguments or { started.mode, started.program },
  }
end

---Returns all that the guest read from standard input.
---@param entries dejavm.Entry[]
---@return string
function journal.input(entries)
  local pieces = {}
  for _, entry in ipairs(entries) do
    pieces[#pieces + 1] = entry.kind == "input" and entry.bytes or nil
  end
  return table.concat(pieces)
end

return journal
