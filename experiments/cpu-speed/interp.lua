-- The interpreter would need minutes for the workloads, so it runs evenly spaced slices of each.
local dejavm = require "dejavm"
local workloads = require "workloads"

local ONE_IN = 20

---The soft engine runs the whole workload, and must agree with the interpreter after each slice.
---@param workload cpu_speed.Workload
---@param slice integer The number of instructions in each slice.
---@return number seconds The time that the whole workload would take at the speed measured in the slices.
---@return integer instructions The length of the whole workload.
return function(workload, slice)
  local soft <close> = dejavm.machine {
    program = "busybox", args = { "sh", "-c", workload.script }, with = workload.with,
    memory = workloads.memory(workload), linux = true, engine = "soft",
  }
  local first = soft:run { boot = true }.instructions
  local booted <close> = soft:snapshot()
  local interp <close> = booted:branch { engine = "interp" }
  local seconds, sampled = 0, 0
  local stop = soft:run { instructions = slice * ONE_IN // 2 }
  while stop.reason == "instructions" do
    local start <close> = soft:snapshot()
    interp:restore(start)
    local began = dejavm.host_time()
    sampled = sampled + interp:run { instructions = slice }.instructions - stop.instructions
    seconds = seconds + dejavm.host_time() - began
    soft:run { instructions = slice }
    assert(soft:hash().state == interp:hash().state, "soft and interp disagree on " .. workload.name)
    stop = soft:run { instructions = slice * (ONE_IN - 1) }
  end
  assert(stop.status == 0 and sampled > 0, workload.name .. " failed, or is too short to sample")
  return seconds / sampled * (stop.instructions - first), stop.instructions - first
end
