-- Recordings as scripts see them. docs/recordings.md is the reference.
local create = require "dejavm.sim.create"
local Cursor = require "dejavm.recording.cursor"
local moments = require "dejavm.recording.moments"
local objects = require "dejavm.api.objects"
local overwriting = require "dejavm.util.overwriting"
local places = require "dejavm.image.places"
local recipe = require "dejavm.sim.recipe"
local recording = require "dejavm.recording"
local simulation = require "dejavm.sim"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"

---@class dejavm.OpenRecording
---@field command string[]
---@field status integer
---@field time_ns integer at its end
---@field instructions? integer at its end, unless it is of a world or was made on kvm
---@field nodes string[] the names of its worlds' nodes
local Recording = {}

local keys = {
  instruction = validate.integer(0), at = units.duration, node = validate.text, engine = recipe.check_engine,
  echo = validate.boolean,
}

---@param options any
---@param name string
---@return table<string, any> given
---@return dejavm.Target
---@return dejavm.sim.Attachment
local function read_options(options, name)
  local given, attachment = validate.options(options, keys, name), create.usual_attachment()
  if given.instruction and given.at then
    validate.fail("%s takes 'instruction' or 'at', not both", name)
  end
  attachment.engine = given.engine or attachment.engine
  local target = given.instruction and { instructions = given.instruction } or given.at and { time_ns = given.at }
  return given, target or "end", attachment
end

---@param options? { instruction?: integer, at?: string|integer, node?: string, engine?: string, echo?: boolean }
---@return dejavm.Machine
function Recording:machine(options)
  local rec = objects.unwrap(self, "recording")
  local given, target, attachment = read_options(options, "recording:machine")
  attachment.echo = given.echo
  local history = moments.choose_history(rec, given.node, target, "'node'")
  local sim = moments.machine(history, target, attachment, true)
  moments.use_recorded_time(sim, history)
  simulation.show_single(sim)
  return objects.wrap_simulation(sim)
end

---@param options? { instruction?: integer, at?: string|integer, node?: string, engine?: string, echo?: boolean }
---@return dejavm.World
function Recording:world(options)
  local rec = objects.unwrap(self, "recording")
  local given, target, attachment = read_options(options, "recording:world")
  local time_ns = given.at
  if given.instruction then
    local history = moments.choose_history(rec, given.node, target, "'node'")
    local cursor <close> = Cursor.new(history, { engine = attachment.engine, forgets_output = true })
    cursor:seek(target)
    time_ns = cursor.handle:clock() + (history.intervals[1].offset_ns or 0)
  end
  local sim = moments.world(rec, time_ns, attachment)
  attachment.prints_log = given.echo -- from here on
  return objects.wrap_simulation(sim)
end

objects.define("recording", Recording)

---@param path string
---@return dejavm.OpenRecording
return function(path)
  overwriting.check_named(validate.text(path, "the path"), "a recording that is opened")
  local rec, names = recording.open(path), {}
  places.trust_other_images()
  recording.connect(rec, {})
  local last = rec.world or rec.intervals[#rec.intervals] or { time_ns = 0 }
  for i, node in ipairs(recording.nodes(rec)) do
    names[i] = node.name
  end
  return objects.wrap("recording", rec, {
    command = rec.command, status = rec.status, time_ns = last.time_ns + (last.offset_ns or 0),
    instructions = last.instructions, nodes = names,
  })
end
