-- A checkpoint costs the pages that changed before it, so those who make them space them by that.
local checkpoints = {}

local last_states = setmetatable({}, { __mode = "k" }) ---@type table<dejavm.core.Machine, dejavm.core.Snapshot>

---Since the last call. It depends on the states alone, so every process gets the same answer.
---@param handle dejavm.core.Machine
---@return integer
function checkpoints.pages_changed(handle)
  local last, now = last_states[handle], handle:snapshot()
  last_states[handle] = now
  local count = last and #last:changed_pages(now) or 0
  if last then
    last:close()
  end
  return count
end

---The state at the last call of pages_changed.
---@param handle dejavm.core.Machine
---@return dejavm.core.Snapshot?
function checkpoints.last_state(handle)
  return last_states[handle]
end

return checkpoints
