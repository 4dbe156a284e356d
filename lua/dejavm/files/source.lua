-- Answers a guest's questions from a view.
local answers = require "dejavm.files.answers"
local bytecode = require "dejavm.files.bytecode"
local core = require "dejavm.core"
local host = require "dejavm.util.host"
local overwriting = require "dejavm.util.overwriting"
local view = require "dejavm.files.view"

local source = {}

-- A file is read in pieces of this size. An ELF file is read whole, because gdb and the checker need its symbols, and
-- other input leads a program into other parts of its code.
local PIECE_BYTES, MOST_WHOLE_BYTES, DIRECTORY_BYTES = 1 << 20, 2 << 30, 4096

---@param node dejavm.files.Node of a file
---@return integer
local function piece_bytes_of(node)
  local may_be_whole = node.size > PIECE_BYTES and node.size <= MOST_WHOLE_BYTES
  local start = may_be_whole and (node.content or core.read_part(node.source, 0, 4)) or ""
  return start:find "^\127ELF" and node.size or PIECE_BYTES
end

---@param node dejavm.files.Node
---@return integer
local function identity_of(node)
  return node.identity and tonumber(core.hash(node.identity):sub(1, 16), 16) or 0
end

---Only regular files are ordered by their times. A directory's time changes whenever a file is made in it, such as a
---recording or an editor's backup. So all directories have one time, which is later than that of any file.
---@param files dejavm.files.View
---@param span dejavm.files.Span
---@param path string
---@return string|integer
local function status_of(files, span, path)
  local node = files:at(path)
  if not node then
    return answers.ENOENT
  end
  local is_file, is_software = node.kind == "file", (node.rule or {}).is_software
  local is_ordered = is_file and node.time_ns and not is_software
  return answers.pack_status {
    kind = node.kind, mode = node.mode, user = node.user or 0, group = node.group or 0,
    size = is_file and node.size or node.target and #node.target or DIRECTORY_BYTES,
    links = is_ordered and node.links or 1, piece_bytes = is_file and piece_bytes_of(node) or PIECE_BYTES,
    time_ns = is_ordered and 0 or is_software and span.oldest_ns or span.newest_ns,
    host_time_ns = is_file and node.time_ns or 0, host_identity = is_file and identity_of(node) or 0,
    target = node.target or is_file and bytecode.source_of(files, path, node) or "",
  }
end

---@param files dejavm.files.View
---@param path string
---@return string|integer
local function listing_of(files, path)
  local node = files:at(path)
  if not (node and node.children) then
    return ""
  end
  local kinds, errno = view.list(node)
  if kinds and node.source and not node.rule.is_software then
    overwriting.leave_out_outputs(node.source, kinds)
  end
  return kinds and answers.pack_listing(kinds) or assert(errno)
end

---The guest has been told the file's size, so it could not be given other content rightly. But a large file may have
---grown, as a log does.
---@param node dejavm.files.Node
---@param status dejavm.files.Status
---@return boolean
local function still_fits(node, status)
  if node.size == status.size then
    return status.size <= status.piece_bytes or (node.time_ns or 0) == status.host_time_ns
  end
  return status.size > status.piece_bytes and node.size > status.size and identity_of(node) == status.host_identity
end

---@param files dejavm.files.View
---@param status dejavm.files.Status as the guest knows it
---@param number integer
---@param path string
---@return string|integer
local function piece_of(files, status, number, path)
  local node, offset = files:at(path), number * status.piece_bytes
  local size, bytes, errno = math.min(status.piece_bytes, status.size - offset), nil, nil
  if node and node.kind == "file" and still_fits(node, status) then
    if node.source then
      overwriting.check_read(node.source, "one of the guest's files")
    end
    if node.content then
      bytes = node.content:sub(offset + 1, offset + size)
    else
      local _
      bytes, _, errno = core.read_part(node.source, offset, size)
    end
  end
  if not errno and #(bytes or "") ~= size then
    error(("%s has changed on the host since the guest first looked at it, and the guest now wants its content")
      :format(node and node.source or host.quote_if_needed(path)), 0)
  end
  return errno or number == 0 and bytecode.without_time(path, assert(bytes)) or assert(bytes)
end

---@param get_view fun(): dejavm.files.View is called for each question, so it can put off making the view
---@param span dejavm.files.Span
---@return dejavm.files.Source # for all questions but those of kind RANK
function source.of_view(get_view, span)
  return function(known, kind, number, path)
    if kind == answers.STATUS then
      return status_of(get_view(), span, path)
    elseif kind == answers.LISTING then
      return listing_of(get_view(), path)
    end
    return piece_of(get_view(), assert(answers.status(known:find(answers.STATUS, 0, path))), number, path)
  end
end

return source
