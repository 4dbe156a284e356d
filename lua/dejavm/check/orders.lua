-- What a replica does once it stands at the last checkpoint that agreed. The checker sends
-- [order, arguments...] as JSON and gets a JSON list back. Nothing but the machine runs from here on.
local core = require "dejavm.core"
local json = require "dkjson"
local names = require "dejavm.names"
local places = require "dejavm.places"

local PAGE_BYTES = 4096

local handle ---@type dejavm.core.Machine

-- The state after each move of the last advance, from 0 for where it began. Keeping them means that
-- the very run that diverged is examined, and no second one has to diverge again.
local states = {} ---@type dejavm.core.Snapshot[]
local kept ---@type dejavm.core.Snapshot?

local orders = {}

local function drop_states()
  for _, snapshot in pairs(states) do
    if snapshot ~= kept then
      snapshot:close()
    end
  end
  states = {}
end

---@param bytes string
---@return string
local function hex(bytes)
  return (bytes:gsub(".", function(byte) return ("%02x"):format(byte:byte()) end))
end

---@param stride string|integer a kind of probe, or so many instructions
---@param index integer
---@param patience_ns integer
---@return string outcome
local function move(stride, index, patience_ns)
  if stride == "prefix" then -- one instruction further each time, but in one go from the start
    handle:restore(states[0])
    stride = index
  end
  if type(stride) == "number" then
    local stop = handle:run { instruction_limit = select(3, handle:clock()) + stride }
    return stop.reason == "instructions" and "moved" or "ended"
  elseif stride ~= "exit" then
    return handle:probe(stride --[[@as string]], patience_ns)
  elseif index % 2 == 1 then -- an exit is two moves: reaching it, and serving it
    local outcome = handle:probe("exit", patience_ns)
    return outcome == "at exit" and "moved" or outcome
  end
  handle:run { exit_limit = select(2, handle:clock()) + 1 }
  return "moved"
end

---@param stride string|integer
---@param count integer
---@param patience_ns integer
---@return string[] hashes one for each move made
---@return string outcome of the last
function orders.advance(stride, count, patience_ns)
  drop_states()
  states[0] = handle:snapshot()
  local hashes, outcome = {}, "moved"
  while #hashes < count and outcome == "moved" do
    outcome = move(stride, #hashes + 1, patience_ns)
    if outcome ~= "gave up" then
      states[#hashes + 1] = handle:snapshot()
      hashes[#hashes + 1] = states[#hashes + 1]:hash() .. handle:fold()
    end
  end
  return hashes, outcome
end

---@param index integer
---@param keep? boolean for go_back
function orders.rewind(index, keep)
  kept = keep and states[index] or kept
  handle:restore(states[index])
end

---From here on no difference can heal, so the first can be found by halving.
function orders.start_folding()
  handle:start_folding()
end

---Otherwise short moves would be interpreted, and a fault of the translator would not show.
function orders.translate_all()
  handle:translate_all()
end

function orders.go_back()
  handle:restore(assert(kept))
end

---The instruction that comes next.
---@return table
function orders.describe_next()
  handle:probe "none"
  local registers, threads, current = handle:registers(), handle:threads()
  local rip = string.unpack("<i8", registers.rip)
  local place, time_ns, _, instructions = places.locate(handle, rip) --[[@as table]], handle:clock()
  place.rip, place.time_ns, place.instruction = ("0x%x"):format(rip), time_ns, instructions
  place.thread, place.thread_index = current and threads[current].number, current
  place.syscall = place.mnemonic == "syscall" and names.syscall.name[string.unpack("<I4", registers.rax)] or nil
  return place
end

---@param index integer
---@return table<string, string> fields
---@return table<string, string> hashes of the pages that the move changed, by address
function orders.describe_move(index)
  local fields, pages = {}, {}
  for name, bytes in pairs(states[index]:fields()) do
    fields[name] = hex(bytes:reverse())
  end
  for _, address in ipairs(states[index - 1]:changed_pages(states[index])) do
    pages[("%012x"):format(address)] = core.hash(states[index]:page(address))
  end
  return fields, pages
end

---@param index integer
---@param address integer
---@return string
function orders.read_page(index, address)
  return hex(states[index]:page(address // PAGE_BYTES * PAGE_BYTES))
end

---Never returns: the script must not go on with a machine that has been moved.
---@param machine dejavm.core.Machine
---@param from_checker file*
---@param send fun(line: string)
return function(machine, from_checker, send)
  handle = machine
  for line in from_checker:lines() do
    local order = json.decode(line)
    local answer = table.pack(pcall(orders[order[1]], table.unpack(order, 2)))
    send((answer[1] and "" or "trouble ") .. json.encode { table.unpack(answer, 2, answer.n) })
  end
  os.exit(0)
end
