-- A job tells init what to run. It is a sequence of strings that each end with NUL, and guest/init/job.c reads it.
local validate = require "dejavm.util.validate"

local job = {}

---@class dejavm.linux.Job
---@field mode "run"|"terminal"|"symbols"|"node"|"put"|"get"|"export"
---@field user? string
---@field start_ns? integer where the wall clock starts
---@field directory string
---@field program string
---@field arguments string[]
---@field variables table<string, string>

---@param plain dejavm.linux.Job
---@return string
function job.encode(plain)
  local mode = plain.mode
  if plain.user or plain.start_ns then
    mode = ("%s %d %s"):format(mode, (plain.start_ns or 0) // 1000000000, plain.user or "")
  end
  local strings = { mode, plain.directory, plain.program, #plain.arguments }
  table.move(plain.arguments, 1, #plain.arguments, #strings + 1, strings)
  for _, name in ipairs(validate.sorted_keys(plain.variables)) do
    strings[#strings + 1] = name .. "=" .. plain.variables[name]
  end
  return table.concat(strings, "\0") .. "\0"
end

---The bytes may come from a file, so whatever is missing is given a harmless value.
---@param bytes string
---@return dejavm.linux.Job
function job.decode(bytes)
  local strings, variables = {}, {}
  for text in bytes:gmatch "([^\0]*)\0" do
    strings[#strings + 1] = text
  end
  local last_argument = 4 + math.max(0, math.min(math.tointeger(tonumber(strings[4] or "")) or 0, #strings - 4))
  for i = last_argument + 1, #strings do
    local name, value = strings[i]:match "^([^=]*)=?(.*)$"
    variables[name] = value
  end
  local mode, user = (strings[1] or "run"):match "^(%S*) ?%S* ?(.*)$"
  return {
    mode = mode, user = user ~= "" and user or nil, directory = strings[2] or "/", program = strings[3] or "",
    arguments = table.move(strings, 5, last_argument, 1, {}), variables = variables,
  }
end

return job
