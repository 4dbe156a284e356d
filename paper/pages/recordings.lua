-- The figures of the experiments record-replay, memory-growth and host-files.
local format = require "paper.format"

local SERVICES = { awk = "awk", python = "Python in Linux" }
local COMMANDS = {
  record = "`record`", replay = "`replay`", script = "`record` of a script", check = "`check`", run = "`run`",
}

---@type paper.Topic
local function targets(results, figures)
  local programs = results:rows("recording", { workload = "program" })
  local linux = results:rows("recording", { workload = "Linux" })
  local function overhead(what, row)
    local target = "Recording %s that runs for %s takes at most 1.1× as long as running it."
    return { target:format(what, format.seconds(row.run_s)), format.ratio(row.ratio), row.ratio <= 1.1 }
  end
  local function journal(what, rows)
    local first, last = rows[1], rows[#rows]
    return {
      ("The journal of %s that only computes does not grow with the length of the run."):format(what),
      ("%s in the shortest run and %s in the longest, in a file of %s"):format(format.bytes(first.journal_bytes),
        format.bytes(last.journal_bytes), format.bytes(last.file_bytes)),
      last.journal_bytes <= first.journal_bytes,
    }
  end
  figures:put_range("reverse", results:column("reverse", "first_step_s"), format.seconds)
  figures:put_range("reverse-share", results:column("reverse", "share"), format.percent)
  figures:put_range("further-step", results:column("reverse", "further_step_s"), format.seconds)
  figures:put("record-fixed", linux[1].record_s - linux[1].run_s, format.seconds)
  figures:targets("recording-targets", {
    overhead("a program", programs[#programs]), overhead("a program", programs[1]),
    overhead("a Linux guest", linux[#linux]), overhead("a Linux guest", linux[1]),
    journal("a program", programs), journal("a Linux guest", linux),
    { "After 10 billion instructions, `reverse-stepi` takes at most 2% of the time of the run.",
      "{reverse-least} to {reverse-most}, at most {reverse-share-most}", figures:value "reverse-share-most" <= 0.02 },
  })
end

---@type paper.Topic
local function services(results, figures)
  local audits, replays = {}, {}
  for i, row in ipairs(results:rows "audit") do
    local ratio = row.rerun_cpu_s / row.audit_cpu_s
    audits[i] = { SERVICES[row.name], row.size, format.seconds(row.rerun_cpu_s), format.seconds(row.audit_cpu_s),
      format.ratio(ratio), ratio >= 5 }
  end
  figures:table("audit", { "service", "size of its table", "running again", "audit", "ratio", "at least 5×" }, audits)
  for i, row in ipairs(results:rows "new-input") do
    replays[i] = {
      row.table_size, format.seconds(row.cold_s), format.seconds(row.warm_s), format.seconds(row.replay_s),
    }
  end
  figures:table("new-input",
    { "size of the table", "run that boots Linux", "run with a cached boot", "replay on new input" }, replays)
end

---@type paper.Topic
local function memory(results, figures)
  local rows = {}
  local function size(mib) return format.bytes(mib * 2 ^ 20) end
  for _, workload in ipairs(results:distinct("memory-growth", "workload")) do
    for _, command in ipairs(results:distinct("memory-growth", "command", { workload = workload })) do
      local small, large = table.unpack(results:rows("memory-growth", { workload = workload, command = command }))
      local ratio = large.peak_mib / small.peak_mib
      rows[#rows + 1] = {
        ("%s, from %s to %s"):format(workload, size(small.mib_moved), size(large.mib_moved)), COMMANDS[command],
        size(small.peak_mib), size(large.peak_mib), format.ratio(ratio), ratio <= 1.5,
      }
    end
  end
  figures:table("memory",
    { "what grows", "command", "peak in the small run", "peak in the large run", "ratio", "at most 1.5×" }, rows)
end

---@type paper.Topic
local function host_files(results, figures)
  local rows = {}
  for i, row in ipairs(results:rows "host-files") do
    local show = row.unit == "s" and format.seconds or format.bytes
    rows[i] = {
      row.measure, show(row.ours), show(row.other), format.ratio(row.ratio), ("at most %g×"):format(row.target),
      row.ratio <= row.target,
    }
  end
  figures:table("host-files", { "measurement", "DejaVM", "compared with", "ratio", "target", "met" }, rows)
end

---@type paper.Topic
return function(results, figures)
  targets(results, figures)
  services(results, figures)
  memory(results, figures)
  host_files(results, figures)
end
