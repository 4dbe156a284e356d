-- How much less CPU does it take to audit a batch of requests than to run each again?
local core = require "dejavm.core"
local experiment = require "dejavm.experiment"
local trace = require "dejavm.tools.audit.trace"
local workers = require "dejavm.util.workers"

local DEJAVM, WORK = "build/dejavm", "build/experiments/record-replay/audit"

-- Each of these services builds a table, and then answers a request from it.
local PRIMES = [[
BEGIN { for (i = 2; i < %d; i++) if (!(i in struck)) { primes[++n] = i; for (j = i * i; j < %d; j += i) struck[j] } }
{ print primes[$1] }]]
local SQUARES = "t = {str(i): i * i for i in range(%d)}; print(t[input()])"

---@param size integer
---@return table
local function primes(size)
  return { name = "awk", guest = "program", size = size, command = { "busybox", "awk", PRIMES:format(size, size) } }
end

---@param size integer
---@return table
local function squares(size)
  return { name = "python", guest = "linux", size = size, command = { "/usr/bin/python3", "-c", SQUARES:format(size) } }
end

---@param request integer
---@param options string[]
---@param command string[]
---@return string stdout
local function serve(request, options, command)
  local line = ("echo %d | %s %s -- %s"):format(request, DEJAVM, experiment.quote(options), experiment.quote(command))
  return experiment.command { "sh", "-c", line }
end

---@param request integer
---@return string recording
---@return string trace
local function paths_of(request)
  return ("%s/%d.rec"):format(WORK, request), ("%s/%d.json"):format(WORK, request)
end

---@param command string[]
---@param requests integer
local function record_all(command, requests)
  local pool <close> = workers.pool(nil, function(request)
    local path, trace_path = paths_of(request)
    serve(request, { "record", "-o", path, "--trace", trace_path }, command)
  end)
  local submitted = 0
  repeat
    while submitted < requests and pool:has_room() do
      submitted = submitted + 1
      pool:submit(submitted)
    end
    local request, _, problem = pool:wait()
    assert(not problem, problem)
  until not request
end

---Without recordings, an auditor must run every request again. To be fair, this does so in the cheapest way: on the
---fastest engine, and with a cached boot.
---@param row table
---@param requests integer
---@return number cpu_seconds
local function run_all(row, requests)
  local seconds, engine = 0, row.guest == "program" and core.kvm_tracking() and "kvm" or "soft"
  for request = 1, requests do
    local began = core.cpu_time()
    local answer = serve(request, { "run", "--engine", engine }, row.command)
    seconds = seconds + core.cpu_time() - began
    assert(answer == trace.read(select(2, paths_of(request))).runs[1].outputs.stdout, "a run gave another answer")
  end
  return seconds
end

---@param requests integer
---@return table<string, number> sample
local function audit_all(requests)
  local words = { DEJAVM, "audit" }
  for request = 1, requests do
    local path, trace_path = paths_of(request)
    table.move({ path, "--trace", trace_path }, 1, 3, #words + 1, words)
  end
  local began = core.cpu_time()
  local executed, segments = experiment.command(words):match "executed (%d+) of (%d+) segments"
  return { audit_cpu_s = core.cpu_time() - began, executed = tonumber(executed), segments = tonumber(segments) }
end

---@param lab dejavm.Lab
return function(lab)
  local requests = lab.quick and 3 or 100
  local rows = lab.quick and { primes(1000) } or { primes(10000), primes(100000), squares(100000) }
  experiment.command { "mkdir", "-p", WORK }
  for _, row in ipairs(rows) do
    record_all(row.command, requests)
    for name, value in pairs(audit_all(requests)) do
      row[name] = value
    end
    row.requests, row.rerun_cpu_s = requests, run_all(row, requests)
    row.recording_bytes = assert(core.file_status((paths_of(1)))).size
    experiment.target(("auditing %d requests (%.2f s of CPU) against re-running them (%.2f s), %s with a table of %d")
      :format(requests, row.audit_cpu_s, row.rerun_cpu_s, row.name, row.size), row.rerun_cpu_s / row.audit_cpu_s,
      not lab.quick and { at_least = 5 } or nil)
  end
  experiment.command { "rm", "-r", WORK }
  lab:save("audit", rows,
    { "name", "guest", "size", "requests", "recording_bytes", "segments", "executed", "rerun_cpu_s", "audit_cpu_s" })
end
