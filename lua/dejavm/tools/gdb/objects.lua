-- The objects that gdb reads with the qXfer packet, by name. A function gives nil if the view has no such object.
local registers = require "dejavm.tools.gdb.registers"

---@type table<string, fun(view: dejavm.gdb.View): string?>
local objects = {}

---@param text string
---@return string
local function escape(text)
  text = text:gsub(utf8.len(text) and "%c" or "[%c\128-\255]", "?")
  return (text:gsub('[<>&"]', function(special) return ("&#%d;"):format(special:byte()) end))
end

function objects.features(view)
  local _, description = registers.describe(view.is_kernel or false)
  return description
end

function objects.auxv(view)
  return view.auxiliary_vector and view:auxiliary_vector()
end

objects["exec-file"] = function(view)
  return view:executable()
end

function objects.threads(view)
  local parts = {}
  for i, thread in ipairs((view:threads())) do
    parts[i] = ('<thread id="p%x.%x"%s>%s</thread>'):format(view:pid(), thread.number,
      thread.name and (' name="%s"'):format(escape(thread.name)) or "", thread.status or "")
  end
  return ("<threads>%s</threads>"):format(table.concat(parts))
end

objects["libraries-svr4"] = function(view)
  if not view.libraries then
    return nil
  end
  local parts, loaded, list = {}, view:libraries()
  for i = 2, #loaded do
    local object = loaded[i]
    if object.path ~= "" then
      parts[#parts + 1] = ('<library name="%s" lm="%#x" l_addr="%#x" l_ld="%#x" lmid="%#x"/>')
        :format(escape(object.path), object.link, object.bias, object.dynamic, list)
    end
  end
  return ('<library-list-svr4 version="1.0"%s>%s</library-list-svr4>')
    :format(loaded[1] and (' main-lm="%#x"'):format(loaded[1].link) or "", table.concat(parts))
end

return objects
