-- Reads the CSV files in a folder of results, and selects rows and columns from them.
local experiment = require "dejavm.experiment"

---@class paper.Results
---@field directory string
---@field files table<string, table[]>
local Results = {}

---@param name string of a CSV file, without its suffix
---@param wanted? table<string, any>
---@return table[] rows that have all the wanted values
function Results:rows(name, wanted)
  self.files[name] = self.files[name] or experiment.read(("%s/%s.csv"):format(self.directory, name))
  return experiment.select(self.files[name], wanted or {})
end

---@param name string
---@param wanted? table<string, any>
---@return table row The last row that matches. Where an experiment tries growing sizes, that is the largest.
function Results:last(name, wanted)
  local rows, words = self:rows(name, wanted), {}
  for column, value in pairs(wanted or {}) do
    words[#words + 1] = ("%s = %s"):format(column, value)
  end
  return rows[#rows] or error(("%s/%s.csv has no row with %s; the paper needs results made without --quick"):format(
    self.directory, name, table.concat(words, ", ")), 0)
end

---@param name string
---@param column string
---@param wanted? table<string, any>
---@return any[] values of the cells that are not empty
function Results:column(name, column, wanted)
  local values = {}
  for _, row in ipairs(self:rows(name, wanted)) do
    values[#values + 1] = row[column]
  end
  return values
end

---@param name string
---@param column string
---@param wanted? table<string, any>
---@return any[] values The values without duplicates, in the order of the file.
function Results:distinct(name, column, wanted)
  local values, seen = {}, {}
  for _, value in ipairs(self:column(name, column, wanted)) do
    values[#values + 1], seen[value] = not seen[value] and value or nil, true
  end
  return values
end

---@param name string
---@param column string
---@param wanted? table<string, any>
---@return number
function Results:sum(name, column, wanted)
  local sum = 0
  for _, value in ipairs(self:column(name, column, wanted)) do
    sum = sum + value
  end
  return sum
end

---@param directory string
---@return paper.Results
return function(directory)
  return setmetatable({ directory = directory, files = {} }, { __index = Results })
end
