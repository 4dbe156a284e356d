-- Binds a run's files in its trace. A guest asks for files as it runs (vmm/files/answers.h), and the answers fall into
-- two parts. The early ones come before anything else has entered the machine, so `dejavm digest` can find them too,
-- and they are part of the image's digest. The late ones may depend on the input, and the trace lists them.
local answers = require "dejavm.files.answers"
local core = require "dejavm.core"
local frozen = require "dejavm.files.frozen"
local hex = require "dejavm.util.hex"

local files = {}

files.EARLY_NS = 5000000000 -- No answer after this time is early; see vmm/machine/files.h.

---@alias dejavm.audit.File { path: dejavm.audit.Text, kind: string, number: string, hash: string }

---@class dejavm.audit.Files
---@field early string the digest of the early answers
---@field late string the digest of the others
---@field list dejavm.audit.File[] those others

local KINDS = { status = answers.STATUS, listing = answers.LISTING, piece = answers.PIECE, rank = answers.RANK }

---@param file dejavm.audit.File
---@return string
local function path_of(file)
  return type(file.path) == "string" and file.path --[[@as string]] or hex.decode(file.path.hex)
end

---@param list dejavm.audit.File[]
---@return string
function files.digest(list)
  local lines = {}
  for i, file in ipairs(list) do
    lines[i] = string.pack("s4s4s4s4", file.kind, file.number, path_of(file), file.hash)
  end
  return core.digest(table.concat(lines))
end

-- The keys keep the answers alive, so that no others can get the same identity.
local described = {} ---@type table<userdata, { known: dejavm.core.Answers, files: dejavm.audit.Files }>

---@param origin dejavm.core.Snapshot whose machine has done all its asking
---@return dejavm.audit.Files? # nil for a machine that was given all its files at the start
function files.of(origin)
  local known = origin:answers()
  if known and not described[known:identity()] then
    local _, early_count = known:count()
    local early, late = {}, {}
    for answer in answers.each(known) do
      table.insert(#early < early_count and early or late, {
        path = utf8.len(answer.path) and answer.path or { hex = hex.encode(answer.path) },
        kind = answers.KIND_NAMES[answer.kind], number = ("%x"):format(answer.number),
        hash = answers.digest(known, answer),
      })
    end
    described[known:identity()] = {
      known = known, files = { early = files.digest(early), late = files.digest(late), list = late },
    }
  end
  return known and described[known:identity()].files
end

---Asks the questions of a trace's list again.
---@param known dejavm.core.Answers of a machine that has the verifier's own files
---@param list dejavm.audit.File[]
---@return string? path of the first file that is not as the list says
function files.find_other(known, list)
  for _, file in ipairs(list) do
    local is_answered, answer = pcall(known.ask, known, KINDS[file.kind], tonumber(file.number, 16), path_of(file))
    if not is_answered or answers.digest(known, answer) ~= file.hash then
      return path_of(file)
    end
  end
end

---@param origin dejavm.core.Snapshot
---@return string? path of the first file that is not as the frozen image has it, if one is in use
function files.find_unfrozen(origin)
  local known = frozen.is_in_use() and origin:answers() or nil
  for answer in known and answers.each(known) or function() end do
    local values = frozen.all(frozen.key_of(answer.kind, answer.number, answer.path))
    local own = answers.visible_part(answer.kind, answers.as_given(assert(known), answer))
    local is_found = answer.kind == answers.RANK and not values[1] -- Another seed may see files in another sequence.
    for _, value in ipairs(values) do
      is_found = is_found or answers.visible_part(answer.kind, value) == own
    end
    if not is_found then
      return answer.path
    end
  end
end

return files
