-- A view of one of the user's processes, from outside: its mappings, symbols, memory and stack. A program guest is one
-- such process. A view is good only until its machine runs on or is changed, and using it changes nothing.
local objects = require "dejavm.probes.objects"
local tables = require "dejavm.util.tables"
local validate = require "dejavm.util.validate"

local process = {}

local PAGE_BYTES, NAME_BYTES = 4096, 15

---The code of an object, as one process has mapped it.
---@class dejavm.probes.Code
---@field start integer
---@field finish integer
---@field path string
---@field mapping? dejavm.core.MemoryMapping
---@field object? dejavm.probes.Object|false once it has been opened
---@field elf? dejavm.core.Object
---@field bias? integer

---@class dejavm.probes.Process: dejavm.core.Task
---@field handle dejavm.core.Machine
---@field is_alone? boolean it is a program guest, whose `task` is the number of a thread
---@field threads? dejavm.core.Task[] if it comes from process.list
---@field known_mappings? dejavm.core.MemoryMapping[]
---@field known_code? dejavm.probes.Code[]
---@field landmarks? dejavm.core.Landmarks
local Process = {}
Process.__index = Process

---@param handle dejavm.core.Machine
---@param task dejavm.core.Task
---@return dejavm.probes.Process
function process.of_task(handle, task)
  local view = setmetatable({ handle = handle }, Process)
  for key, value in pairs(task) do
    view[key] = value
  end
  return view
end

---@param handle dejavm.core.Machine
---@return dejavm.probes.Process? # nil for a Linux guest
local function of_program(handle)
  local threads, current, pid = handle:threads()
  for _, thread in ipairs(threads --[[@as table[] ]]) do
    thread.task, thread.thread = thread.number, thread.number
  end
  return current and setmetatable({
    handle = handle, is_alone = true, pid = pid, parent = 1, name = threads[1].name, task = threads[current].number,
    thread = threads[current].number, executions = 1, threads = threads,
  }, Process)
end

---@param handle dejavm.core.Machine
---@return dejavm.probes.Process? # the one whose thread has the CPU, even if it is in the kernel
---@return boolean? is_in_ring_3
function process.running(handle)
  local task, is_in_ring_3 = handle:running_task()
  if task then
    return process.of_task(handle, task), is_in_ring_3
  end
  local alone = of_program(handle)
  return alone, alone ~= nil
end

---Lists the user's processes, the oldest first. Each is seen through its running thread, or else its first.
---@param handle dejavm.core.Machine
---@return dejavm.probes.Process[]
function process.list(handle)
  local list, by_pid, running = { of_program(handle) }, {}, handle:running_task() or {}
  for _, task in ipairs(handle:tasks() or {}) do
    local view = by_pid[task.pid]
    if not view then
      view = process.of_task(handle, task)
      by_pid[task.pid], list[#list + 1], view.threads = view, view, {}
    end
    table.insert(view.threads, task)
    if task.task == running.task then
      view.task, view.thread = task.task, task.thread
    end
  end
  return list
end

---A process is named by its id or that of a thread, or by its name. That is its file's, of which Linux keeps only
---the first 15 bytes.
---@type dejavm.Checker
function process.check_name(value, name)
  return math.type(value) == "integer" and value
    or validate.filled(validate.text(value, name):match "[^/]*$", name):sub(1, NAME_BYTES)
end

---@param task dejavm.core.Task
---@param wanted? string|integer checked; nil stands for any
---@return boolean
function process.is_named(task, wanted)
  return wanted == nil or wanted == task.name or wanted == task.pid or wanted == task.thread
end

---@return dejavm.core.MemoryMapping[]
function Process:mappings()
  if not self.known_mappings then
    self.known_mappings, self.landmarks = self.handle:mappings(self.task)
  end
  return self.known_mappings
end

---@param address integer
---@return dejavm.core.MemoryMapping?
function Process:mapping_at(address)
  for _, mapping in ipairs(self:mappings()) do
    if address >= mapping.start and address < mapping.finish then
      return mapping
    end
  end
end

---@param code dejavm.probes.Code
---@return boolean
local function is_dynamic_linker(code)
  return code.path:find "/ld[-.][^/]*$" ~= nil
end

---Lists the code in the order in which symbols are looked for: the executable, the libraries as they were loaded, which
---is from high addresses to low, and then the dynamic linker.
---@return dejavm.probes.Code[]
function Process:code()
  if self.known_code then
    return self.known_code
  elseif self.is_alone then
    local object, bias = objects.of_program(self.handle)
    local path = self.handle:executable(false).arguments:match "^[^\0]*"
    self.known_code = {
      { start = 0, finish = math.maxinteger, path = path, object = object, elf = object.elf, bias = bias },
    }
    return self.known_code
  end
  local list, ranks = {}, {}
  for _, mapping in ipairs(self:mappings()) do
    if mapping.path and mapping.rights:find "x" then
      local code = { start = mapping.start, finish = mapping.finish, path = mapping.path, mapping = mapping }
      list[#list + 1] = code
      ranks[code] = code.path == self.landmarks.path and 1 or is_dynamic_linker(code) and 3 or 2
    end
  end
  table.sort(list, function(a, b) return ranks[a] < ranks[b] or ranks[a] == ranks[b] and a.start > b.start end)
  self.known_code = list
  return list
end

---@param code dejavm.probes.Code
---@return dejavm.probes.Object?
function Process:open(code)
  if code.object == nil then
    local object = objects.of_mapping(self.handle, assert(code.mapping))
    local address = object and object.elf:code_address(code.mapping.offset)
    code.object = address and object or false
    code.elf, code.bias = object and address and object.elf, address and code.start - address
  end
  return code.object or nil
end

---@param address integer
---@return dejavm.probes.Code? # The data of an object follows its code, so this is the nearest code at or below.
function Process:code_near(address)
  local mapping, nearest = not self.is_alone and self:mapping_at(address), nil
  for _, code in ipairs(self:code()) do
    local is_own = self.is_alone or mapping and (mapping.path == code.path or not mapping.path
      and not mapping.rights:find "x")
    if is_own and code.start <= address and (not nearest or code.start > nearest.start) then
      nearest = code
    end
  end
  return nearest
end

---Exported symbols are searched first, in every object, as the dynamic linker does.
---@param name string
---@return integer? address
---@return integer? size
---@return dejavm.core.SymbolKind?
function Process:symbol(name)
  for _, is_exported_only in ipairs { true, false } do
    for _, code in ipairs(self:code()) do
      local object = (is_exported_only or not is_dynamic_linker(code)) and self:open(code)
      if object then
        local address, size, kind = object:symbol(name, is_exported_only)
        if address then
          return address + code.bias, size, kind
        end
      end
    end
  end
end

---@return string[] names in the executable
function Process:symbol_names()
  local object = self:code()[1] and self:open(self:code()[1])
  return object and object:symbols():symbol_names() or {}
end

---@param address integer
---@return dejavm.core.Place
function Process:locate(address)
  local code = self:code_near(address)
  local object = code and self:open(code)
  if not (code and object) then
    return { object = code and code.path }
  end
  local place = object:place(address - code.bias)
  place.object = (place.symbol or address < code.finish) and code.path or nil
  place.object_address = place.object and address - code.bias
  return place
end

---Reads bytes within one page. One that Linux has not paged in yet has the content of its file, or zeros.
---@param view dejavm.probes.Process
---@param address integer
---@param size integer
---@return string?
local function read_in_page(view, address, size)
  local place = view.handle:translate(view.task, address)
  if place then
    return view.handle:read(place, size)
  end
  local mapping = view:mapping_at(address)
  local file = mapping and mapping.file and objects.open_file(view.handle, mapping)
  local bytes = mapping and file and file.read(mapping.offset + address - mapping.start, size) or ""
  return mapping and bytes .. ("\0"):rep(size - #bytes)
end

---@param address integer
---@param size integer
---@return string bytes fewer than `size` if an address is not mapped
function Process:read(address, size)
  local pieces, finish = {}, address + size
  while address < finish do
    local part = math.min(finish - address, PAGE_BYTES - address % PAGE_BYTES)
    local is_read, bytes
    if self.is_alone then
      is_read, bytes = pcall(self.handle.read, self.handle, address, part)
    else
      is_read, bytes = true, read_in_page(self, address, part)
    end
    if not (is_read and bytes) then
      break
    end
    pieces[#pieces + 1], address = bytes, address + part
  end
  return table.concat(pieces)
end

---@param address integer
---@return string? text up to its NUL
function Process:read_text(address)
  local first = self:read(address, PAGE_BYTES - address % PAGE_BYTES)
  return first:match "^([^\0]*)\0" or self:read(address, PAGE_BYTES):match "^([^\0]*)\0"
end

---@class dejavm.Frame: dejavm.core.Place
---@field address integer

---One address stands for several frames if functions were inlined there. Each is at the line that calls the one before.
---@param view dejavm.probes.Process
---@param address integer
---@param frames dejavm.Frame[]
local function add_frames(view, address, frames)
  local outer, code = tables.merged(view:locate(address), { address = address }), view:code_near(address)
  local object = code and outer.file and outer.offset ~= 0 and view:open(code)
  for _, call in ipairs(code and object and object:symbols():inlined(address - code.bias) or {}) do
    frames[#frames + 1] = tables.merged(outer, { symbol = call.symbol })
    outer.file, outer.line = call.file, call.line
  end
  frames[#frames + 1] = outer
end

---Objects are opened only as the stack is found to lead through them, since some are very large.
---@return dejavm.Frame[] frames the innermost first
function Process:backtrace()
  local opened, is_tried = {}, {}
  local addresses
  repeat
    addresses = self.handle:unwind(self.task, opened)
    local next_code
    for _, address in ipairs(addresses) do
      local code = self:code_near(address)
      next_code = next_code or code and not is_tried[code] and code
    end
    if next_code then
      is_tried[next_code], opened[#opened + 1] = true, self:open(next_code) and next_code
    end
  until not next_code
  local frames = {}
  for _, address in ipairs(addresses) do
    add_frames(self, address, frames)
  end
  return frames
end

return process
