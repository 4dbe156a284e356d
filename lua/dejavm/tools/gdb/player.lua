-- The player moves a machine to any position of a recorded history, or of a branch that the user has made from it. In
-- the gdb server a position is a count of instructions. To go back, the player restores an earlier snapshot and runs
-- forwards again. Its cursor verifies each checkpoint that such a run passes.
--
-- A watcher (vmm/probes/watcher.h) observes every run. A query tells it what to look for, such as breakpoints, and a
-- sighting is one thing that it has found.
local core = require "dejavm.core"
local Cursor = require "dejavm.recording.cursor"
local recording = require "dejavm.recording"
local snapshot_trail = require "dejavm.recording.snapshot_trail"
local stops = require "dejavm.sim.stops"
local validate = require "dejavm.util.validate"

local player = {}

-- Snapshots are this far apart in host time, or further if taking them would cost more than a tenth of that time.
local SLICE_SECONDS, RUN_PER_SNAPSHOT = 0.01, 10
local SHORTEST_SLICE, NEAR = 1 << 16, 1 << 11

---@class dejavm.gdb.Moment: dejavm.Moment
---@field passed? dejavm.Interval
---@field followed string What the watcher knew of the debugged process.

---@class dejavm.gdb.Query: dejavm.core.WatchQuery
---@field approaches? boolean Take snapshots ever closer to the limit, since the next move is likely to be backwards.
---@field is_cancelled? fun(): boolean

---@class dejavm.gdb.Seen
---@field sighting? dejavm.core.Sighting The first one if the query stops at sightings, and otherwise the last.
---@field last_step? dejavm.core.Sighting
---@field was_cancelled? boolean

---@class dejavm.gdb.Branch
---@field fork dejavm.gdb.Moment The recorded state in which the first change was made.
---@field edits dejavm.gdb.Moment[] The state after each change, in order.
---@field entry_count integer The length of the journal, as far as the branch has been run.
---@field beginning integer This and `shown` keep the player's values, for the return to the recording.
---@field shown integer
---@field has_other_process? boolean The process that is shown was made on the branch.

---@class dejavm.gdb.Player
---@field history dejavm.History
---@field cursor dejavm.Cursor
---@field handle dejavm.core.Machine
---@field watcher dejavm.core.Watcher
---@field trail dejavm.Trail
---@field position integer
---@field beginning integer The earliest position that gdb may see.
---@field finish? dejavm.Stop How the history ends. It is set only while the machine is at the end.
---@field branch? dejavm.gdb.Branch
---@field shown integer The position up to which the guest's output has been shown.
---@field verified integer How many checkpoints have been verified.
---@field slice integer The number of instructions between two snapshots.
---@field home? { moment: dejavm.gdb.Moment, beginning: integer } Where `run` starts.
---@field version integer It grows whenever the machine's state changes, so that caches can tell.
local Player = {}

---@return dejavm.gdb.Moment
function Player:capture()
  return { position = self.position, snapshot = self.handle:snapshot(), passed = self.cursor.passed,
    followed = self.watcher:save() }
end

---A branch follows its own journal, so that an open leak gives the same values each time that the branch is run.
function Player:follow_own_journal()
  self.branch.entry_count = self.handle:entries()
  self.cursor:follow(self.handle:entries_since(self.history.intervals[1].entry_count))
end

---@param moment dejavm.Moment
function Player:restore(moment)
  ---@cast moment dejavm.gdb.Moment
  if self.branch and self.handle:entries() > self.branch.entry_count then
    self:follow_own_journal()
  end
  self.cursor:restore(moment.snapshot, moment.passed)
  self.watcher:restore(moment.followed)
  self.position, self.version = moment.position, self.version + 1
  self:note_end()
end

---Sets `finish` for the present position.
---@param stop? dejavm.Stop The result of the run that led here.
function Player:note_end(stop)
  self.finish = nil
  if self.cursor.passed and not self.cursor:next_interval() then
    self.finish = recording.ending(self.handle, true)
  elseif not self.cursor.passed and stop and stops.status(stop) then
    self.finish = stop
  end
end

---@param seen dejavm.gdb.Seen
---@param query dejavm.gdb.Query
---@param sighting? dejavm.core.Sighting
local function note_sighting(seen, query, sighting)
  if sighting and not (query.stops and seen.sighting) then
    seen.sighting = sighting
  end
end

---Runs the machine under the watcher, and adds what that finds to `seen`.
---@param seen dejavm.gdb.Seen
---@param query dejavm.gdb.Query
---@param action function A method of the cursor.
---@param ... any
---@return any result
function Player:watch(seen, query, action, ...)
  local result, sighting, last_step = self.watcher:call(self.handle, query, action, self.cursor, ...)
  note_sighting(seen, query, sighting)
  seen.last_step = last_step or seen.last_step
  self.position, self.version = recording.position(self.handle).instructions, self.version + 1
  return result
end

---@param stop dejavm.Stop
---@param seen dejavm.gdb.Seen
---@param query dejavm.gdb.Query
function Player:verify_checkpoints(stop, seen, query)
  if self.cursor:is_due(stop) then
    local late = {}
    self:watch(late, { points = query.points }, Cursor.verify_due, stop)
    note_sighting(seen, query, late.sighting)
    self.verified = math.max(self.verified, self.history.index_of[self.cursor.passed])
  end
end

---@return dejavm.gdb.Moment?
function Player:next_edit()
  for _, edit in ipairs(self.branch and self.branch.edits or {}) do
    if edit.position > self.position then
      return edit
    end
  end
end

---Runs towards `limit`, but stops at the next checkpoint or edit, and where the output that is still unseen begins.
---@param limit integer
---@param query dejavm.gdb.Query
---@param seen dejavm.gdb.Seen
function Player:run_piece(limit, query, seen)
  local edit, is_new = self:next_edit(), self.position >= self.shown
  self.handle:set_echo(is_new)
  local stop = self:watch(seen, query, Cursor.run,
    math.min(limit, is_new and limit or self.shown, edit and edit.position or limit))
  self.shown = math.max(self.shown, self.position)
  if edit and edit.position == self.position then
    return self:restore(edit)
  end
  self:verify_checkpoints(stop, seen, query)
  self:note_end(stop)
end

---Takes a snapshot, and adapts the distance to the next one to the speed of the run.
---@param present integer
---@param steps integer How many instructions have just been run.
---@param seconds number How long they took.
function Player:keep_moment(present, steps, seconds)
  local began = core.host_time()
  self.trail:add(self:capture(), present)
  local wanted = math.max(SLICE_SECONDS, (core.host_time() - began) * RUN_PER_SNAPSHOT)
  if steps > self.slice // 2 or seconds > wanted then
    self.slice = math.max(SHORTEST_SLICE, math.floor(math.min(steps * wanted / seconds, self.slice * 2)))
  end
end

---Runs to `limit`, to the end, or to where the query stops.
---@param limit integer
---@param query dejavm.gdb.Query
---@return dejavm.gdb.Seen
function Player:advance(limit, query)
  local seen = {}
  local function has_stopped() return self.finish or (query.stops and seen.sighting) end
  while self.position < limit and not has_stopped() do
    if query.is_cancelled and query.is_cancelled() then
      seen.was_cancelled = true
      break
    end
    local from, began = self.position, core.host_time()
    local due = math.max(self.trail:latest(from).position + self.slice, from + 1)
    if query.approaches and limit - from > NEAR then
      due = math.min(due, limit - (limit - from) // 8)
    end
    repeat
      self:run_piece(math.min(due, limit), query, seen)
    until self.position >= math.min(due, limit) or has_stopped()
    if self.position >= due and not has_stopped() and self.trail:latest(due).position < due then
      self:keep_moment(query.approaches and limit or self.position, self.position - from, core.host_time() - began)
    end
  end
  return seen
end

---Goes to the nearest state from which `position` can be reached by running.
---@param position integer
function Player:prepare_for(position)
  local moment = self.trail:latest(position) --[[@as dejavm.Moment]]
  if position < self.position or moment.position > self.position then
    self:restore(moment)
  end
end

---@param position integer
function Player:seek(position)
  self:prepare_for(position)
  self:advance(position, { approaches = true })
end

---Iterates over the history before a position. Each step runs the piece between two snapshots, starting with the last.
---@param before integer
---@param query dejavm.gdb.Query
---@return fun(): dejavm.gdb.Seen?, integer? iterator It gives what was seen in a piece, and where the piece ends.
function Player:pieces_before(before, query)
  query.approaches = true
  return function()
    if before > self.beginning then
      local limit = before
      self:restore(self.trail:latest(limit - 1) --[[@as dejavm.Moment]])
      before = self.position
      return self:advance(limit, query), limit
    end
  end
end

---Makes the present position the earliest that gdb may see.
function Player:begin_here()
  if self.trail:latest(self.position).position < self.position then
    self.trail:add(self:capture())
  end
  self.trail:latest(self.position).is_pinned, self.beginning = true, self.position
end

---Changes the machine. That starts a branch, or on a branch it drops what lay ahead.
---@param change fun(handle: dejavm.core.Machine)
function Player:edit(change)
  local before = self:capture()
  local is_changed, problem = pcall(change, self.handle)
  if not is_changed then
    self:restore(before)
    error(problem, 0)
  end
  local branch = self.branch or { edits = {}, shown = self.shown }
  if not branch.fork or before.position < branch.fork.position then
    branch.fork, branch.beginning = before, self.beginning
  else
    before.snapshot:close()
  end
  while #branch.edits > 0 and branch.edits[#branch.edits].position >= self.position do
    table.remove(branch.edits)
  end
  self.handle:set_count(self.position) -- The change may have run the kernel to page memory in, which must not count.
  self.branch, self.finish, self.shown, self.version = branch, nil, self.position, self.version + 1
  self.cursor.passed = nil
  self:follow_own_journal()
  local after = self:capture()
  after.is_pinned, branch.edits[#branch.edits + 1] = true, after
  self.trail:drop_after(self.position)
  self.trail:add(after)
end

---Drops the branch, and goes to where it left the recording.
function Player:leave_branch()
  local branch = self.branch --[[@as dejavm.gdb.Branch]]
  self.branch, self.shown, self.beginning = nil, branch.shown, branch.beginning
  branch.fork.is_pinned = branch.fork.position == self.beginning
  self.trail:drop_after(branch.fork.position)
  self.cursor:follow()
  self:restore(branch.fork)
  self.trail:add(branch.fork)
end

---Remembers the present state as the one from which `run` starts.
function Player:make_home()
  self.home = { moment = self:capture(), beginning = self.beginning }
end

function Player:go_home()
  if self.branch then
    self:leave_branch()
  end
  self:restore(self.home.moment)
  self.trail:drop_after(self.position)
  local moment = self:capture()
  moment.is_pinned, self.beginning = true, self.home.beginning
  self.trail:add(moment)
end

---Goes back so that another process can be followed. Each snapshot holds what the watcher knew of the old process, so
---the later ones are dropped, and so are the later changes of a branch.
---@param position? integer The new process starts after this. Without it, the player goes to the recording's origin.
function Player:rewind(position)
  if self.branch and (position or -1) < self.branch.fork.position then
    self:leave_branch()
  end
  local moment = self.trail:latest(position or -1) or self.trail.moments[1]
  self:restore(moment)
  if self.branch then
    self.branch.has_other_process = true
    while self:next_edit() do
      table.remove(self.branch.edits)
      self:follow_own_journal()
    end
  end
  self.trail:drop_after(moment.position)
end

function Player:close()
  self.trail:drop_after(-1)
  self.cursor:close()
end

---@param history dejavm.History
---@param engine? string
---@param follows_command? boolean
---@return dejavm.gdb.Player
function player.new(history, engine, follows_command)
  local origin = history.intervals[1]
  -- A node keeps its output, because the events in it tell how its commands end.
  local cursor = Cursor.new(history, { engine = engine, forgets_output = not origin.node })
  local position = recording.position(cursor.handle).instructions
  if not position then
    validate.fail "this recording starts from a state that was reached on kvm, so its instructions cannot be counted"
  end
  local self = setmetatable({
    history = history, cursor = cursor, handle = cursor.handle, watcher = core.watcher(follows_command),
    trail = snapshot_trail.new(), position = position, beginning = position, shown = position, verified = 1,
    slice = SHORTEST_SLICE, version = 0,
  }, { __index = Player })
  cursor:follow()
  Cursor.fail_on(cursor:verify(origin))
  self:verify_checkpoints(cursor:run(self.position), {}, {})
  self:note_end()
  self.trail:add(self:capture())
  return self
end

return player
