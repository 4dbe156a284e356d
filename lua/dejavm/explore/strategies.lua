-- A strategy fills in a plan that has only its seed, makes that run, and gives its failure if it has one.
local machine = require "dejavm.machine"

---@alias dejavm.explore.Strategy fun(program: dejavm.explore.Program, plan: dejavm.explore.Plan, below: function): any

-- A survey looks at each instruction, so of a long run it sees only a stretch.
local SURVEYED_STEPS, SHORT_RUN = 2000000, 50000000
local MOST_HOLDS, MILLISECOND = 3, 1000000

---In Linux a hold must outlast a tick of the kernel's timer and the thread's own time slice.
---@param program dejavm.explore.Program
---@param below dejavm.explore.Draw
---@return integer
local function draw_duration_ns(program, below)
  return program.is_linux and 8 * MILLISECOND << below(5) or 64000 << 2 * below(6)
end

---@type table<string, dejavm.explore.Strategy>
local strategies = {}

-- Preemptions that are even over time.
function strategies.random(program, plan, below)
  plan.is_sliced = not program.is_linux
  program:begin(plan)
  local now = select(3, program.vm:time())
  for i = 1, program.is_linux and 1 + below(MOST_HOLDS) or 0 do
    plan.holds[i] = {
      instruction = now + below(math.max(program.start + program.length - now, 1)), thread = 1,
      duration_ns = draw_duration_ns(program, below),
    }
  end
  table.sort(plan.holds, function(a, b) return a.instruction < b.instruction end)
  return program:try(plan)
end

---Runs on to the end, and comes back with a place for the next hold.
---@param program dejavm.explore.Program
---@param below dejavm.explore.Draw
---@return dejavm.explore.Failure?
---@return dejavm.explore.Hold?
local function survey(program, below)
  local vm, now = program.vm, select(3, program.vm:time())
  local left = program.start + program.length - now
  if left > SHORT_RUN and below(4) > 0 then
    program:run_on(now + below(left))
  end
  local here <close> = vm:snapshot()
  local stop, instruction, thread = machine.handle_of(vm):survey(below(1 << 62), SURVEYED_STEPS,
    function() return program:run_on() end)
  local failure = program:judge(stop)
  vm:restore(here)
  return failure,
    instruction and { instruction = instruction, thread = thread, duration_ns = draw_duration_ns(program, below) }
end

-- A few preemptions, each at a place that a survey of the run so far has picked.
function strategies.sites(program, plan, below)
  program:begin(plan)
  for i = 1, 1 + below(MOST_HOLDS) do
    local failure, hold = survey(program, below)
    if failure or not hold or not program:hold(hold) then
      return failure
    end
    plan.holds[i] = hold
  end
  return program:judge(program:run_on())
end

-- Some bugs need many preemptions, wherever they fall.
function strategies.mixed(program, plan, below)
  return strategies[below(8) == 0 and "random" or "sites"](program, plan, below)
end

return strategies
