-- Opens all leaks and plugs them one by one, in several orders. After each step it compares two runs of each workload.
local core = require "dejavm.core"
local leaks = require "dejavm.image.leaks"
local runs = require "runs"

---@type leak_matrix.Workload[]
local WORKLOADS = {
  { name = "sha256sum", words = { "busybox", "sha256sum", "/dev/null" } },
  { name = "ls", words = { "busybox", "ls", "-l", "/dev/null", "/dev/zero" } },
  { name = "bank", words = { "build/guest/bank" } },
  { name = "all lessons", words = { "lab/mystery/run.lua", "build/lab/mystery" } },
}

---@param seed integer
---@return string[]
local function shuffled_leaks(seed)
  local order, draw = {}, core.random_stream(seed, "order")
  for i, leak in ipairs(leaks.all) do
    table.insert(order, 1 + draw(i), leak.name)
  end
  return order
end

---@param lab dejavm.Lab
return function(lab)
  local rows, orders = {}, lab.quick and 1 or 6
  for _, workload in ipairs(lab.quick and { WORKLOADS[2] } or WORKLOADS) do
    for plugged = 0, #leaks.all, lab.quick and #leaks.all or 1 do
      local identical = 0
      for seed = 1, orders do
        local open = table.move(shuffled_leaks(seed), plugged + 1, #leaks.all, 1, {})
        identical = identical + (next((runs.compare(workload, "soft", open))) and 0 or 1)
      end
      rows[#rows + 1] = { workload = workload.name, plugged = plugged, pairs = orders, identical = identical }
    end
  end
  lab:save("leaky-boat", rows, { "workload", "plugged", "pairs", "identical" })
  lab:plot "leaky-boat"
end
