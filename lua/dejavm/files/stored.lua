-- A stored run holds only the answers that its guest has had. A branch of it may ask for more, as when a user starts a
-- shell in a recording. This file finds such answers in what a new machine would see here.
--
-- The stored file may come from anyone, so it has no say in which of the host's paths are looked at. It can only keep
-- some from being used: its own project and the paths that it was given are probably not what this host has there.
local accounts = require "dejavm.files.accounts"
local answers = require "dejavm.files.answers"
local core = require "dejavm.core"
local frozen = require "dejavm.files.frozen"
local given = require "dejavm.files.given"
local host = require "dejavm.util.host"
local notes = require "dejavm.files.notes"
local order = require "dejavm.files.order"
local Plan = require "dejavm.files.plan"
local project = require "dejavm.files.project"
local settings = require "dejavm.util.settings"
local source = require "dejavm.files.source"

local stored = {}

---@class dejavm.files.Leniency
---@field uses_project? boolean if this is the directory in which the run was made
---@field on_unknown? fun(path: string) the guest is then told that nothing is there; otherwise the run ends

---Makes a snapshot hold all of the paths that the user has named, so that it can go on after they are gone.
---@param snapshot dejavm.core.Snapshot
function stored.complete(snapshot)
  local known, text = snapshot:answers(), snapshot:notes()
  if known and known:has_source() and not frozen.is_in_use() then
    for _, path in ipairs(notes.get(text, "root")[1] and { "/" } or notes.get(text, "named")) do
      answers.ask_for_all(known, path, project.PATH)
    end
  end
end

---@param known dejavm.core.Answers
---@param directory string
---@return string listing of the entries that the run has looked up
local function list_known(known, directory)
  local kinds = {}
  for answer in answers.each(known) do
    if answer.kind == answers.STATUS and answer.path ~= "/" and host.parent(answer.path) == directory then
      kinds[host.name(answer.path)] = (answers.status(answer) or {}).kind
    end
  end
  return answers.pack_listing(kinds)
end

---@param text string the image's notes
---@param plan fun(): dejavm.files.Plan
---@param uses_project? boolean
---@return fun(path: string): boolean # whether this host's view can stand for the stored run's at a path
local function coverage(text, plan, uses_project)
  local is_same_project = uses_project and notes.get(text, "project")[1] == core.hash(host.working_directory())
  local elsewhere = notes.get(text, "named")
  elsewhere[#elsewhere + 1] = notes.get(text, "root")[1] and not settings.root and "/" or nil
  return function(path)
    for _, item in ipairs(plan().items) do
      local own = given.guest_path(item)
      if host.is_within(path, own) or host.is_within(own, path) then
        return true
      end
    end
    if host.is_within(path, project.PATH) then
      return is_same_project or false
    end
    for _, folder in ipairs(elsewhere) do
      if host.is_within(path, folder) then
        return false
      end
    end
    return true
  end
end

---Gives the answers of a stored machine a source, unless they have one.
---@param machine dejavm.core.Snapshot|dejavm.core.Machine
---@param leniency dejavm.files.Leniency
function stored.connect(machine, leniency)
  local known, text, made = machine:answers(), machine:notes(), nil
  if not known or known:has_source() then
    return
  end
  local function plan()
    local is_user, user = pcall(accounts.check, notes.get(text, "user")[1], "the user")
    made = made or Plan.new {
      args = {}, variables = {}, programs = {}, files = {}, users = {}, with = settings.with, mounts = settings.mounts,
      root = settings.root, user = is_user and (settings.root or not notes.get(text, "root")[1]) and user or nil,
    }
    return made
  end
  local span = order.span(math.tointeger(notes.get(text, "date")[1]))
  local from_view, rank = source.of_view(function() return plan():view() end, span), order.new(span)
  local is_covered = coverage(text, plan, leniency.uses_project)
  known:set_source(function(own, kind, number, path)
    local from_image = frozen.all(frozen.key_of(kind, number, path))[1]
    if from_image or kind == answers.RANK then
      return from_image or rank(own, number, path)
    elseif not frozen.is_in_use() and is_covered(path) then
      return from_view(own, kind, number, path)
    end
    local listing = kind == answers.STATUS and own:find(answers.LISTING, 0, host.parent(path))
    if listing and listing.bytes and not listing.bytes:find(host.name(path) .. "\0", 1, true) then
      return answers.ENOENT
    elseif not leniency.on_unknown then
      error(("the stored run does not hold %s, because it never read that; %s"):format(path, stored.advice(text)), 0)
    end
    leniency.on_unknown(path)
    return kind == answers.LISTING and list_known(own, path) or kind == answers.PIECE and answers.EIO or answers.ENOENT
  end)
end

---@param text string the image's notes
---@return string # how to give a stored run the files that it lacks
function stored.advice(text)
  return notes.get(text, "root")[1] and "give its root again with --root" or "give it with --with, as in --with ."
end

return stored
