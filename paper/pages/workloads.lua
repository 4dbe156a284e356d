-- The figures of the experiment snapshot-workloads.
local format = require "paper.format"

local COMMANDS = { record = "`record`", report = "`run --report`", check = "Each run of `check`" }

---@type paper.Topic
local function targets(results, figures)
  local rows = {
    { "On each workload, the median and the mean snapshot of 64 pages or more take at most 2.5× as long as copying and "
      .. "hashing as many pages into fresh memory.", "at most {workload-floor}",
      figures:value "workload-floor" <= 2.5 },
  }
  local unowned = results:sum("workload-owners", "share", { workload = "Redis", mapping = "free" })
    + results:sum("workload-owners", "share", { workload = "Redis", mapping = "unknown" })
  rows[2] = { "At least 95% of Redis's changed pages have an owner.", format.percent(1 - unowned), unowned <= 0.05 }
  for _, row in ipairs(results:rows "large-guest") do
    local most = row.command == "check" and 1.1 or 1.2
    rows[#rows + 1] = COMMANDS[row.command] and {
      ("%s of a guest that fills 1.5 GiB takes at most %g× the time and 1.2× the memory of a plain run.")
        :format(COMMANDS[row.command], most),
      ("%s the time, %s the memory"):format(format.ratio(row.time_ratio), format.ratio(row.memory_ratio)),
      row.time_ratio <= most and row.memory_ratio <= 1.2,
    }
  end
  figures:targets("workload-targets", rows)
end

---@type paper.Topic
return function(results, figures)
  targets(results, figures)
  local costs, savings, found = {}, {}, 0
  for i, peers in ipairs(results:rows "workload-peers") do
    local name = peers.workload
    local usual = results:last("workload-intervals", { workload = name, interval_ms = 10 })
    costs[i] = {
      name, usual.dirty_pages, format.bytes(usual.bytes), format.seconds(usual.seconds), format.ratio(usual.slowdown),
      peers.fork_s and format.seconds(peers.fork_s) or "does not apply",
      peers.savevm_s and format.seconds(peers.savevm_s) or "not measured",
    }
    savings[i] = { name }
    for _, shape in ipairs { "chain", "tree" } do
      local function row(design)
        return results:last("workload-designs", { workload = name, shape = shape, design = design })
      end
      local ours = row "subtrees"
      table.insert(savings[i], format.ratio(row "pages".bytes / ours.bytes))
      table.insert(savings[i], format.ratio(row "nothing".bytes / ours.bytes))
      found = math.max(found, ours.found_nodes)
    end
  end
  figures:table("workload-costs", { "workload", "dirty pages", "added to the store", "one snapshot",
    "the whole run, over one without snapshots", "native `fork()`", "QEMU's `savevm`" }, costs)
  figures:table("workload-savings", { "workload", "chain, sharing pages only", "chain, no deduplication",
    "tree, sharing pages only", "tree, no deduplication" }, savings)
  figures:put("found-nodes", found, format.count)
end
