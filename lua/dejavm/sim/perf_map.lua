-- Tells Linux's perf which guest function each piece of translated code stands for.
local core = require "dejavm.core"
local places = require "dejavm.image.places"

local perf_map = {}

local path = ("/tmp/perf-%d.map"):format(core.note_translations()) -- This is where perf looks.
local mode = "w"

---Adds the code that has been translated since the last call to the file. All of it is taken to belong to this machine.
---@param handle dejavm.core.Machine
function perf_map.extend(handle)
  local translations = core.take_translations()
  if #translations == 0 then
    return
  end
  local file <close> = assert(io.open(path, mode))
  mode = "a"
  for i, place in ipairs(places.name_all(handle, translations)) do
    local translation = translations[i]
    file:write(("%x %x %s%s\n"):format(translation.code, translation.size,
      place.symbol or ("0x%x"):format(translation.address), place.object and " [" .. place.object .. "]" or ""))
  end
end

return perf_map
