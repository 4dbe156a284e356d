-- A replay runs no script, so what the script printed is kept as text.

-- While `is_muted`, the text is kept but not shown.
local printing = { is_muted = false }

---Starts to copy all that Lua writes to standard output.
---@return fun(): string take what was written since the last call
function printing.start()
  local pieces, methods = {}, getmetatable(io.stdout).__index
  local write, stdout = methods.write, io.stdout
  function methods.write(file, ...)
    for i = 1, file == stdout and select("#", ...) or 0 do
      local value = select(i, ...)
      pieces[#pieces + 1] = type(value) == "string" and value or math.type(value) == "float" and ("%.14g"):format(value)
        or math.type(value) and tostring(value) or nil
    end
    if printing.is_muted and file == stdout then
      return file
    end
    return write(file, ...)
  end
  rawset(io, "write", function(...) return io.output():write(...) end)
  rawset(_G, "print", function(...)
    local values = table.pack(...)
    for i = 1, values.n do
      values[i] = tostring(values[i])
    end
    stdout:write(table.concat(values, "\t"), "\n")
  end)
  return function()
    local text = table.concat(pieces)
    pieces = {}
    return text
  end
end

return printing
