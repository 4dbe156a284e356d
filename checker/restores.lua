-- Tests snapshots, in the last replica. Comparing runs cannot find a snapshot bug, because runs that restore at the
-- same places make the same mistakes. So this compares a restored machine with its snapshot, and a new snapshot with
-- the memory that it was taken of.
local core = require "dejavm.core"
local explain = require "dejavm.checker.explain"
local settings = require "dejavm.util.settings"

local restores = {}

-- Without --exact, the tests may take this many seconds of processor time, plus this share of the run's own.
local FREE_SECONDS, SHARE = 0.15, 0.05

local cpu_time, spent = os.clock, 0 -- This is the original function, which sources.lua later replaces.

---@return integer nanoseconds
local function time_left()
  return settings.exact and 1 << 62 or math.floor((FREE_SECONDS + SHARE * cpu_time() - spent) * 1e9)
end

---@param handle dejavm.core.Machine
---@param snapshot dejavm.core.Snapshot
---@param is_restored boolean The machine was restored from the snapshot. Otherwise the snapshot was just taken of it.
---@return dejavm.Divergence?
local function compare_memory(handle, snapshot, is_restored)
  local address, bytes = handle:first_unlike_page(snapshot, math.max(time_left(), 0))
  return address and explain.lost_page(address, snapshot:page(address), bytes, is_restored)
end

---@param handle dejavm.core.Machine It has just been restored from the snapshot.
---@param snapshot dejavm.core.Snapshot
---@return dejavm.Divergence?
local function compare_fields(handle, snapshot)
  local now = handle:snapshot()
  local found = now:hash() ~= snapshot:hash() and explain.lost_fields(snapshot:fields(), now:fields()) or nil
  now:close()
  return found
end

---@param handle dejavm.core.Machine
---@return dejavm.Divergence?
local function try_snapshot(handle)
  local snapshot = handle:snapshot()
  local fresh = snapshot:branch { engine = "interp" }
  local found = compare_fields(fresh, snapshot) or compare_memory(handle, snapshot, false)
  fresh:close()
  snapshot:close()
  return found
end

---@param test fun(handle: dejavm.core.Machine, ...: any): dejavm.Divergence?
---@param handle dejavm.core.Machine
---@param ... any
---@return dejavm.Divergence?
local function if_time_allows(test, handle, ...)
  local began = cpu_time()
  local found = time_left() > 0 and test(handle, ...) or nil
  spent = spent + cpu_time() - began
  return found
end

---@param found? dejavm.Divergence
---@param handle dejavm.core.Machine
---@return dejavm.Divergence?
local function placed(found, handle)
  if found then
    local time_ns, _, instructions = handle:clock()
    found.time_ns, found.instruction = time_ns, instructions
    found.file, found.line = core.script_line()
  end
  return found
end

---@param handle dejavm.core.Machine
---@return dejavm.Divergence?
function restores.at_checkpoint(handle)
  return placed(if_time_allows(try_snapshot, handle), handle)
end

---Tests a restore or a branch that the script itself has made.
---@param handle dejavm.core.Machine
---@param snapshot dejavm.core.Snapshot
---@return dejavm.Divergence?
function restores.after(handle, snapshot)
  return placed(compare_fields(handle, snapshot) or if_time_allows(compare_memory, handle, snapshot, true), handle)
end

return restores
