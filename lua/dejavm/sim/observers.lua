-- How machines and worlds tell the checker, the recorder or the report what a script does to them.
local settings = require "dejavm.util.settings"

local observers = {}

---@alias dejavm.Life { node: string, life: integer, offset_ns: integer }

---There is one at most, in `settings.observer`.
---@class dejavm.Observer
---@field begin? fun(handle: dejavm.core.Machine, life?: dejavm.Life) a new machine or branch, before its first use
---@field world? fun(sim: dejavm.world.Sim) one has been made, restored or run
---@field restored? fun(handle: dejavm.core.Machine, from: dejavm.core.Snapshot) or branched, and not yet changed
---@field call? fun(name: string, details: table<string, any>)
---@field checkpoint fun(handle: dejavm.core.Machine, sim?: dejavm.world.Sim) after each call, and inside a run:
---@field next_checkpoint? fun(handle: dejavm.core.Machine): integer, integer? the exit and instruction for the next

---@param event "begin"|"world"|"restored"|"call"|"checkpoint"
---@return function? handler if the observer has one
function observers.handler(event)
  return settings.observer and settings.observer[event]
end

---@param event "begin"|"world"|"restored"|"call"|"checkpoint"
---@param ... any
function observers.notify(event, ...)
  local handler = observers.handler(event)
  if handler then
    handler(...)
  end
end

---Tells what the script has asked for.
---@param name string
---@param details table<string, any>
function observers.announce(name, details)
  observers.notify("call", name, details)
end

return observers
