-- What the explorer looks for, and what it needs of the program or script that it runs.

local failures = {}

-- Seeds are below this, so that any reader of JSON keeps them whole.
failures.SEEDS = 1 << 53

---@alias dejavm.explore.Draw fun(limit: integer): integer

---What decides one run.
---@class dejavm.explore.Plan
---@field seed integer
---@field is_sliced? boolean a program guest's threads also get the seed's own short time slices
---@field holds dejavm.explore.Hold[] in order
---@field faults dejavm.Fault[]

---A preemption: before this instruction, its thread is stopped and held back.
---@class dejavm.explore.Hold
---@field instruction integer
---@field thread integer
---@field duration_ns integer

---@class dejavm.explore.Failure
---@field kind "exit"|"crash"|"deadlock"|"hang"|"assertion"|"test"
---@field message string
---@field cause string equal for failures that look alike

---@class dejavm.explore.Target
---@field identity string differs if the runs would
---@field command string[]
---@field run fun(self: any, below: dejavm.explore.Draw, run: integer): dejavm.explore.Plan, any
---@field try fun(self: any, plan: dejavm.explore.Plan): dejavm.explore.Failure?
---@field perform function tries a plan from the very beginning, after calling its second argument to have that
---recorded; gives the failure, the fields of the recording that say how it ended, and the places of the holds

---Numbers in a message vary from run to run, except that of a source line.
---@param kind string
---@param message string
---@param cause? string what tells it from others of its kind; by default the message
---@return dejavm.explore.Failure
function failures.make(kind, message, cause)
  local lines = {}
  for line in (cause or message):gmatch "%a:(%d+)" do
    lines[#lines + 1] = line
  end
  cause = (cause or message):match "^[^\n]*":gsub("0x%x+", "N"):gsub("%d+", "N")
  return { kind = kind, message = message, cause = ("%s %s %s"):format(kind, lines[1] or "", cause) }
end

---@param subject dejavm.Machine|dejavm.World
---@return dejavm.explore.Failure? failure for the assertion that failed first
function failures.of_assertions(subject)
  local first
  for _, property in ipairs(subject:properties()) do
    first = property.failed and (not first or property.time_ns < first.time_ns) and property or first
  end
  return first and {
    kind = "assertion", cause = "assertion " .. first.name,
    message = ("%s '%s'%s"):format(first.kind, first.name,
      first.file and (" (%s:%s)"):format(first.file, first.line) or ""),
  }
end

return failures
