-- Looks into snapshots of simulations: how two of them differ, what one holds, and what it costs.
local core = require "dejavm.core"
local owners = require "dejavm.probes.owners"
local state = require "dejavm.sim.state"
local tables = require "dejavm.util.tables"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

local comparing = {}

local PAGE_BYTES, ADDRESS_END, MOST_READ_BYTES = 4096, 1 << 48, 1 << 30

---@class dejavm.sim.Difference
---@field pages integer[]
---@field fields string[]
---@field owners dejavm.Owner[]
---@field nodes? table<string, dejavm.sim.Difference>

---For a node that is off, this is the state in which it was turned off, if that has been kept.
---@param saved dejavm.sim.Saved
---@param index integer
---@return dejavm.core.Snapshot?
function comparing.machine(saved, index)
  return saved.machines[index] or saved.state.nodes[index].medium
end

---@param a dejavm.sim.Saved
---@param b dejavm.sim.Saved
---@param index integer
---@return dejavm.sim.Difference
local function diff_node(a, b, index)
  local ours, theirs = comparing.machine(a, index), comparing.machine(b, index)
  local difference = { pages = {}, fields = {}, owners = {} }
  if ours and theirs then
    local pages, is_later = ours:changed_pages(theirs), a.now_ns > b.now_ns
    difference = {
      pages = pages, fields = tables.differing_keys(ours:fields(), theirs:fields()),
      owners = owners.find(is_later and theirs or ours, is_later and ours or theirs, pages),
    }
  end
  if (a.machines[index] == nil) ~= (b.machines[index] == nil) then
    table.insert(difference.fields, "is_up")
  end
  return difference
end

---@param a dejavm.sim.Saved
---@param b dejavm.sim.Saved
---@return dejavm.sim.Difference
function comparing.diff(a, b)
  if a.config.is_single then
    local difference = diff_node(a, b, 1)
    for _, name in ipairs(a.state ~= b.state and tables.differing_keys(state.fields(a.state), state.fields(b.state))
      or {}) do
      table.insert(difference.fields, name)
    end
    return difference
  elseif table.concat(a.config.names, " ") ~= table.concat(b.config.names, " ") then
    validate.fail "the two snapshots are of worlds with different nodes"
  end
  local whole = {
    pages = {}, fields = tables.differing_keys(state.outer_fields(a), state.outer_fields(b)), owners = {}, nodes = {},
  }
  for index, name in ipairs(a.config.names) do
    local own = diff_node(a, b, index)
    table.move(own.pages, 1, #own.pages, #whole.pages + 1, whole.pages)
    for _, field in ipairs(own.fields) do
      table.insert(whole.fields, name .. "." .. field)
    end
    for _, owner in ipairs(own.owners) do
      whole.owners[#whole.owners + 1], owner.node = owner, name
    end
    whole.nodes[name] = own
  end
  owners.sorted(whole.owners)
  return whole
end

---@param snapshot dejavm.core.Snapshot
---@param address any as a difference lists them
---@param size any
---@return string
function comparing.read(snapshot, address, size)
  address = validate.integer(0, ADDRESS_END - 1)(address, "the address")
  size = validate.integer(0, math.min(MOST_READ_BYTES, ADDRESS_END - address))(units.size(size, "the size"), "the size")
  local pieces, finish = {}, address + size
  while address < finish do
    local offset = address % PAGE_BYTES
    pieces[#pieces + 1] = snapshot:page(address):sub(offset + 1, math.min(offset + finish - address, PAGE_BYTES))
    address = address - offset + PAGE_BYTES
  end
  return table.concat(pieces)
end

---@class dejavm.SnapshotStats
---@field dirty_pages integer
---@field changed_pages integer
---@field new_pages integer
---@field new_nodes integer
---@field found_nodes integer
---@field bytes integer
---@field seconds number
---@field parts { collect: number, pages: number, tree: number, state: number }

local COUNTS = { "dirty_pages", "changed_pages", "new_pages", "new_nodes", "found_nodes", "bytes" }
local PARTS = { "collect", "pages", "tree", "state" }

---@param saved dejavm.sim.Saved
---@return dejavm.SnapshotStats # summed over its nodes
function comparing.cost(saved)
  local sum = { seconds = 0.0, parts = {} }
  for index = 1, #saved.config.nodes do
    local cost = saved.machines[index] and saved.machines[index]:cost() or {}
    for _, name in ipairs(COUNTS) do
      sum[name] = (sum[name] or 0) + (cost[name] or 0)
    end
    for _, name in ipairs(PARTS) do
      local seconds = (cost[name .. "_ns"] or 0) / 1e9
      sum.parts[name], sum.seconds = (sum.parts[name] or 0) + seconds, sum.seconds + seconds
    end
  end
  return sum
end

---@param all dejavm.sim.Saved[] none twice
---@return { pages: integer, nodes: integer, bytes: integer } # what closing them would free in the store
function comparing.weigh(all)
  local machines = {}
  for _, saved in ipairs(all) do
    for index = 1, #saved.config.nodes do
      machines[#machines + 1] = saved.machines[index]
    end
  end
  return core.weigh(machines)
end

return comparing
