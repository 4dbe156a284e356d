-- Ties the objects that scripts hold to the running world behind them, which they must not reach.
local validate = require "dejavm.util.validate"

local objects = {}

---@param name string
---@param methods table
---@return fun(inside: table, fields?: table): any wrap
---@return fun(object: any, may_be_closed?: boolean): any unwrap fails for what has been closed
function objects.class(name, methods)
  local insides = setmetatable({}, { __mode = "k" })
  local metatable = { __name = "dejavm." .. name, __index = methods, __close = function(object) object:close() end }
  local function wrap(inside, fields)
    local object = setmetatable(fields or {}, metatable)
    insides[object] = inside
    return object
  end
  local function unwrap(object, may_be_closed)
    local inside = insides[object]
    if not inside then
      validate.fail("expected a %s, not %s; methods are called with a colon", name, validate.show(object))
    elseif (inside.sim or inside).is_closed and not may_be_closed then
      validate.fail("the %s is closed", inside.sim and "world" or name)
    end
    return inside
  end
  return wrap, unwrap
end

return objects
