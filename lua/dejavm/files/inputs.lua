-- Keeps a list of what the machines of this process have taken from the host, for reports and for experiments' results.
local answers = require "dejavm.files.answers"
local core = require "dejavm.core"
local notes = require "dejavm.files.notes"

local inputs = {}

local kernel, init ---@type string?, string? those of the last Linux machine
local pieces ---@type table<string, table<integer, string>>? digests, by path and number; nil if no one will ask
local digests = {} ---@type table<string, string> SHA-256 by the quick hash, since many machines read the same files

---Starts the list, or starts it again for a second attempt.
function inputs.start()
  pieces = {}
end

---@return boolean
function inputs.is_wanted()
  return pieces ~= nil
end

---@param kernel_name string
---@param init_hash string
function inputs.note_linux(kernel_name, init_hash)
  kernel, init = kernel_name, init_hash
end

---@param path string
---@param number integer
---@param bytes string
function inputs.note_piece(path, number, bytes)
  if pieces then
    local quick = core.hash(bytes)
    digests[quick], pieces[path] = digests[quick] or core.digest(bytes), pieces[path] or {}
    pieces[path][number] = digests[quick]
  end
end

---Adds what a stored machine took.
---@param handle dejavm.core.Machine
function inputs.note_stored(handle)
  local known, text = handle:answers(), handle:notes()
  kernel, init = notes.get(text, "kernel")[1] or kernel, notes.get(text, "init")[1] or init
  for answer in known and answers.each(known) or function() end do
    if answer.size then
      inputs.note_piece(answer.path, answer.number, assert(known):read(answer.offset, answer.size))
    end
  end
  if not handle:identity().boot then
    inputs.note_piece(notes.get(text, "program")[1] or "the program", 0, handle:executable().bytes)
  end
end

---A file that is read in one piece has its own SHA-256. Any other has the SHA-256 of a list of the pieces that were
---read.
---@return { kernel?: string, init?: string, files: { path: string, hash: string }[] }
function inputs.list()
  local files = {}
  for path, by_number in pairs(pieces or {}) do
    local lines = {}
    for number, digest in pairs(by_number) do
      lines[#lines + 1] = ("%d %s\n"):format(number, digest)
    end
    files[#files + 1] = { path = path, hash = #lines == 1 and by_number[0] or core.digest(table.concat(lines)) }
  end
  return { kernel = kernel, init = init, files = files }
end

---@return string? hash of the whole list, unless no machine has taken anything
function inputs.hash()
  local list = inputs.list()
  if not list.kernel and #list.files == 0 then
    return nil
  end
  local lines = { list.kernel or "", list.init or "" }
  for _, file in ipairs(list.files) do
    lines[#lines + 1] = file.hash .. file.path
  end
  return core.hash(table.concat(lines, "\0"))
end

---Adds up how many bytes of each file a stored run holds.
---@param known dejavm.core.Answers
---@param bytes table<string, integer> by path, where a larger count stays
function inputs.count_bytes(known, bytes)
  local own = {}
  for answer in answers.each(known) do
    if answer.size then
      own[answer.path] = (own[answer.path] or 0) + answer.size
      bytes[answer.path] = math.max(bytes[answer.path] or 0, own[answer.path])
    end
  end
end

return inputs
