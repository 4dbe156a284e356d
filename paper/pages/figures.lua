-- The collection of figures that the pages can ask for by name. The other files of this folder fill it.
local format = require "paper.format"

---@alias paper.Topic fun(results: paper.Results, figures: paper.Figures)

---@class paper.Figures
---@field numbers table<string, paper.Number> Single figures, which stand in sentences.
---@field blocks table<string, string> Whole tables and paragraphs, as Markdown without empty lines.
local Figures = {}

---Adds a single figure. If the results give no value for it, a page that asks for it is reported as an error.
---@param name string
---@param value any
---@param how paper.Format
function Figures:put(name, value, how)
  self.numbers[name] = value and { value = value, format = how }
end

---Adds the smallest of the values as NAME-least, and the largest as NAME-most.
---@param name string
---@param values number[]
---@param how paper.Format
function Figures:put_range(name, values, how)
  self:put(name .. "-least", values[1] and math.min(table.unpack(values)), how)
  self:put(name .. "-most", values[1] and math.max(table.unpack(values)), how)
end

---@param name string
---@return any
function Figures:value(name)
  return self.numbers[name].value
end

---Replaces each `{NAME}` in a text by the figure of that name.
---@param text string
---@return string
function Figures:fill(text)
  return (text:gsub("{([%w-]+)}", function(name) return self.numbers[name].format(self:value(name)) end))
end

---Adds a table. A cell may contain `{NAME}`. A number is written as a count, and a boolean as "yes" or "no".
---@param name string
---@param titles string[]
---@param rows (string|number|boolean)[][]
function Figures:table(name, titles, rows)
  local lines = { ("| %s |"):format(table.concat(titles, " | ")), ("|---"):rep(#titles) .. "|" }
  for _, row in ipairs(rows) do
    local cells = {}
    for i, cell in ipairs(row) do
      if type(cell) == "string" then
        cells[i] = self:fill(cell)
      elseif type(cell) == "number" then
        cells[i] = format.count(cell)
      else
        cells[i] = cell and "yes" or "no"
      end
    end
    lines[#lines + 1] = ("| %s |"):format(table.concat(cells, " | "))
  end
  self.blocks[name] = table.concat(lines, "\n")
end

---Adds a table in which each row has a target, what was measured, and whether the target holds.
---@param name string
---@param rows (string|boolean)[][]
function Figures:targets(name, rows)
  self:table(name, { "target", "measured", "holds" }, rows)
end

---@param numbers table<string, paper.Number> The paper's numbers, which the pages use too.
---@return paper.Figures
return function(numbers)
  return setmetatable({ numbers = numbers, blocks = {} }, { __index = Figures })
end
