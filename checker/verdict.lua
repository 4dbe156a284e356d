-- Presents the checker's result, as text for people and as a JSON report.
local report = require "dejavm.util.report"
local reports = require "dejavm.sim.reports"
local units = require "dejavm.util.units"

local verdict = {}

---@class dejavm.CheckResult
---@field runs integer
---@field cores integer
---@field exact? boolean
---@field log dejavm.Log
---@field status? integer The exit status of the first run.
---@field differing_run? integer
---@field divergence? dejavm.Divergence

local LIMITS = "A difference that heals between two checkpoints, or that these runs happened to share, is not seen.\n"

local EARLIER = "The runs were compared at intervals, so an earlier difference that was overwritten in between would "
  .. "be missed.\n--exact compares every instruction.\n"
local EXACT_LIMITS = "Every instruction was compared. A difference that these runs happened to share is not seen.\n"

local MOST_ERROR_LINES = 5

---@class dejavm.Ending
---@field status? integer
---@field message? string What was said of a crash or a deadlock.
---@field errors? string The end of standard error.
---@field failures? string[] A sentence for each assertion that failed.

---Runs that fail in the same way are identical too, so the verdict must say that they failed.
---@param who string
---@param ending dejavm.Ending
---@return string text It is empty if the run succeeded.
function verdict.ending(who, ending)
  local lines, errors = {}, {}
  if (ending.status or 0) ~= 0 then
    for line in (ending.errors or ""):gmatch "[^\n]+" do
      errors[#errors + 1] = ("  %s\n"):format(reports.one_line(line))
    end
    local cause = ending.message and ": " .. reports.one_line(ending.message) or ""
    lines[1] = ("%s ended with status %d%s.%s\n"):format(who, ending.status, cause,
      errors[1] and " Standard error ends with:" or "")
    table.move(errors, math.max(1, #errors - MOST_ERROR_LINES + 1), #errors, 2, lines)
  end
  for _, failure in ipairs(ending.failures or {}) do
    lines[#lines + 1] = failure:gsub("^%l", string.upper) .. "\n"
  end
  return table.concat(lines)
end

---@param log string[]
---@return integer count
---@return string? hash The hash at the last checkpoint.
local function checkpoints(log)
  local count, last = 0, nil
  for _, line in ipairs(log) do
    local hash = line:match ("^state %d+ %d+ (" .. ("%x"):rep(32) .. ")")
    if hash then
      count, last = count + 1, hash
    end
  end
  return count, last
end

---@param result dejavm.CheckResult
---@return string
local function agreement(result)
  local count, hash = checkpoints(result.log)
  if not hash then
    return ("identical: %d runs agree, but the script made no machine to compare.\n"):format(result.runs)
  end
  local cores = math.min(result.cores, result.runs)
  return ("identical: %d runs on %d host core%s agree at all %d checkpoints; the last state is %s.\n%s"):format(
    result.runs, cores, cores == 1 and "" or "s", count, hash, result.exact and EXACT_LIMITS or LIMITS)
end

---@param found dejavm.Divergence
---@param both string What the two runs are called together. The next two name each by itself.
---@param first string
---@param second string
---@return string
function verdict.divergence(found, both, first, second)
  local when = found.time_ns and (" at %s of %s time"):format(units.show_duration(found.time_ns),
    found.node and "the world's" or "virtual") or ""
  when = when .. (found.node and (", in node %s:%d"):format(found.node, found.life) or "")
  when = when .. (found.instruction and (", after %d instructions"):format(found.instruction) or "")
  local lines = { ("divergent: %s part%s%s.\n"):format(both, when,
    found.thread and ", in thread " .. found.thread or "") }
  if found.rip then
    lines[#lines + 1] = ("  %s  %s%s%s\n"):format(found.rip, found.text or found.starts_program and "(not paged in yet)"
      or "(no instruction)", report.place(found),
      found.object and " [" .. found.object .. "]" or "")
  elseif found.file then
    lines[#lines + 1] = ("  %s:%d\n"):format(found.file, found.line)
  end
  local frames = found.backtrace or {}
  if frames[1] and (found.symbol ~= frames[1].symbol or frames[2] and found.symbol ~= "main") then
    lines[#lines + 1] = ("  The stack of %s:\n%s"):format(report.printable(found.process),
      report.backtrace(frames, "    "))
  end
  local rows = { { name = "", a = first, b = second } }
  for _, differences in ipairs { found.registers, found.memory, found.fields } do
    table.move(differences, 1, #differences, #rows + 1, rows)
  end
  local name_width, width = 0, 0
  for _, row in ipairs(rows) do
    name_width, width = math.max(name_width, #(row.name or row.address)), math.max(width, #(row.a or "-"))
  end
  if #rows > 1 then -- There is more than the heading.
    for _, row in ipairs(rows) do
      local name, a = row.name or row.address, row.a or "-"
      lines[#lines + 1] = "  " .. name .. (" "):rep(name_width - #name + 2) .. a .. (" "):rep(width - #a + 2)
        .. (row.b or "-")
    end
    lines[#lines + 1] = ""
  end
  return table.concat(lines, "\n") .. "\n" .. found.cause .. "\n"
end

---@param result dejavm.CheckResult
---@return string
function verdict.text(result)
  local found, run = result.divergence, result.differing_run
  if not found then
    return agreement(result) .. result.log.ending
  elseif found.kind == "restore" then
    return verdict.divergence(found, ("a machine of run %d and its snapshot"):format(run), "snapshot", "machine")
  end
  return verdict.divergence(found, "runs 1 and " .. run, "run 1", "run " .. run)
    .. (found.rip and not result.exact and EARLIER or "")
end

---@param result { runs: integer, status?: integer, divergence?: dejavm.Divergence }
---@return table
function verdict.report(result)
  local null, found = report.or_null, result.divergence
  return {
    deterministic = not found, runs = result.runs, status = null(result.status),
    divergence = null(found and {
      kind = found.kind, instruction = null(found.instruction), rip = null(found.rip), text = null(found.text),
      object = null(found.object), symbol = null(found.symbol), file = null(found.file or found.object),
      line = null(found.line), cause = found.cause, process = null(found.process),
      backtrace = report.frames(found.backtrace),
      thread = null(found.thread), time_ns = null(found.time_ns), registers = found.registers or {},
      memory = found.memory or {}, fields = found.fields or {}, node = null(found.node), life = null(found.life),
      source = null(found.source and { name = found.source.name, file = found.source.file, line = found.source.line }),
    }),
  }
end

return verdict
