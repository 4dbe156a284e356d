-- The figures of the experiment snapshot-cost. A host without KVM has no rows for `kvm`, and the tables then omit it.
local format = require "paper.format"

local CHEAPER_THAN_FORK = { soft = 5000, kvm = 300 }
local CHANGE_SIZES = { { 1, 16 }, { 64, 4096 }, { 16384, 65536 } }
local METHODS = {
  { "soft", "DejaVM on `soft`" }, { "kvm", "DejaVM on `kvm`" }, { "counts", "per-page reference counts" },
  { "fork", "`fork()`" }, { "copy", "full copy" },
}

---@param results paper.Results
---@param method string
---@param changes? table<string, any> How the case differs from 16 scattered pages in a guest of 4 GiB.
---@return table? row
local function case(results, method, changes)
  changes = changes or {}
  return results:rows("snapshot-cost", {
    method = method, guest = changes.guest or "4G", pattern = changes.pattern or "scattered",
    pages = changes.pages or 16,
  })[1]
end

---@param results paper.Results
---@param engine string
---@param rows table[] The table of targets, to which this adds.
local function add_engine_targets(results, engine, rows)
  local function add(target, ...) rows[#rows + 1] = { ("On `%s`, %s."):format(engine, target), ... } end
  local function ratios(method, guest, divisor_method, divisor_guest)
    local values = {}
    for i, pattern in ipairs { "clustered", "scattered" } do
      values[i] = case(results, method, { guest = guest, pattern = pattern }).cycle_s
        / case(results, divisor_method, { guest = divisor_guest, pattern = pattern }).cycle_s
    end
    return ("%s clustered, %s scattered"):format(format.ratio(values[1]), format.ratio(values[2])), table.unpack(values)
  end
  local text, clustered, scattered = ratios(engine, "4G", engine, "64M")
  add("a cycle with 16 changed pages takes at most 1.5× as long in a guest of 4 GiB as in one of 64 MiB", text,
    math.max(clustered, scattered) <= 1.5)
  text, clustered, scattered = ratios("fork", "4G", engine, "4G")
  add(("`fork()` takes at least %s× as long for that cycle"):format(format.count(CHEAPER_THAN_FORK[engine])), text,
    math.min(clustered, scattered) >= CHEAPER_THAN_FORK[engine])
  local worst = 0
  for _, fork in ipairs(results:rows("snapshot-cost", { method = "fork" })) do
    worst = math.max(worst, (case(results, engine, fork) or { cycle_s = 0 }).cycle_s / fork.cycle_s)
  end
  add("no cycle takes longer than with `fork()`", ("at most %s as long"):format(format.ratio(worst)), worst <= 1)
  for _, size in ipairs(CHANGE_SIZES) do
    local least, most = math.huge, 0
    for _, row in ipairs(results:rows("snapshot-cost", { method = engine })) do
      if row.pages >= size[1] and row.pages <= size[2] then
        least, most = math.min(least, row.floor_ratio), math.max(most, row.floor_ratio)
      end
    end
    add(("a snapshot of %s to %s pages takes at most 3× as long as copying and hashing them")
      :format(format.count(size[1]), format.count(size[2])), format.ratio(least) .. " to " .. format.ratio(most),
      most <= 3)
  end
end

---@type paper.Topic
local function targets(results, figures)
  local rows = {}
  for _, engine in ipairs { "soft", case(results, "kvm") and "kvm" } do
    add_engine_targets(results, engine, rows)
  end
  local one = results:last("siblings", { deduplicate = true, own_pages = 0, siblings = 1 }).bytes
  rows[#rows + 1] = { "{siblings} siblings that write the same bytes hold no more memory than one.",
    "{siblings-shared} against " .. format.bytes(one), figures:value "siblings-shared" <= one }
  rows[#rows + 1] = { "QEMU's `loadvm` takes at least 200× as long as DejaVM to restore Linux after `ls -l /`.",
    "{loadvm-to-restore} ({loadvm} against {restore})", figures:value "loadvm-to-restore" >= 200 }
  figures:targets("snapshot-targets", rows)
end

---@type paper.Topic
local function methods(results, figures)
  local rows = {}
  for _, method in ipairs(METHODS) do
    local row = case(results, method[1])
    rows[#rows + 1] = row and {
      method[2], format.seconds(row.snapshot_s), format.seconds(row.restore_s), format.seconds(row.cycle_s),
      row.bytes and format.bytes(row.bytes) or "not measured",
    }
  end
  figures:table("snapshot-methods", { "method", "snapshot", "restore", "whole cycle", "memory held" }, rows)

  figures:put_range("one-page", results:column("snapshot-cost", "snapshot_s", { method = "soft", pages = 1 }),
    format.seconds)
  figures:put("one-page-floor", case(results, "floor", { pages = 1 }).snapshot_s, format.seconds)
  local crossing
  for _, row in ipairs(results:rows("snapshot-cost", { method = "soft", guest = "4G", pattern = "scattered" })) do
    crossing = crossing or row.cycle_s > case(results, "counts", row).cycle_s and row.pages
  end
  figures:put("slower-than-counts", crossing, format.count)
  local most = { pages = figures:value "most-pages" }
  figures:put("most-to-fork", case(results, "soft", most).cycle_s / case(results, "fork", most).cycle_s, format.ratio)
end

---@type paper.Topic
return function(results, figures)
  targets(results, figures)
  methods(results, figures)
  local function held(own_pages)
    return format.bytes(results:last("siblings", { deduplicate = true, own_pages = own_pages }).bytes)
  end
  figures:table("siblings", { "pages that differ between siblings", "deduplication", "memory held by all siblings" }, {
    { "none", "on", held(0) }, { "4", "on", held(4) }, { "all 64", "on", held(64) },
    { "none", "turned off with `dejavm.deduplicate(false)`", "{siblings-apart}" },
  })
end
