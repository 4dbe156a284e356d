-- An image's notes are lines of text that the VMM only keeps. The first is the kernel's path, if the user gave one.
-- Each of the others is a key and a value. In a machine without answers, they say where each file lies on the disk
-- instead.
local notes = {}

---@param kernel? string
---@param values table<string, string|string[]> a list gives a line for each item
---@return string
function notes.encode(kernel, values)
  local lines = { ((kernel or ""):gsub("\n", "?")) }
  for key, value in pairs(values) do
    for _, item in ipairs(type(value) == "table" and value or { value }) do
      lines[#lines + 1] = key .. " " .. tostring(item):gsub("\n", "?")
    end
  end
  return table.concat(lines, "\n")
end

---@param text string
---@param key string
---@return string[] values
function notes.get(text, key)
  local values = {}
  for value in text:gmatch("\n" .. key .. " ([^\n]*)") do
    values[#values + 1] = value
  end
  return values
end

return notes
