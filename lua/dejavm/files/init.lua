-- Gives a new machine its files. A guest asks for each file as it needs it (vmm/files/answers.h), and this folder is
-- the source of the answers:
--
-- - plan.lua decides what the guest can see. It makes a view (view.lua) from the system's folders, the project, the
--   installations on PATH, the paths that the user gives, or a root.
-- - source.lua answers from that view, and order.lua gives the files their times.
-- - frozen.lua keeps the answers for `--freeze`, or has them already with `--image`.
-- - stored.lua goes on with a run that was read from a file.
local answers = require "dejavm.files.answers"
local core = require "dejavm.core"
local frozen = require "dejavm.files.frozen"
local host = require "dejavm.util.host"
local inputs = require "dejavm.files.inputs"
local order = require "dejavm.files.order"
local Plan = require "dejavm.files.plan"
local serial = require "dejavm.util.serial"
local source = require "dejavm.files.source"

local files = {}

---@class dejavm.files.Prepared
---@field answers dejavm.core.Answers
---@field facts dejavm.files.Facts
---@field stamp string see struct image
---@field notes table<string, string|string[]> for stored.lua
---@field launch fun(): dejavm.files.Launch

---@param request dejavm.files.Request
---@return dejavm.files.Prepared
function files.prepare(request)
  local set = core.hash(serial.encode { request.files, request.user or "" })
  local facts, span = frozen.facts(set), order.span(request.start_ns)
  local plan = not frozen.is_in_use() and Plan.new(request) or nil
  local from_view, rank = source.of_view(function() return assert(plan):view() end, span), order.new(span)
  local known = core.answers()
  known:set_source(function(own, kind, number, path)
    local answer = facts(frozen.key_of(kind, number, path), function()
      return kind == answers.RANK and rank(own, number, path) or from_view(own, kind, number, path)
    end, kind ~= answers.RANK and (kind == answers.LISTING and "the listing of " or "") .. path or nil)
    if kind == answers.PIECE and type(answer) == "string" then
      inputs.note_piece(path, number, answer)
    end
    return answer
  end)
  local function launch()
    local what = request.program and ("the command '%s'"):format(request.program) or "a node"
    return serial.decode(facts("launch " .. what, function() return serial.encode(assert(plan):launch()) end, what))
  end
  return {
    answers = known, facts = facts, launch = launch,
    stamp = set .. facts("stamp", function() return plan and plan:stamp() or "" end),
    notes = {
      project = core.hash(host.working_directory()), named = plan and plan:named_paths() or {}, user = request.user,
      root = request.root and "yes", date = request.start_ns and tostring(request.start_ns),
    },
  }
end

return files
