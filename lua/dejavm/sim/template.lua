-- Each distinct image is booted once, to where init waits for its messages. Every node that has that image
-- is a branch of this state each time it is turned on, so starting costs no boot and nodes share their pages.
local core = require "dejavm.core"
local ext4 = require "dejavm.image.ext4"
local host = require "dejavm.util.host"
local machine = require "dejavm.sim.machine"
local validate = require "dejavm.util.validate"

local template = {}

---@class dejavm.world.Template
---@field state dejavm.core.Snapshot
---@field time_ns integer by the machine's clock
---@field instructions integer
---@field attachment dejavm.core.Attachment
---@field job dejavm.linux.Job with the directory and the variables for commands

---@param node dejavm.world.NodePlan
---@return string key equal for nodes whose images would be
local function key_of(node)
  local options, contents, words = node.machine, node.contents, {}
  local function add(prefix, map)
    for key, value in pairs(map) do
      words[("%s %q %q"):format(prefix, math.type(key) and "" or key, value)] = true
    end
  end
  add("", { memory = options.memory, root = options.root, kernel = options.kernel })
  add("with", options.with)
  add("env", options.env)
  add("program", contents.programs)
  add("file", contents.files)
  for _, path in ipairs(contents.paths) do
    add("path", { host.kind(path) == "file" and path or nil })
  end
  return table.concat(validate.sorted_keys(words), "\n")
end

---@param plan dejavm.world.Plan
function template.boot_all(plan)
  local prepared, made = {}, {}
  for _, node in ipairs(plan.nodes) do -- all images first, so that a missing program stops us before any boot
    local key = key_of(node)
    if not made[key] then
      made[key] = {}
      prepared[#prepared + 1] = { made[key], machine.for_node(node.machine, node.contents) }
    end
    node.template = made[key]
  end
  for _, item in ipairs(prepared) do
    local own, vm, attachment, job = table.unpack(item)
    local stop = vm:run { mark = "node ready" }
    if stop.reason ~= "mark" then
      validate.fail("a node did not boot: %s\n%s", stop.message or stop.reason, stop.console or "")
    end
    own.state, own.attachment, own.job = machine.handle_of(vm):snapshot(), attachment, job
    own.time_ns, own.instructions = machine.handle_of(vm):clock(), select(3, machine.handle_of(vm):clock())
    vm:close()
  end
end

local blanks = {} ---@type table<integer, dejavm.core.Disk>

---What a new node's disk holds: an empty ext4, or zeros if it is not to be mounted.
---@param disk dejavm.world.DiskPlan
---@return dejavm.core.Disk
function template.blank_disk(disk)
  if not disk.mount then
    return core.disk()
  end
  blanks[disk.size] = blanks[disk.size] or ext4.format(disk.size)
  return blanks[disk.size]
end

return template
