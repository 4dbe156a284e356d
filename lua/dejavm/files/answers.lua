-- The formats of the answers that a guest gets about files, as vmm/files/file_status.h defines them. This file packs
-- and unpacks them, and reads files back out of a machine's answers.
local core = require "dejavm.core"
local host = require "dejavm.util.host"

local answers = { STATUS = 0, LISTING = 1, PIECE = 2, RANK = 3, ENOENT = 2, EIO = 5 }

answers.KIND_NAMES = { [0] = "status", "listing", "piece", "rank" }

---A source gives an answer's bytes, or else the errno that the guest is to get. If it raises an error, the run ends.
---@alias dejavm.files.Source fun(all: dejavm.core.Answers, kind: integer, at: integer, path: string): string|integer

---@class dejavm.files.Status
---@field kind dejavm.files.Kind
---@field mode integer only the permissions
---@field size integer
---@field links integer
---@field user integer
---@field group integer
---@field time_ns integer 0 if order.lua is to give the time
---@field piece_bytes integer
---@field host_time_ns integer
---@field host_identity integer
---@field target string

local STATUS_FORMAT, PRIVATE_START, TARGET_START = "<i8i8i8i8i8i8i8i8i8", 57, 73
local TYPES, KINDS = { file = 8, directory = 4, link = 10 }, { [8] = "file", [4] = "directory", [10] = "link" }
local MOST_LINKS = 40

---@param status dejavm.files.Status
---@return string
function answers.pack_status(status)
  return STATUS_FORMAT:pack(TYPES[status.kind] << 12 | status.mode, status.size, status.links, status.user,
    status.group, status.time_ns, status.piece_bytes, status.host_time_ns, status.host_identity) .. status.target
end

---@param answer? dejavm.core.Answer
---@return dejavm.files.Status? # nil if there is no answer, or nothing is at the path
function answers.status(answer)
  if not (answer and answer.bytes) then
    return nil
  end
  local mode, size, links, user, group, time_ns, piece_bytes, host_time_ns,
    identity = STATUS_FORMAT:unpack(answer.bytes)
  return {
    kind = KINDS[mode >> 12], mode = mode & 0xfff, size = size, links = links, user = user, group = group,
    time_ns = time_ns, piece_bytes = piece_bytes, host_time_ns = host_time_ns, host_identity = identity,
    target = answer.bytes:sub(TARGET_START),
  }
end

---@param kinds table<string, dejavm.files.Kind> by name
---@return string
function answers.pack_listing(kinds)
  local entries = {}
  for name, kind in pairs(kinds) do
    entries[#entries + 1] = string.pack("Bz", TYPES[kind], name)
  end
  return table.concat(entries)
end

---@param answer? dejavm.core.Answer
---@return table<string, dejavm.files.Kind> kinds by name
function answers.listing(answer)
  local kinds = {}
  for type, name in (answer and answer.bytes or ""):gmatch "(.)([^\0]*)\0" do
    kinds[name] = KINDS[type:byte()] or "file"
  end
  return kinds
end

---Returns the part of an answer that the guest can see.
---@param kind integer
---@param given string|integer as a source gives it
---@return string
function answers.visible_part(kind, given)
  if type(given) ~= "string" then
    return "error " .. given
  end
  return "=" .. (kind == answers.STATUS and given:sub(1, PRIVATE_START - 1) .. given:sub(TARGET_START) or given)
end

---@param known dejavm.core.Answers
---@param answer dejavm.core.Answer
---@return string|integer given as its source gave it
function answers.as_given(known, answer)
  return answer.problem or answer.bytes or known:read(answer.offset, answer.size)
end

---Returns the SHA-256 of all that the guest can see of an answer.
---@param known dejavm.core.Answers
---@param answer dejavm.core.Answer
---@return string
function answers.digest(known, answer)
  return core.digest(answers.visible_part(answer.kind, answers.as_given(known, answer)))
end

---Follows a path as the guest would.
---@param path string absolute
---@param look_up fun(path: string): { kind: dejavm.files.Kind, target?: string }? is given only paths with no links
---@return string? path with no links in it, unless nothing is there
function answers.resolve(path, look_up)
  local reached, links = "/", 0
  while path:find "[^/]" do
    local name, rest = path:match "^/*([^/]+)(.*)$"
    local step = name == ".." and host.parent(reached) or name == "." and reached or host.join(reached, name)
    local found = look_up(step)
    if not found or links > MOST_LINKS or found.kind == "file" and rest ~= "" then
      return nil
    elseif found.kind == "link" then
      path, links = found.target .. rest, links + 1
      reached = path:find "^/" and "/" or reached
    else
      reached, path = step, rest
    end
  end
  return reached
end

---Opens a file that a guest has read. A read stops where the answers lack a piece.
---@param known dejavm.core.Answers
---@param path string absolute
---@return { size: integer, read: fun(offset: integer, size: integer): string }?
function answers.open(known, path)
  local function look_up(step) return answers.status(known:find(answers.STATUS, 0, step)) end
  local real = answers.resolve(path, look_up)
  local status = real and look_up(real)
  if not (real and status and status.kind == "file" and known:find(answers.PIECE, 0, real)) then
    return nil
  end
  local function read(offset, size)
    local piece, start = known:find(answers.PIECE, offset // status.piece_bytes, real), offset % status.piece_bytes
    local part = piece and piece.size and math.min(size, piece.size - start) or 0
    return piece and part > 0 and known:read(piece.offset + start, part) .. read(offset + part, size - part) or ""
  end
  return { size = status.size, read = read }
end

---Asks for all that is at a path and below it.
---@param known dejavm.core.Answers
---@param path string absolute
---@param left_out string a directory that is passed over, unless the path leads into it
function answers.ask_for_all(known, path, left_out)
  local function look_up(step) return answers.status(known:ask(answers.STATUS, 0, step)) end
  local pending = { answers.resolve(path, look_up) }
  for _, real in ipairs(pending) do
    local status = look_up(real) or {}
    for name in pairs(answers.listing(status.kind == "directory" and known:ask(answers.LISTING, 0, real) or nil)) do
      pending[#pending + 1] = host.join(real, name) ~= left_out and host.join(real, name) or nil
    end
    for number = 0, status.kind == "file" and (status.size - 1) // status.piece_bytes or -1 do
      known:ask(answers.PIECE, number, real)
    end
  end
end

---@param known dejavm.core.Answers
---@return fun(): dejavm.core.Answer? # the answers, in the order in which they were asked
function answers.each(known)
  local index = 0
  return function()
    index = index + 1
    return known:get(index)
  end
end

return answers
