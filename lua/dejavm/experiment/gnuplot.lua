-- Runs gnuplot on the CSV files of experiments, so that all figures look alike.
local files = require "dejavm.util.files"
local shell = require "dejavm.util.shell"
local validate = require "dejavm.util.validate"

local gnuplot = {}

-- A row for which `using` gives NaN is left out, without a gap in the line. The colours are Okabe and Ito's.
local PREAMBLE = [[
set encoding utf8; set datafile separator comma; set datafile columnheaders; set datafile missing NaN
is(name, value) = strcol(name) eq value
set linetype 1 lc rgb "#0072b2" lw 2 pt 7; set linetype 2 lc rgb "#d55e00" lw 2 pt 5
set linetype 3 lc rgb "#e69f00" lw 2 pt 9; set linetype 4 lc rgb "#009e73" lw 2 pt 13
set linetype 5 lc rgb "#777777" lw 2 pt 2; set border 3; set tics nomirror]]

---@param value string|number
---@return string|number
local function literal(value)
  return type(value) == "string" and "'" .. value:gsub("'", "''") .. "'" or value
end

---@param script string path of a gnuplot file
---@param terminal string the commands that choose it
---@param variables table<string, string|number>
---@return string picture
function gnuplot.draw(script, terminal, variables)
  local words = { "gnuplot", "-e", (PREAMBLE:gsub("\n", "; ")), "-e", terminal }
  for name, value in pairs(variables) do
    table.move({ "-e", ("%s = %s"):format(name, literal(value)) }, 1, 2, #words + 1, words)
  end
  local has_mark = files.read(script, "the gnuplot file"):find "^\u{feff}" -- which gnuplot takes for a command
  local line = "LC_ALL=C.UTF-8 " .. shell.quote(words)
  local path = shell.quote { script }
  local picture, status = shell.try(has_mark and ("tail -c +4 <%s | %s /dev/stdin"):format(path, line)
    or line .. " " .. path)
  if not picture then
    validate.fail(status == shell.NOT_FOUND and "gnuplot is needed to draw %s; Debian has it in gnuplot-nox"
      or "gnuplot could not draw %s", script)
  end
  return picture ~= "" and picture
    or validate.fail("%s draws nothing: it needs a plot command, and must not set the output itself", script)
end

return gnuplot
