-- `dejavm explore`: many runs in forked workers, and then what was found. Run N is made from the Nth random
-- stream alone, so it is the same in any worker and any shard.
local campaign = require "dejavm.explore.campaign"
local core = require "dejavm.core"
local findings = require "dejavm.explore.findings"
local report = require "dejavm.cli.report"
local settings = require "dejavm.settings"
local subject = require "dejavm.cli.subject"
local summary = require "dejavm.explore.summary"
local validate = require "dejavm.validate"
local workers = require "dejavm.workers"

local DEFAULT_RUNS, DEFAULT_SECONDS, TROUBLE = 5000, 60, 2
local PROGRESS_SECONDS, SAVE_SECONDS = 0.2, 1

---@class dejavm.explore.Search
---@field request dejavm.Request
---@field target dejavm.explore.Target
---@field campaign dejavm.explore.Campaign
---@field directory string
---@field pool dejavm.Pool

---@param seconds number
---@param action fun()
---@return fun() # that does it at most so often
local function at_intervals(seconds, action)
  local due = core.host_time() + seconds
  return function()
    if core.host_time() >= due then
      action()
      due = core.host_time() + seconds
    end
  end
end

---@param own dejavm.explore.Campaign
---@param run integer
---@param result { plan: dejavm.explore.Plan, failure: dejavm.explore.Failure }|false
local function take_result(own, run, result)
  campaign.count(own, run)
  if result then
    campaign.add(own, { first = run, run = run, count = 1, plan = result.plan, failure = result.failure })
  end
end

---@param search dejavm.explore.Search
local function make_runs(search)
  local request, own, pool, is_terminal = search.request, search.campaign, search.pool, core.is_interactive()
  local last = request.runs or request.time and math.maxinteger or DEFAULT_RUNS
  local seconds = request.time and request.time / 1e9 or request.runs and math.huge or DEFAULT_SECONDS
  local deadline, next_run, retried = core.host_time() + seconds, own.next, {}
  local save = at_intervals(SAVE_SECONDS, function() campaign.save(own, search.directory) end)
  local show = at_intervals(is_terminal and PROGRESS_SECONDS or math.huge, function()
    io.stderr:write(("\r\27[Kruns: %d; kinds of failure: %d\r"):format(own.runs, #own.findings))
  end)
  repeat
    last = request.first and own.findings[1] and 0 or last
    while next_run <= last and pool:has_room() and core.host_time() < deadline do
      if next_run >= own.next and not campaign.find_ahead(own, next_run) then
        pool:submit(next_run)
      end
      next_run = next_run + own.shards
    end
    local run, result, problem = pool:wait()
    if problem and retried[run] then
      validate.fail("run %d cannot be made: %s", run, problem)
    elseif problem then
      retried[run] = true
      pool:submit(run)
    elseif run then
      core.uninterrupted(take_result, own, run, result)
    end
    save()
    show()
  until not run
end

---@param search dejavm.explore.Search
---@param write_report fun(content: table)
---@return integer status
local function conclude(search, write_report)
  core.on_interrupt(nil)
  search.pool:close()
  io.stderr:write(core.is_interactive() and "\r\27[K" or "")
  campaign.save(search.campaign, search.directory)
  for i = 1, math.min(#search.campaign.findings, campaign.MOST_SHOWN) do
    findings.confirm(search.target, search.campaign.findings[i], search.directory)
  end
  campaign.save(search.campaign, search.directory)
  return summary(search.campaign, search.directory, write_report)
end

---@param request dejavm.Request
---@param target dejavm.explore.Target
---@param directory string
---@return dejavm.explore.Campaign
local function open_campaign(request, target, directory)
  local identity = core.hash(("%s %d %s"):format(target.identity, settings.seed, request.strategy or "mixed"))
  local shard, shards = table.unpack(request.shard or { 1, 1 })
  local old = request.resume and campaign.load(directory)
  if old and (old.identity ~= identity or old.shard ~= shard or old.shards ~= shards) then
    validate.fail("the campaign in %s cannot be resumed: it has another program, seed, strategy or shard", directory)
  end
  return old or campaign.new(identity, shard, shards)
end

---@param request dejavm.Request
local function check_request(request)
  if request.engine == "kvm" or request.clock == "exits" then
    validate.fail "explore stops threads at chosen instructions, which needs a software engine and clock instructions"
  elseif request.leak[1] then
    validate.fail "explore must be able to repeat a run, which an open leak prevents"
  elseif request.strategy and request.script then
    validate.fail "--strategy is for a program; a script chooses with its 'faults'"
  end
end

---@param request dejavm.Request
---@return integer status
return function(request)
  check_request(request)
  subject.configure(request)
  settings.clock, settings.engine = "instructions", settings.engine == "auto" and "soft" or settings.engine
  local write_report = report.open(request.report)
  core.set_timeout(request.timeout, function()
    io.stderr:write "dejavm: timed out (--timeout); --time ends a search and keeps what it has found\n"
    os.exit(TROUBLE)
  end)
  local target = require(request.script and "dejavm.explore.scenario" or "dejavm.explore.program").new(request)
  local directory = campaign.directory(request.out)
  local pool <close> = workers.pool(request.jobs, function(run)
    core.on_interrupt(nil)
    local plan, failure = target:run(core.random_stream(settings.seed, "run " .. run), run)
    return failure and { plan = plan, failure = failure } or false
  end)
  local search = {
    request = request, target = target, directory = directory, pool = pool,
    campaign = open_campaign(request, target, directory),
  }
  core.on_interrupt(function()
    local done, status = pcall(conclude, search, write_report)
    io.stderr:write(done and "" or ("dejavm: %s\n"):format(status))
    os.exit(done and status or TROUBLE)
  end)
  make_runs(search)
  return conclude(search, write_report)
end
