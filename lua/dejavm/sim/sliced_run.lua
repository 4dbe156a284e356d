-- Makes many short runs of one machine look like one to the observer, for whom each checkpoint has a cost.
local settings = require "dejavm.util.settings"

---@param observer dejavm.Observer
---@return dejavm.Observer # that passes on only the checkpoints that were asked for
local function thinned(observer)
  local due_exits, due_instructions
  local function checkpoint(handle)
    local _, exits, instructions = handle:clock()
    if due_exits and (exits >= due_exits or due_instructions and instructions >= due_instructions) then
      due_exits = nil
      observer.checkpoint(handle)
    end
  end
  local function next_checkpoint(handle)
    if not due_exits then
      due_exits, due_instructions = observer.next_checkpoint(handle)
    end
    return due_exits, due_instructions
  end
  return {
    call = observer.call, checkpoint = checkpoint, next_checkpoint = observer.next_checkpoint and next_checkpoint,
  }
end

---@generic T
---@param handle dejavm.core.Machine
---@param run_slices fun(): T
---@return T
return function(handle, run_slices)
  local observer = settings.observer
  if not observer then
    return run_slices()
  end
  settings.observer = thinned(observer)
  local _ <close> = setmetatable({}, { __close = function() settings.observer = observer end })
  local result = run_slices()
  observer.checkpoint(handle)
  return result
end
