-- `dejavm explore` makes many runs in forked workers, and then shrinks, records and presents the failures. Run N
-- depends only on the Nth random stream and on what guide.lua tells it, so it is the same in any worker and any shard.
local campaign = require "dejavm.tools.explore.campaign"
local causality = require "dejavm.tools.explore.causality"
local core = require "dejavm.core"
local find_strategy = require "dejavm.tools.explore.strategies"
local findings = require "dejavm.tools.explore.findings"
local folder = require "dejavm.tools.explore.folder"
local Guide = require "dejavm.tools.explore.guide"
local make_run = require "dejavm.tools.explore.trial"
local report = require "dejavm.util.report"
local set_up = require "dejavm.tools.explore.set_up"
local settings = require "dejavm.util.settings"
local SnapshotCache = require "dejavm.tools.explore.snapshot_cache"
local subject = require "dejavm.launch.subject"
local summary = require "dejavm.tools.explore.summary"
local validate = require "dejavm.util.validate"
local workers = require "dejavm.util.workers"

local DEFAULT_RUNS, DEFAULT_SECONDS, DEFAULT_POOL_BYTES, TROUBLE = 5000, 60, 512 << 20, 2
local PROGRESS_SECONDS = 0.2

---@class dejavm.explore.Search
---@field request dejavm.Request
---@field target dejavm.explore.Target
---@field campaign dejavm.explore.Campaign
---@field directory string
---@field strategy dejavm.explore.Strategy
---@field pool dejavm.Pool
---@field unrepeated? dejavm.explore.Finding A finding whose failure did not happen again when its run was repeated.
---@field dispatch fun(next_task: (fun(): table?), take: fun(task: table, result: dejavm.explore.Result), title: string)

---@param text string
local function show_progress(text)
  io.stderr:write(core.is_interactive() and "\r\27[K" .. text .. "\r" or "")
end

---Keeps the workers busy until no task is left and none is under way. A task whose worker dies is tried once more.
---@param search dejavm.explore.Search
---@param next_task fun(): dejavm.explore.Task?
---@param take fun(task: dejavm.explore.Task, result: dejavm.explore.Result)
---@param title string
local function dispatch(search, next_task, take, title)
  local pool, current, retried, done = search.pool, search.campaign, {}, 0
  local due = core.host_time() + PROGRESS_SECONDS
  repeat
    for task in function() return pool:has_room() and next_task() or nil end do
      pool:submit(task)
    end
    local task, result, problem = pool:wait()
    if problem and retried[task] then
      validate.fail("%s cannot be made: %s", task.stream, problem)
    elseif problem then
      retried[task] = true
      pool:submit(task)
    elseif task then
      core.uninterrupted(take, task, result)
      done = done + 1
    end
    if core.host_time() >= due then
      show_progress(("%s: %d runs; kinds of failure: %d"):format(title, done, #current.findings))
      due = core.host_time() + PROGRESS_SECONDS
    end
  until not task
end

---@param search dejavm.explore.Search
local function make_runs(search)
  local request, current, guide = search.request, search.campaign, search.strategy.choose and Guide.new(search.strategy)
  local last, seconds = DEFAULT_RUNS, DEFAULT_SECONDS
  if request.runs or request.time then
    last, seconds = request.runs or math.maxinteger, request.time and request.time / 1e9 or math.huge
  end
  local deadline, run = core.host_time() + seconds, current.next
  local take = folder.keep(current, search.directory)
  search.dispatch(function()
    while campaign.has_ended(current, run) do
      run = campaign.after(current, run)
    end
    if run > last or request.first and current.findings[1] or core.host_time() >= deadline
      or guide and not Guide.may_start(run, current) then
      return nil
    end
    local task = { run = run, stream = "run " .. run }
    if guide then
      guide:direct(task, current, core.random_stream(settings.seed, "choice " .. run))
    end
    run = campaign.after(current, run)
    return task
  end, function(task, result) take(task.run, result) end, "searching")
end

---@param search dejavm.explore.Search
local function confirm_findings(search)
  core.on_interrupt(nil)
  folder.save(search.campaign, search.directory)
  for i, finding in ipairs(campaign.shown(search.campaign)) do
    show_progress(("shrinking and recording failure %d"):format(i))
    if not finding.is_final then
      finding.start = search.campaign.start
      if not findings.confirm(search.target, finding, search.directory) then
        search.unrepeated = finding
      end
    end
  end
end

---@param search dejavm.explore.Search
local function measure_causality(search)
  for _, finding in ipairs(campaign.shown(search.campaign)) do
    local chances = finding.entry and not finding.is_final and causality.measure(finding, search)
    if chances then
      finding.entry.inevitable_from, finding.entry.chances = causality.inevitable_from(chances), chances
    end
  end
end

---@param request dejavm.Request
---@param about dejavm.explore.Subject
---@param directory string
---@param old? dejavm.explore.Campaign The campaign to resume.
---@return dejavm.explore.Campaign
local function open_campaign(request, about, directory, old)
  local shard, shards = table.unpack(request.shard or { 1, 1 })
  if old and old.is_of_earlier_machine then
    campaign.move_to(old, about)
  end
  if old and (old.identity ~= about.identity or old.shard ~= shard or old.shards ~= shards) then
    validate.fail("the campaign in %s cannot be resumed: it has another program, script, seed, strategy or shard",
      directory)
  elseif not old and not request.has_new_campaign then
    folder.keep_earlier(directory)
  end
  -- If the program turns out to need a kernel, the command starts again inside Linux, with a new campaign.
  request.has_new_campaign, request.resume = not old, nil
  local opened = old or campaign.new(about, shard, shards)
  opened.start = about.start
  return opened
end

---@param request dejavm.Request
---@return dejavm.explore.Search
local function prepare(request)
  local strategy, name = find_strategy(request.strategy, request.script ~= nil)
  if strategy.choose then
    core.cover ""
  end
  local old = request.resume and folder.load(folder.make(request.out)) or nil
  settings.linux = settings.linux or old and old.is_linux
  local target = set_up(request)
  local directory, cache = folder.make(request.out), SnapshotCache.new(target, request.pool or DEFAULT_POOL_BYTES)
  local search = { request = request, target = target, strategy = strategy, directory = directory }
  search.campaign = open_campaign(request, {
    identity = core.hash(("%s %d %s"):format(target.identity, settings.seed, name)), command = target.command,
    is_script = request.script ~= nil, is_linux = target.kind == "linux", block = strategy.choose and Guide.ISLAND or 1,
    start = target.start,
  }, directory, old)
  search.pool = workers.pool(request.jobs, function(task)
    core.on_interrupt(nil)
    return make_run(cache, strategy, task, core.random_stream(settings.seed, task.stream))
  end)
  function search.dispatch(...) dispatch(search, ...) end
  return search
end

---@param request dejavm.Request
local function check_request(request)
  if request.engine == "kvm" or request.clock == "exits" then
    validate.fail "explore stops threads at chosen instructions, which needs a software engine and clock instructions"
  elseif request.leak[1] then
    validate.fail "explore must be able to repeat a run, which an open leak prevents"
  end
end

---@param request dejavm.Request
---@return integer status
return function(request)
  check_request(request)
  subject.configure(request)
  settings.clock = "instructions"
  local write_report = report.open(request.report)
  core.set_timeout(request.timeout, function()
    io.stderr:write "dejavm: timed out (--timeout); --time ends a search and keeps what it has found\n"
    os.exit(TROUBLE)
  end)
  local search, is_confirmed = prepare(request), false
  local pool <close> = search.pool
  local function conclude()
    core.on_interrupt(nil)
    pool:close()
    if not is_confirmed then
      confirm_findings(search)
    end
    show_progress ""
    folder.save(search.campaign, search.directory)
    local status = summary(search.campaign, search.directory, write_report)
    return search.unrepeated and findings.complain(search.unrepeated) or status
  end
  local function end_early()
    local done, status = pcall(conclude)
    io.stderr:write(done and "" or ("dejavm: %s\n"):format(status))
    os.exit(done and status or TROUBLE)
  end
  core.on_interrupt(end_early)
  make_runs(search)
  confirm_findings(search)
  is_confirmed = true
  core.on_interrupt(end_early)
  measure_causality(search)
  return conclude()
end
