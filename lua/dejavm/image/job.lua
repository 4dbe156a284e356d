-- What init is to run, as guest/init/job.c reads it.
local validate = require "dejavm.util.validate"

---@class dejavm.linux.Job
---@field mode "run"|"terminal"|"symbols"|"node"|"put"|"get"
---@field directory string
---@field program string
---@field arguments string[]
---@field variables table<string, string>

---@param job dejavm.linux.Job
---@return string
return function(job)
  local strings = { job.mode, job.directory, job.program, #job.arguments }
  table.move(job.arguments, 1, #job.arguments, #strings + 1, strings)
  for _, name in ipairs(validate.sorted_keys(job.variables)) do
    strings[#strings + 1] = name .. "=" .. job.variables[name]
  end
  return table.concat(strings, "\0") .. "\0"
end
