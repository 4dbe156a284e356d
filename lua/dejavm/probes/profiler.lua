-- Names the functions for the VMM's exact profile (vmm/probes/profiler.h), and makes its call tree into what a script
-- gets.
local files = require "dejavm.util.files"
local flame_graph = require "dejavm.probes.flame_graph"
local host = require "dejavm.util.host"
local process = require "dejavm.probes.process"
local validate = require "dejavm.util.validate"

local SHOWN_FUNCTIONS = 20

---@class dejavm.ProfiledFunction
---@field symbol string
---@field object? string
---@field instructions integer in the function itself
---@field inclusive integer in it and in all that it called
---@field is_process? boolean it is the root of a process's calls, and no function
---@field is_wanted? boolean

---@class dejavm.CallNode
---@field called dejavm.ProfiledFunction
---@field own integer
---@field total integer
---@field [integer] dejavm.CallNode

---@class dejavm.Profile
---@field instructions integer
---@field functions dejavm.ProfiledFunction[] the busiest first
---@field tree dejavm.CallNode
local Profile = { __name = "dejavm.profile" }
Profile.__index = Profile

---@class dejavm.probes.Profiler
---@field only? string|integer the one process that is wanted
---@field functions dejavm.ProfiledFunction[]
---@field numbers table<string, integer>
---@field view? dejavm.probes.Process
local Profiler = {}
Profiler.__index = Profiler

---@param only? string|integer
---@return dejavm.probes.Profiler
function Profiler.new(only)
  local kernel = { symbol = "[kernel]", instructions = 0, inclusive = 0, is_wanted = not only }
  return setmetatable({ only = only, functions = { kernel }, numbers = {} }, Profiler)
end

---@param key string
---@param described table
---@return integer
function Profiler:number(key, described)
  if not self.numbers[key] then
    described.instructions, described.inclusive = 0, 0
    table.insert(self.functions, described)
    self.numbers[key] = #self.functions
  end
  return self.numbers[key]
end

---Reading a process's mappings takes long, so they are kept for as long as they explain the addresses.
---@param handle dejavm.core.Machine
---@param address integer
---@return dejavm.probes.Process
---@return dejavm.probes.Code?
function Profiler:find_code(handle, address)
  local running, view = assert(process.running(handle)), self.view
  local code = view and view.pid == running.pid and view.executions == running.executions and view:code_near(address)
  if view and code and address < code.finish then
    return view, code
  end
  self.view = running
  code = running:code_near(address)
  return running, code and address < code.finish and code or nil
end

---@param handle dejavm.core.Machine
---@param address integer
---@return integer number
---@return integer start
---@return integer finish
function Profiler:find_function(handle, address)
  local view, code = self:find_code(handle, address)
  if address == 0 then
    local is_wanted = process.is_named(view, self.only)
    return self:number(("%s\0%s"):format(view.name, is_wanted),
      { symbol = view.name, is_process = true, is_wanted = is_wanted }), 0, 0
  end
  local object = code and view:open(code)
  local name, start, size
  if code and object then
    name, start, size = object:symbol_at(address - code.bias)
  end
  local path = code and code.path
  local symbol = name or path and ("[%s]"):format(host.name(path)) or "[generated code]"
  local number = self:number(("%s\0%s\0"):format(symbol, path), { symbol = symbol, object = path })
  if code and start and size > 0 then
    return number, start + code.bias, start + code.bias + size
  end
  return number, address, address + 1
end

---Visits the nodes below a node, each before and after those that it called. Calls can nest too deeply for recursion.
---@param root dejavm.CallNode
---@param visit fun(node: dejavm.CallNode, is_leaving: boolean)
local function walk(root, visit)
  local path, places = { root }, { 0 }
  while path[1] do
    places[#path] = places[#path] + 1
    local child = path[#path][places[#path]]
    if child then
      path[#path + 1] = child
      places[#path] = 0
      visit(child, false)
    elseif path[2] then
      visit(table.remove(path), true)
    else
      return
    end
  end
end

---@param bound dejavm.core.Tracer
---@return dejavm.CallNode root
function Profiler:build_tree(bound)
  local parents, functions, counts = bound:call_tree()
  local nodes = { [0] = { called = { symbol = "all" }, own = 0, total = 0 } }
  for i, parent in ipairs(parents) do
    local called = self.functions[functions[i]]
    nodes[i] = nodes[parent] and (parent > 0 or called.is_wanted)
      and { called = called, own = counts[i], total = counts[i] } or nil
  end
  for i = #parents, 1, -1 do -- A node is numbered after its parent.
    if nodes[i] and nodes[i].total > 0 then
      nodes[parents[i]].total = nodes[parents[i]].total + nodes[i].total
      table.insert(nodes[parents[i]], nodes[i])
    end
  end
  return nodes[0]
end

---@param bound dejavm.core.Tracer
---@return dejavm.Profile
function Profiler:finish(bound)
  local tree, depths, listed = self:build_tree(bound), {}, {}
  walk(tree, function(node, is_leaving)
    local called = node.called
    if is_leaving then
      depths[called] = depths[called] - 1
      return
    end
    table.sort(node, function(a, b) return a.called.symbol < b.called.symbol end)
    listed[#listed + 1] = not depths[called] and not called.is_process and called or nil
    depths[called], called.is_wanted = (depths[called] or 0) + 1, nil
    called.instructions = called.instructions + node.own
    called.inclusive = called.inclusive + (depths[called] == 1 and node.total or 0) -- Recursion counts once.
  end)
  table.sort(listed, function(a, b) return a.instructions > b.instructions end)
  return setmetatable({ instructions = tree.total, functions = listed, tree = tree }, Profile)
end

---@return string # a table of the busiest functions
function Profile:__tostring()
  local lines = { ("%14s %6s %14s  %s"):format("instructions", "", "with callees", "function") }
  for i = 1, math.min(#self.functions, SHOWN_FUNCTIONS) do
    local called = self.functions[i]
    lines[i + 1] = ("%14d %5.1f%% %14d  %s%s"):format(called.instructions,
      100 * called.instructions / self.instructions, called.inclusive, called.symbol,
      called.object and (" (%s)"):format(host.name(called.object)) or "")
  end
  return table.concat(lines, "\n")
end

---Returns a line for each stack, with its functions and its count, as other tools for flame graphs take them.
---@return string
function Profile:folded()
  local lines, stack = {}, {}
  walk(self.tree, function(node, is_leaving)
    stack[#stack + (is_leaving and 0 or 1)] = not is_leaving and node.called.symbol:gsub("[;\n]", "_") or nil
    if not is_leaving and node.own > 0 then
      lines[#lines + 1] = ("%s %d\n"):format(table.concat(stack, ";"), node.own)
    end
  end)
  return table.concat(lines)
end

---Writes a flame graph as an SVG file.
---@param path string
function Profile:save(path)
  files.write(validate.text(path, "the path"), "the flame graph", function(write) write(flame_graph(self.tree)) end)
end

return Profiler
