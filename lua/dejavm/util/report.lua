-- Writes JSON reports, and formats addresses and places in the source.
local files = require "dejavm.util.files"

local report = {}

local ORDER = {
  "engine", "seed", "status", "reason", "instructions", "deterministic", "runs", "divergence", "kind", "instruction",
  "rip", "text", "symbol", "file", "line", "cause", "name", "address", "a", "b", "state",
}

---@param value any
---@return any
function report.or_null(value)
  return value == nil and require("dkjson").null or value
end

---@param address? integer
---@return string?
function report.hex(address)
  return address and ("0x%x"):format(address)
end

---Describes a place in the source, as in " in main (bank.c:12)". It leaves out what is not known.
---@param place { symbol?: string, file?: string, line?: integer }
---@return string
function report.place(place)
  return (place.symbol and " in " .. place.symbol or "")
    .. (place.file and (" (%s:%d)"):format(place.file, place.line) or "")
end

---Makes text valid UTF-8. A guest's output and file names may hold any bytes, but JSON may not.
---@param text string
---@return string
local function as_utf8(text)
  local _, bad = utf8.len(text)
  while bad do
    text = text:sub(1, bad - 1) .. "\u{fffd}" .. text:sub(bad + 1)
    _, bad = utf8.len(text, bad)
  end
  return text
end

---Checks now that the report can be written, and returns a function that writes it.
---@param path? string
---@return fun(content: table)
function report.open(path)
  if not path then
    return function() end
  end
  files.check_writable(path, "the report")
  return function(content)
    local text = require("dkjson").encode(content, { indent = true, keyorder = ORDER }) --[[@as string]]
    files.write(path, "the report", function(write) write(as_utf8(text) .. "\n") end)
  end
end

return report
