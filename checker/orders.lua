-- An order is something that the checker has a machine do while it searches for a difference. The methods of `Orders`
-- are the orders. A replica receives [name, arguments...] as JSON, and answers with a JSON list. Once it takes orders,
-- its script does not run any more.
local core = require "dejavm.core"
local hex = require "dejavm.util.hex"
local json = require "dkjson"
local names = require "dejavm.util.names"
local places = require "dejavm.image.places"
local process = require "dejavm.probes.process"

local PAGE_BYTES = 4096
local DEJAVM_SYSCALL = 0xde7a -- This is defined in guest/dejavm.h.
local RETURNS, SYSCALL_BYTES = { sysret = true, iretq = true }, 2

---@class dejavm.Orders
---@field handle dejavm.core.Machine
---@field states dejavm.core.Snapshot[] The state after each move of the last `advance`. Index 0 is where it began.
---@field kept? dejavm.core.Snapshot The state that `go_back` restores.
local Orders = {}
Orders.__index = Orders

function Orders:drop_states()
  for _, snapshot in pairs(self.states) do
    snapshot:close()
  end
  self.states = {}
end

---@param stride string|integer A kind of probe, or a number of instructions.
---@param index integer
---@param patience_ns integer
---@return string outcome
function Orders:move(stride, index, patience_ns)
  if stride == "prefix" then -- Each move runs from the start again, without a stop, and one instruction further.
    self.handle:restore(self.states[0])
    stride = index
  end
  if type(stride) == "number" then
    local _, _, instructions = self.handle:clock()
    local stop = self.handle:run { instruction_limit = instructions + stride }
    return stop.reason == "instructions" and "moved" or "ended"
  elseif stride ~= "exit" then
    return self.handle:probe(stride --[[@as string]], patience_ns)
  elseif index % 2 == 1 then -- An exit takes two moves: the first reaches it, and the second serves it.
    local outcome = self.handle:probe("exit", patience_ns)
    return outcome == "at exit" and "moved" or outcome
  end
  local _, exits = self.handle:clock()
  self.handle:run { exit_limit = exits + 1 }
  return "moved"
end

---Makes some moves, and keeps the state after each. So the very run that diverged can be examined, and no second run
---has to diverge in the same way.
---@param stride string|integer
---@param count integer
---@param patience_ns integer
---@return string[] hashes One for each move that was made.
---@return string outcome How the last move ended.
function Orders:advance(stride, count, patience_ns)
  self:drop_states()
  self.states[0] = self.handle:snapshot()
  local hashes, outcome = {}, "moved"
  while #hashes < count and outcome == "moved" do
    outcome = self:move(stride, #hashes + 1, patience_ns)
    if outcome ~= "gave up" then
      self.states[#hashes + 1] = self.handle:snapshot()
      hashes[#hashes + 1] = self.states[#hashes + 1]:hash() .. self.handle:fold()
    end
  end
  return hashes, outcome
end

---@param index integer
function Orders:rewind(index)
  self.handle:restore(self.states[index])
end

---Saves the present state for `go_back`.
function Orders:keep()
  if self.kept then
    self.kept:close()
  end
  self.kept = self.handle:snapshot()
end

---From here on, a difference stays in the hash even if it is overwritten, so bisection finds the first one.
function Orders:start_folding()
  self.handle:start_folding()
end

---Without this, short moves would be interpreted, and a bug in the translator would not show.
function Orders:translate_all()
  self.handle:translate_all()
end

function Orders:go_back()
  self.handle:restore(assert(self.kept))
end

---Describes the instruction that will be executed next.
---@return table
function Orders:describe_next()
  self.handle:probe "none"
  local registers, threads, current = self.handle:registers(), self.handle:threads()
  local rip = string.unpack("<i8", registers.rip)
  local place = places.locate(self.handle, rip) --[[@as table]]
  local task, _, number = self.handle:running_task()
  -- In Linux, DejaVM gives a process a value from a source as the kernel returns to it. The place of that is the call.
  local returned = task and RETURNS[place.mnemonic] and names.syscall.name[number]
  local starts_program = returned == "execve" or current and rip == self.handle:executable(false).entry
  if task and returned then
    rip = string.unpack("<i8", self.handle:task_registers(task.task).rip) - (starts_program and 0 or SYSCALL_BYTES)
    place = places.locate(self.handle, rip) --[[@as table]]
  end
  local view = process.running(self.handle)
  place.process, place.backtrace, place.starts_program = view and view.name, view and view:backtrace(), starts_program
  local time_ns, _, instructions = self.handle:clock()
  place.rip, place.time_ns, place.instruction = ("0x%x"):format(rip), time_ns, instructions
  place.thread, place.thread_index = current and threads[current].number, current
  local call = place.mnemonic == "syscall" and (returned and number or string.unpack("<I4", registers.rax))
  place.syscall, place.is_hypercall = call and names.syscall.name[call] or nil, call == DEJAVM_SYSCALL
  return place
end

---@param index integer
---@return table<string, string> fields
---@return table<string, string> hashes Those of the pages that the move changed, by address.
function Orders:describe_move(index)
  local fields, pages = {}, {}
  for name, bytes in pairs(self.states[index]:fields()) do
    fields[name] = hex.encode(bytes:reverse())
  end
  for _, address in ipairs(self.states[index - 1]:changed_pages(self.states[index])) do
    pages[("%012x"):format(address)] = core.hash(self.states[index]:page(address))
  end
  return fields, pages
end

---@param index integer
---@param address integer
---@return string
function Orders:read_page(index, address)
  return hex.encode(self.states[index]:page(address // PAGE_BYTES * PAGE_BYTES))
end

local orders = {}

---A follower takes orders for one machine, which may be in this process or in a replica.
---@class dejavm.Follower
---@field send fun(self: any, order: any[])
---@field answer fun(self: any): ...
---@field ask fun(self: any, ...: any): ...

---@param handle dejavm.core.Machine
---@return dejavm.Follower
function orders.in_process(handle)
  local own, answer = setmetatable({ handle = handle, states = {} }, Orders), {}
  local function ask(_, name, ...) return own[name](own, ...) end
  return {
    ask = ask, send = function(self, order) answer = table.pack(ask(self, table.unpack(order))) end,
    answer = function() return table.unpack(answer, 1, answer.n) end,
  }
end

---Takes the checker's orders, and then exits. The script must not go on, because its machine has been moved.
---@param handle dejavm.core.Machine
---@param from_checker file*
---@param send fun(line: string)
function orders.serve(handle, from_checker, send)
  local follower = orders.in_process(handle)
  for line in from_checker:lines() do
    local answer = table.pack(pcall(follower.ask, follower, table.unpack((json.decode(line)))))
    send((answer[1] and "" or "trouble ") .. json.encode { table.unpack(answer, 2, answer.n) })
  end
  os.exit(0)
end

return orders
