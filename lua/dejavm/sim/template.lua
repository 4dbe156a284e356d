-- A node's template is its machine at the end of the boot, with its disk as it is at first. Turning the node on makes
-- a branch of the template. So it costs no boot, and nodes with the same image share their pages.
local boot = require "dejavm.image.boot"
local core = require "dejavm.core"
local disks = require "dejavm.sim.disks"
local validate = require "dejavm.util.validate"

local template = {}

---@class dejavm.sim.Template
---@field state dejavm.core.Snapshot
---@field instructions integer that the boot took

-- Few single machines are ever turned on a second time, so each keeps its recipe until it needs a template.
local recipes = setmetatable({}, { __mode = "k" }) ---@type table<dejavm.sim.NodeConfig, table>

---@param booted dejavm.core.Machine
---@param disk? dejavm.sim.DiskConfig which is put into that machine
---@return dejavm.sim.Template
function template.of(booted, disk)
  if disk then
    disks.insert_new(booted, disk)
  end
  local _, _, instructions = booted:clock()
  return { state = booted:snapshot(), instructions = assert(instructions) }
end

---@param stop dejavm.Stop of a run that should have reached the end of the boot
---@param console? string
function template.fail_to_boot(stop, console)
  validate.fail("a node did not boot: %s\n%s", stop.message or stop.reason, console or "")
end

---@param node dejavm.sim.NodeConfig of a single Linux machine
---@param recipe table
function template.promise(node, recipe)
  recipes[node] = recipe
end

---@param node dejavm.sim.NodeConfig
---@return boolean
function template.is_available(node)
  return (node.template or recipes[node]) ~= nil
end

---@param node dejavm.sim.NodeConfig whose template is available
---@return dejavm.sim.Template
function template.get(node)
  if not node.template then
    local recipe, limits = recipes[node], { boot = true, deadline_ns = math.maxinteger }
    local handle = core.machine(recipe)
    local stop = not (recipe.cold or recipe.folds) and boot.skip(handle, limits) or handle:run(limits)
    if stop.reason ~= "boot" then
      template.fail_to_boot(stop, handle:console())
    end
    node.template, recipes[node] = template.of(handle), nil
    handle:close()
  end
  return node.template
end

return template
