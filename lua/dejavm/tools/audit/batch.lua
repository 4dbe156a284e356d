-- Executes the segments of many cases in parallel. Segments with the same key share one task, which is executed once.
--
-- Tasks start in the order of their steps, and a task is killed once all of its cases have a verdict. A run from a
-- false keyframe may never end. But the run before it does end, fails to reach that keyframe, and so rejects the case.
local Executor = require "dejavm.tools.audit.executor"
local segments = require "dejavm.tools.audit.segments"
local workers = require "dejavm.util.workers"

---@class dejavm.audit.Task
---@field number integer
---@field segment dejavm.audit.Segment
---@field cases dejavm.audit.Case[] The cases that need its outcome.
---@field is_started? boolean
---@field outcome? dejavm.audit.Outcome
---@field problem? string

---@param cases dejavm.audit.Case[]
---@return dejavm.audit.Task[]
---@return { case: dejavm.audit.Case, task: dejavm.audit.Task }[] queue It has an item for every step.
local function assign_tasks(cases)
  local tasks, queue, by_key = {}, {}, {}
  for _, case in ipairs(cases) do
    for _, step in ipairs(case.verdict and {} or case.steps) do
      local key = segments.key(step.segment)
      local task = by_key[key] or { number = #tasks + 1, segment = step.segment, cases = {} }
      tasks[task.number], by_key[key], step.task = task, task, task
      table.insert(task.cases, case)
      table.insert(queue, { case = case, task = task })
    end
  end
  return tasks, queue
end

---@param task dejavm.audit.Task
---@return boolean
local function is_needed(task)
  for _, case in ipairs(task.cases) do
    if not case.verdict then
      return true
    end
  end
  return false
end

---Gives every case its verdict.
---@param cases dejavm.audit.Case[]
---@param engine string
---@param jobs? integer
---@return integer executed How many segments were executed.
return function(cases, engine, jobs)
  local tasks, queue = assign_tasks(cases)
  local executor, taken, executed = Executor.new(engine), 0, 0
  local pool <close> = workers.pool(jobs, function(number) return executor:execute(tasks[number].segment) end)
  for _, case in ipairs(cases) do
    case:advance()
  end
  while true do
    while taken < #queue and pool:has_room() do
      taken = taken + 1
      local task = queue[taken].task
      if not task.is_started and not queue[taken].case.verdict then
        task.is_started = true
        pool:submit(task.number)
      end
    end
    local number, outcome, problem = pool:wait()
    if not number then
      return executed
    end
    tasks[number].outcome, tasks[number].problem, executed = outcome, problem, executed + 1
    for _, case in ipairs(tasks[number].cases) do
      case:advance()
    end
    pool:cancel(function(busy) return not is_needed(tasks[busy]) end)
  end
end
