-- The cache of finished boots. It is used only where the result is the same as without it: for a machine that has not
-- run, that nothing has been done to, and whose run would go through the whole boot anyway.
local cache = require "dejavm.util.cache"
local core = require "dejavm.core"
local names = require "dejavm.util.names"

local boot = {}

local MOST_ENTRIES, NEVER_NS = 8, 1 << 62
local FAULT_KIND_AT = 41 -- A struct entry comes first, and then the time of the fault.

---Returns the name of a boot in the cache. The name depends on the build of DejaVM, because another build might boot
---differently.
---@param identity table<string, any>
---@return string
local function entry_name(identity)
  local executable = assert(core.map_file "/proc/self/exe", "cannot read /proc/self/exe")
  local name = "boot-" .. core.hash(identity.boot .. identity.cpu .. core.hash(executable))
  executable:close()
  return name
end

---Each kernel, size of memory and build of DejaVM has its own boot, so the oldest are dropped.
local function drop_old_entries()
  local entries = {}
  for _, name in ipairs(core.list_directory(cache.directory()) or {}) do
    local status = name:match "^boot%-" and core.file_status(cache.path(name))
    entries[#entries + 1] = status and { path = cache.path(name), time = status.time_ns } or nil
  end
  table.sort(entries, function(a, b) return a.time > b.time end)
  for i = MOST_ENTRIES + 1, #entries do
    os.remove(entries[i].path)
  end
end

---Such a fault only waits in the state until a process of the user's makes its call.
---@param kind integer
---@param record string
---@return boolean
local function is_fault_on_call(kind, record)
  local fault = kind == names.entry.number.fault and names.fault.name[string.unpack("<i8", record, FAULT_KIND_AT)]
  return fault == "fail" or fault == "short"
end

---@param handle dejavm.core.Machine
---@return boolean
local function is_untouched(handle)
  for _, record in ipairs(handle:history "journal") do
    local _, _, kind = string.unpack("<i8i8i8", record) -- struct entry
    if kind ~= names.entry.number.seed and kind ~= names.entry.number.vary and not is_fault_on_call(kind, record) then
      return false
    end
  end
  return true
end

---@param handle dejavm.core.Machine
---@param limits table<string, any>
---@return boolean
local function is_within(handle, limits)
  local now_ns, _, instructions = handle:clock()
  return now_ns < limits.deadline_ns and instructions < (limits.instruction_limit or math.maxinteger)
end

---Moves a machine to the end of its boot, if the cache may be used for it.
---@param handle dejavm.core.Machine
---@param limits table<string, any> of the run that is about to start
---@return dejavm.Stop? stop if that is the end of the run
function boot.skip(handle, limits)
  local identity = handle:identity()
  if not identity.boot or identity.leaks ~= 0 or limits.exit_limit or not is_untouched(handle) then
    return nil
  end
  local path = cache.prepare(entry_name(identity))
  local has_limits = limits.instruction_limit or limits.deadline_ns < NEVER_NS
  local start = has_limits and handle:snapshot()
  handle:take_changed_count(true) -- Here and below, so that no count tells whether the cache was used.
  local is_loaded = handle:load_boot(path)
  if start then
    if is_loaded and not is_within(handle, limits) then
      handle:restore(start)
      is_loaded = false
    end
    start:close()
  end
  if not is_loaded then
    local stop = handle:run {
      boot = true, deadline_ns = limits.deadline_ns, instruction_limit = limits.instruction_limit,
    }
    if stop.reason ~= "boot" then
      return stop
    end
    local is_saved, problem = handle:save_boot(path)
    if not is_saved then
      cache.warn_unwritable(problem)
    end
    drop_old_entries()
  end
  handle:take_changed_count(true)
  if limits.boot then
    local time_ns, _, instructions = handle:clock()
    return { reason = "boot", time_ns = time_ns, instructions = instructions }
  end
end

return boot
