-- The result of a run is its exit status, its output, and the files that it has written. This file collects results
-- and compares them.
local create = require "dejavm.sim.create"
local exported = require "dejavm.sim.exported"
local project = require "dejavm.files.project"
local simulation = require "dejavm.sim"
local stops = require "dejavm.sim.stops"
local strings = require "dejavm.util.strings"

local result = {}

result.PLACES = { project.PATH, "/tmp" }

local SHOWN_BYTES, CONTEXT_BYTES = 60, 20
local ESCAPES = { ["\n"] = "\\n", ["\t"] = "\\t" }
local STATUS = "the exit status"

---A result is a list of parts, and also has each part's content under its name.
---@alias dejavm.why.Result { [integer]: string, contents: table<string, string> }

---@class dejavm.why.Difference
---@field part string
---@field offset integer how many bytes of that part are equal
---@field line? integer if the part is text
---@field a string an excerpt
---@field b string

---@param parts dejavm.why.Result
---@param name string
---@param content string
local function add(parts, name, content)
  parts[#parts + 1], parts.contents[name] = name, content
end

---@param parts dejavm.why.Result
---@param handle dejavm.core.Machine
local function add_files(parts, handle)
  local snapshot, listed = handle:snapshot(), {}
  local sim = create.around(snapshot:branch { engine = "soft" }, { engine = "soft", cold = true })
  for _, place in ipairs(result.PLACES) do
    local is_fetched, list, sent = pcall(exported.fetch, sim, place, false)
    for _, file in ipairs(is_fetched and list or {}) do
      listed[#listed + 1] = file.path ~= "" and ("%s%s %o\n"):format(place, file.path, file.mode) or nil
      local content = sent:sub(file.start, file.start + file.size - 1)
      if file.kind == "directory" then -- This shows which files were deleted.
        add(parts, "the names in " .. place .. file.path, (content:gsub("\0", "\n")))
      else
        add(parts, "the file " .. place .. file.path, content)
      end
    end
  end
  add(parts, "the list of files written", table.concat(listed))
  simulation.close(sim)
  snapshot:close()
end

---@param handle dejavm.core.Machine
---@param stop dejavm.Stop
---@return dejavm.why.Result
function result.of(handle, stop)
  local parts, status = { contents = {} }, stops.status(stop)
  add(parts, "standard output", table.concat(handle:history "stdout"))
  add(parts, STATUS, status and tostring(status) or "none: it ran on for ten times as long")
  add(parts, "standard error", table.concat(handle:history "stderr"))
  if handle:identity().boot and stop.status then
    add_files(parts, handle)
  end
  return parts
end

---@param text string
---@param offset integer
---@return string
local function excerpt(text, offset)
  local start = math.max(offset - CONTEXT_BYTES, 0)
  start = start + #(text:sub(start + 1, offset):match "^.*[\n\0]" or "")
  local shown = text:sub(start + 1, start + SHOWN_BYTES)
  shown = shown:sub(1, (shown:find("[\n\0]", offset - start + 2) or 0) - 1)
  local is_cut = start > 0 and not text:sub(start, start):find "[\n\0]"
  return offset >= #text and "(the end)" or (is_cut and "..." or "")
    .. shown:gsub("[^ -~]", function(byte) return ESCAPES[byte] or ("\\x%02x"):format(byte:byte()) end)
end

---@param a dejavm.why.Result
---@param b dejavm.why.Result
---@param only? string the one part to compare
---@return dejavm.why.Difference?
function result.first_difference(a, b, only)
  for _, name in ipairs(only and { only } or a) do
    local ours, theirs = a.contents[name], b.contents[name]
    if ours and theirs and ours ~= theirs then
      local offset = strings.common_start(ours, theirs)
      return {
        part = name, offset = offset, a = excerpt(ours, offset), b = excerpt(theirs, offset),
        line = not ours:find("\0", 1, true) and select(2, ours:sub(1, offset):gsub("\n", "")) + 1 or nil,
      }
    end
  end
end

---Returns a test for whether another result, too, differs from `base` in the word that has this difference, or sooner.
---@param base dejavm.why.Result
---@param difference dejavm.why.Difference
---@return fun(other: dejavm.why.Result): boolean
function result.differs_as_early(base, difference)
  local last = select(2, base.contents[difference.part]:find("^[%w.:-]*", difference.offset + 1)) or difference.offset
  return function(other)
    local found = result.first_difference(base, other, difference.part)
    return found ~= nil and found.offset <= last
  end
end

---@param text string
---@return string[]
local function lines_of(text)
  local lines = {}
  for line in (text .. "\n"):gmatch "([^\n]*)\n" do
    lines[#lines + 1] = line
  end
  return lines
end

---@param text string
---@return string
local function sort_lines(text)
  local lines = lines_of(text)
  table.sort(lines)
  return table.concat(lines, "\n")
end

---@param ours string
---@param others string[] which differ from it
---@return fun(text: string): string blur which makes them all equal, and keeps as much as it can of any other text
local function blur_for(ours, others)
  local is_only_order, first, last = true, #ours, #ours
  for _, theirs in ipairs(others) do
    is_only_order = is_only_order and sort_lines(ours) == sort_lines(theirs)
    first = math.min(first, strings.common_start(ours, theirs))
    last = math.min(last, strings.common_start(ours:reverse(), theirs:reverse()))
  end
  local _, before = ours:sub(1, first):gsub("\n", "")
  local _, after = ours:sub(#ours - last + 1):gsub("\n", "")
  return is_only_order and sort_lines or function(text)
    local lines = lines_of(text)
    return table.concat(lines, "\n", 1, math.min(before, #lines)) .. "\n...\n"
      .. table.concat(lines, "\n", math.max(#lines - after + 1, before + 1))
  end
end

---Any source can change a program's timing a little, and with that its schedule. So once the schedule is known to
---matter, what it changes must be left out when the other sources are judged. So must the exit status, which
---often says no more than whether the rest came out right.
---@param base dejavm.why.Result
---@param others dejavm.why.Result[] that only the schedule has changed
---@return fun(any: dejavm.why.Result): dejavm.why.Result
function result.without_difference(base, others)
  local blurs = {}
  for _, name in ipairs(base) do
    local differing = {}
    for _, other in ipairs(others) do
      differing[#differing + 1] = other.contents[name] ~= base.contents[name] and other.contents[name] or nil
    end
    blurs[name] = differing[1] and blur_for(base.contents[name], differing)
  end
  blurs[STATUS] = function() return "" end
  return function(any)
    local blurred = { contents = {} }
    for _, name in ipairs(any) do
      add(blurred, name, blurs[name] and blurs[name](any.contents[name]) or any.contents[name])
    end
    return blurred
  end
end

return result
