-- Usage: dejavm run paper/pages/main.lua RESULTS PAGE...
-- Rewrites the measured figures in Markdown pages from the CSV files in RESULTS. `make figures` runs it.
--
-- A page marks its figures with HTML comments, which are invisible when the page is rendered:
--   68 µs<!--cycle-->         The number and unit before the comment are replaced by the figure of that name.
--   <!-- generated: NAME -->  The lines after the comment, up to an empty line, are replaced by the block of that name.
--   4 GiB<!--given-->         This number is a setting or an estimate and not a result, so it is left alone.
-- The names come from paper/numbers.lua, and from the files in this folder that TOPICS lists.
local files = require "dejavm.util.files"
local validate = require "dejavm.util.validate"

local TOPICS = { "overview", "leaks", "why", "speed", "snapshots", "workloads", "recordings", "worlds", "bugs" }

local results = require "paper.results" (assert(arg[1], "usage: dejavm run paper/pages/main.lua RESULTS PAGE..."))
local figures = require "paper.pages.figures" (require "paper.numbers" (results))
for _, topic in ipairs(TOPICS) do
  require("paper.pages." .. topic)(results, figures)
end

---@param path string
---@param text string
---@return string
local function rewritten(path, text)
  local function look_up(map, name)
    return map[name] or validate.unknown("figure in " .. path, name, validate.sorted_keys(map))
  end
  local function number(old, name)
    local figure = name ~= "given" and look_up(figures.numbers, name)
    return ("%s<!--%s-->"):format(figure and figure.format(figure.value) or old, name)
  end
  local lines, is_in_block = {}, false
  for line in text:gmatch "([^\n]*)\n?" do
    is_in_block = is_in_block and line ~= ""
    local block = line:match "^<!%-%- generated: (%S+) %-%->$"
    if block then
      lines[#lines + 1], is_in_block = line .. "\n" .. look_up(figures.blocks, block), true
    elseif not is_in_block then
      lines[#lines + 1] = line:gsub("(%d[%d,.]* ?[%aµ×%%]*)<!%-%-([%w-]+)%-%->", number)
    end
  end
  return table.concat(lines, "\n") .. "\n"
end

for _, path in ipairs { table.unpack(arg, 2) } do
  local old = files.read(path, "the page")
  local new = rewritten(path, old)
  if new ~= old then
    files.write(path, "the page", function(write) write(new) end)
    print(("Updated the figures in %s. Check that its sentences still agree with them."):format(path))
  end
end
