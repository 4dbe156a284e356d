-- Turns a verdict into the clues for a mystery. The student is told where the runs part and which values differ. All
-- that would name the leak is hidden: the instruction, the names of fields, the script's sources and the cause.
local tables = require "dejavm.util.tables"

local mystery = {}

local HIDDEN = "This is a mystery, so the cause is left for you to find. --reveal shows the whole verdict."

---@param found dejavm.Divergence
---@return string
local function clue(found)
  if found.kind == "restore" then
    return "A snapshot and its machine should be equal, but they differ in these values."
  elseif found.kind == "script" then
    return found.argument and ("The script gave this call a different %s in each run."):format(found.argument)
      or "The script did something different in each run."
  elseif found.rip then
    return "The runs were equal before this instruction, and differ in these values after it."
  end
  return "The runs differ, but the checker did not find the instruction."
end

---@param found dejavm.Divergence
---@return dejavm.Divergence
function mystery.clues(found)
  local shown = tables.merged(found, { cause = clue(found) .. "\n" .. HIDDEN, fields = {} })
  shown.text, shown.source, shown.backtrace = found.text and "(hidden)", nil, nil
  for i, field in ipairs(found.fields or {}) do
    shown.fields[i] = { name = "field " .. i, a = field.a, b = field.b }
  end
  return shown
end

return mystery
