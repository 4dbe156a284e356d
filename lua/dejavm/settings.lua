-- What the command line decides for every machine that a script makes.

---Is told of all that a script does to its machines.
---@class dejavm.Observer
---@field call fun(name: string, details: table<string, any>)
---@field checkpoint fun(handle: dejavm.core.Machine) after each call, and inside a run:
---@field next_checkpoint? fun(handle: dejavm.core.Machine): integer the exit to stop at for one

---@class dejavm.Settings
---@field seed integer
---@field engine string
---@field clock string
---@field memory integer
---@field leaks string[]
---@field with string[]
---@field env table<string, string>
---@field observer? dejavm.Observer
---@field forgetful? boolean machines keep no input or output
local settings = {
  seed = 0, engine = "auto", clock = "exits", memory = 256 << 20, leaks = {}, with = {}, env = {},
}

return settings
