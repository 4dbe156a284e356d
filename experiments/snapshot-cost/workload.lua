-- Starts the guest in guest.c, and tells it which pages to write.
local dejavm = require "dejavm"

local workload = {}

---@class snapshot_cost.Guest
---@field name string
---@field pages integer
---@field stride integer every stride-th page is written

---@param size string
---@param stride? integer
---@return snapshot_cost.Guest
function workload.guest(size, stride)
  return { name = stride and size .. " sparse" or size, pages = dejavm.size(size) // 4096, stride = stride or 1 }
end

---Returns a machine whose guest has filled its memory.
---@param guest snapshot_cost.Guest
---@param engine? string
---@return dejavm.Machine
function workload.start(guest, engine)
  local vm = dejavm.machine {
    program = "build/experiments/snapshot-cost/guest", memory = guest.pages * 4096 + dejavm.size "16M",
    args = { tostring(guest.pages), tostring(guest.stride) }, engine = engine,
  }
  assert(vm:run { mark = "idle" }.reason == "mark", "the guest cannot fill its memory")
  return vm
end

---Makes the guest write to `count` pages. Passing it the request, in its variable `order`, changes one more page.
---@param vm dejavm.Machine
---@param count integer
---@param pattern string
---@param stamp integer decides what is written
function workload.dirty(vm, count, pattern, stamp)
  vm:write("order", string.pack("<I8I8I8", count, pattern == "scattered" and 1 or 0, stamp))
  assert(vm:run { mark = "idle" }.reason == "mark", "the guest stopped early")
end

return workload
