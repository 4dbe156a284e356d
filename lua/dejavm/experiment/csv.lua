-- The CSV files of experiments: a line of column names, and then one line for each row.
local files = require "dejavm.util.files"
local validate = require "dejavm.util.validate"

local csv = {}

local BOOLEANS = { ["true"] = true, ["false"] = false }

---@param value any
---@return string
function csv.cell(value)
  if math.type(value) == "float" then
    return (value % 1 == 0 and "%.0f" or "%.5g"):format(value)
  end
  local text = value == nil and "" or tostring(value)
  return text:find '[,"\n]' and '"' .. text:gsub('"', '""') .. '"' or text
end

---@param text string which ends in a line feed
---@param start integer
---@return string[]? cells of the line that starts there, unless a quote is out of place
---@return integer next_start
local function split_line(text, start)
  local cells = {}
  repeat
    local parts = {}
    while text:find('^"[^"]*"', start) do
      parts[#parts + 1], start = text:match('^"([^"]*)"()', start)
    end
    local plain, separator, after = text:match('^([^,"\n]*)([,\n])()', start)
    if not plain then
      return nil, start
    end
    cells[#cells + 1], start = table.concat(parts, '"') .. plain, after
  until separator == "\n"
  return cells, start
end

---@param text string
---@return string|number|boolean?
local function parse_cell(text)
  if BOOLEANS[text] ~= nil then
    return BOOLEANS[text]
  end
  return text ~= "" and (tonumber(text) or text) or nil
end

---Numbers and booleans get their types back, and an empty cell is nil. A spreadsheet may have saved the file.
---@param path string
---@return table<string, any>[] rows
function csv.read(path)
  local text = files.read(path, "the results"):gsub("^\u{feff}", ""):gsub("\r\n", "\n"):match "^(.-)\n*$" .. "\n"
  local rows, names, start = {}, split_line(text, 1)
  while start <= #text do
    local cells
    cells, start = split_line(text, start)
    if not names or not cells or #cells ~= #names then
      return validate.fail("%s: row %d does not have one cell for each column", path, #rows + 1)
    end
    rows[#rows + 1] = {}
    for i, name in ipairs(names) do
      rows[#rows][name] = parse_cell(cells[i])
    end
  end
  return rows
end

return csv
