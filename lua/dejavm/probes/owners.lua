-- Says to whom the pages belong that differ between two snapshots of a machine. docs/snapshots.md is the reference.
local core = require "dejavm.core"
local mappings = require "dejavm.probes.mappings"
local process = require "dejavm.probes.process"

local owners = {}

---@class dejavm.Owner
---@field process string
---@field pid? integer
---@field mapping string
---@field pages integer
---@field addresses integer[]
---@field node? string

---@alias dejavm.probes.Claim fun(address: integer, view: dejavm.probes.Process?, mapping: string)

local KERNEL_USES = { kernel = "other", slab = "slabs", cache = "page cache", table = "page tables" }

---@param list dejavm.probes.Mapping[] in the order of their addresses
---@param address integer
---@return string? name if a mapping holds the address
local function name_at(list, address)
  local low, high = 1, #list
  while low <= high do
    local middle = (low + high) // 2
    if address < list[middle].start then
      high = middle - 1
    elseif address >= list[middle].finish then
      low = middle + 1
    else
      return list[middle].path or "[anonymous]"
    end
  end
end

---@param snapshot dejavm.core.Snapshot
---@param addresses integer[] in rising order
---@param claim dejavm.probes.Claim
---@return integer[] unused those that nothing uses in this snapshot
local function attribute(snapshot, addresses, claim)
  local handle <close> = snapshot:branch { engine = "interp" }
  local views, lists, unused = process.list(handle), {}, {}
  local alone = views[1] and views[1].is_alone and views[1]
  local uses, tasks, places = handle:page_owners(addresses)
  local view_of = {}
  for _, view in ipairs(views) do
    for _, thread in ipairs(view.threads) do
      view_of[thread.task] = view
    end
  end
  for i, address in ipairs(addresses) do
    local view = alone or uses and view_of[tasks[i]] or nil
    local name
    if view then
      lists[view] = lists[view] or mappings.of_process(view)
      name = name_at(lists[view], places and places[i] or address)
    elseif address >= core.disk_address() then
      name = "disk"
    elseif uses then
      name = KERNEL_USES[uses[i]]
    else
      name = "unknown"
    end
    if name then
      claim(address, view, name)
    else
      unused[#unused + 1] = address
    end
  end
  return unused
end

---@param list dejavm.Owner[]
---@return dejavm.Owner[] list the same, with those that have the most pages first
function owners.sorted(list)
  table.sort(list, function(a, b) return a.pages > b.pages end)
  return list
end

---A page goes to its owner in the later snapshot, or if it has none there, in the earlier one.
---@param earlier dejavm.core.Snapshot
---@param later dejavm.core.Snapshot
---@param addresses integer[] in rising order
---@return dejavm.Owner[]
function owners.find(earlier, later, addresses)
  local list, by_key = {}, {}
  ---@type dejavm.probes.Claim
  local function claim(address, view, mapping)
    local key = (view and view.pid .. view.name or "") .. "\0" .. mapping
    local owner = by_key[key]
    if not owner then
      owner = { process = view and view.name or "kernel", pid = view and view.pid, mapping = mapping, addresses = {} }
      by_key[key], list[#list + 1] = owner, owner
    end
    owner.pages = #owner.addresses + 1
    owner.addresses[owner.pages] = address
  end
  for _, snapshot in ipairs { later, earlier } do
    addresses = addresses[1] and attribute(snapshot, addresses, claim) or addresses
  end
  for _, address in ipairs(addresses) do
    claim(address, nil, "free")
  end
  return owners.sorted(list)
end

return owners
