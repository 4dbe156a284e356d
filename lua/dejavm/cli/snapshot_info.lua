-- Describes a file of snapshots for `dejavm info`.
local comparing = require "dejavm.sim.comparing"
local core = require "dejavm.core"
local report = require "dejavm.util.report"
local simulation = require "dejavm.sim"
local storage = require "dejavm.sim.storage"
local units = require "dejavm.util.units"

---@param saved dejavm.sim.Saved
---@return string
local function kind_of(saved)
  return not saved.config.is_single and "world" or saved.config.is_linux and "linux" or "program"
end

---@param path string
---@return table<string, any> facts for the report
---@return [string, any][] rows of the text
return function(path)
  local by_name, _, parents = storage.load(path)
  local facts, lines = { snapshots = {} }, {}
  for name, saved in pairs(by_name) do
    local own = {
      name = name, kind = kind_of(saved), time_ns = saved.now_ns, state = simulation.hash(saved).state,
      parent = report.or_null(parents[name]), own_bytes = comparing.weigh({ saved }).bytes,
    }
    local after = parents[name] and ", after " .. tostring(parents[name]) or ""
    facts.snapshots[#facts.snapshots + 1] = own
    lines[#lines + 1] = { "", ("%s: %s at %s, state %s, %d bytes of its own%s"):format(name, own.kind,
      units.show_duration(own.time_ns), own.state, own.own_bytes, after) }
  end
  local store = core.store_stats()
  facts.pages, facts.nodes, facts.store_bytes = store.pages, store.nodes, store.bytes
  return facts, table.move(lines, 1, #lines, 3, {
    { "in memory", ("%d bytes, in %d pages and %d tree nodes"):format(store.bytes, store.pages, store.nodes) },
    { "snapshots", #lines },
  })
end
