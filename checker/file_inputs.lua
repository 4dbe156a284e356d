-- Names the part or the file that differs between the inputs of two recorded machines.
local answers = require "dejavm.files.answers"
local notes = require "dejavm.files.notes"

local file_inputs = {}

local PHRASES = {
  [answers.STATUS] = "the file %s", [answers.LISTING] = "the listing of the directory %s",
  [answers.PIECE] = "the content of %s", [answers.RANK] = "the modification time of %s, in relation to other files",
}

---@param answer dejavm.core.Answer of kind STATUS
---@return string
local function describe_status(answer)
  local status = answers.status(answer)
  if not status then
    return "missing"
  elseif status.kind == "link" then
    return "a link to " .. status.target
  end
  return ("a %s of %d bytes with mode %o"):format(status.kind, status.size, status.mode)
end

---@param ours dejavm.core.Answer of kind LISTING
---@param theirs dejavm.core.Answer
---@return string? name that only the first has
local function extra_name(ours, theirs)
  local others = answers.listing(theirs)
  for name in pairs(answers.listing(ours)) do
    if not others[name] then
      return name
    end
  end
end

---@param ours dejavm.core.Answer
---@param theirs dejavm.core.Answer to the same question
---@param names string[] of the two recordings
---@return string
local function describe(ours, theirs, names)
  local text = PHRASES[ours.kind]:format(ours.path)
  if ours.kind == answers.STATUS and describe_status(ours) ~= describe_status(theirs) then
    return ("%s: %s in %s, and %s in %s"):format(text, describe_status(ours), names[1], describe_status(theirs),
      names[2])
  end
  for side, pair in ipairs(ours.kind == answers.LISTING and { { ours, theirs }, { theirs, ours } } or {}) do
    local name = extra_name(pair[1], pair[2])
    if name then
      return ("%s: only %s has %s"):format(text, names[side], name)
    end
  end
  return text
end

-- A script's histories share their answers, so each pair of those is compared once.
local compared = {} ---@type table<userdata, table<userdata, string|false>>

---A file that was edited also has a new time, so the order of times is named only if nothing else differs.
---@param ours dejavm.core.Answers
---@param theirs dejavm.core.Answers
---@param names string[]
---@return string|false
local function first_difference(ours, theirs, names)
  local of_times = false ---@type string|false
  for answer in answers.each(ours) do
    local other = theirs:find(answer.kind, answer.number, answer.path)
    if other and answers.visible_part(answer.kind, answers.as_given(ours, answer))
      ~= answers.visible_part(other.kind, answers.as_given(theirs, other)) then
      if answer.kind ~= answers.RANK then
        return describe(answer, other, names)
      end
      of_times = of_times or describe(answer, other, names)
    end
  end
  return of_times
end

---@param a dejavm.core.Machine
---@param b dejavm.core.Machine
---@param names string[] of their recordings
---@return string? phrase for the first question that both guests asked, and to which they got different answers
function file_inputs.differing_file(a, b, names)
  local ours, theirs = a:answers(), b:answers()
  if not (ours and theirs) then
    return nil
  end
  local results = compared[ours:identity()] or {}
  if results[theirs:identity()] == nil then
    compared[ours:identity()], results[theirs:identity()] = results, first_difference(ours, theirs, names)
  end
  return results[theirs:identity()] or nil
end

---@param handle dejavm.core.Machine
---@param part "kernel"|"init"
---@return string? name of that part of a Linux guest
function file_inputs.part(handle, part)
  return notes.get(handle:notes(), part)[1]
end

return file_inputs
