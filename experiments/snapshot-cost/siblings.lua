-- How much memory do siblings hold? Siblings are snapshots of the same parent, and here they all write the same pages.
local dejavm = require "dejavm"
local experiment = require "dejavm.experiment"
local workload = require "workload"

local PAGES = 64

---Each sibling writes PAGES pages, `own` of them with bytes that no other sibling has.
---@param rows table[]
---@param siblings integer
---@param own integer
---@param deduplicate boolean
local function measure(rows, siblings, own, deduplicate)
  dejavm.deduplicate(deduplicate)
  local vm <close> = workload.start(workload.guest "16M")
  local base <close> = vm:snapshot()
  local before, held = dejavm.store_stats(), {}
  for i = 1, siblings do
    vm:restore(base)
    workload.dirty(vm, PAGES, "scattered", 1)
    if own > 0 then
      workload.dirty(vm, own, "scattered", 1 + i)
    end
    held[i] = vm:snapshot()
    if i < 20 or i % 20 == 0 then
      local after = dejavm.store_stats()
      rows[#rows + 1] = {
        deduplicate = deduplicate, own_pages = own, siblings = i, pages = after.pages - before.pages,
        bytes = after.bytes - before.bytes,
      }
    end
  end
  for _, snapshot in ipairs(held) do
    snapshot:close()
  end
  dejavm.deduplicate(true)
end

---@param lab dejavm.Lab
return function(lab)
  local rows, siblings = {}, lab.quick and 100 or 1000
  for _, own in ipairs { 0, 4, PAGES } do
    measure(rows, siblings, own, true)
  end
  measure(rows, siblings, 0, false)
  local function held(deduplicate, count)
    return experiment.select(rows, { deduplicate = deduplicate, own_pages = 0, siblings = count })[1].bytes
  end
  experiment.target(("bytes held by %d equal siblings against one"):format(siblings),
    held(true, siblings) / held(true, 1), { at_most = 1 })
  experiment.target("the same without deduplication", held(false, siblings) / held(false, 1))
  lab:save("siblings", rows, { "deduplicate", "own_pages", "siblings", "pages", "bytes" })
  lab:plot "siblings"
end
