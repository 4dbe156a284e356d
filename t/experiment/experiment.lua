-- The module for experiments: results as CSV, also after a spreadsheet has saved them; figures; mistakes.
local experiment = require "dejavm.experiment"
local files = require "dejavm.util.files"
local tap = require "lib.tap"

local function read(text)
  local path = os.tmpname()
  local file <close> = assert(io.open(path, "w"))
  local _ <close> = setmetatable({}, { __close = function() os.remove(path) end })
  assert(file:write(text)):flush()
  return experiment.read(path)
end

tap.test("saved rows are read back with their types", function()
  local out = experiment.command { "mktemp", "-d" }:gsub("\n", "")
  local lab = experiment.start { [0] = "experiments/leak-matrix/main.lua", "--out", out }
  local rows = { { text = 'a "b",\nc', count = 3, holds = false }, { text = "é", count = 0.25 } }
  lab:save("rows", rows, { "text", "count", "holds" })
  local got = experiment.read(out .. "/rows.csv")
  experiment.command { "rm", "-r", out }
  for i, row in ipairs(rows) do
    tap.is({ text = got[i].text, count = got[i].count, holds = got[i].holds }, row)
  end
end)

tap.test("a BOM, CRLF and any number of line ends are accepted", function()
  for _, text in ipairs { "\u{feff}a,b\r\n1,x\r\n\r\n", "a,b\n1,x" } do
    tap.is(read(text), { { a = 1, b = "x" } })
  end
end)

tap.test("a damaged row is named", function()
  tap.raises("row 2 does not have one cell", read, "a,b\n1,2\n3\n")
  tap.raises("row 1 does not have one cell", read, 'a,b\n"1,2\n')
end)

tap.test("mistakes in an experiment are named", function()
  tap.raises("sampled function must be a table, not nil", experiment.sample, function() end)
  tap.raises("the script's arg", experiment.start)
  local lab = experiment.start { [0] = "main.lua", "--quick" }
  tap.is(lab.out, "build/quick")
  tap.raises("called with a colon", lab.plot, "curve")
  tap.raises("the columns must be a table", lab.save, lab, "curve", {})
end)

tap.test("a gnuplot file may have a BOM, and one that draws nothing spares the old figure", function()
  local directory <close> = files.temporary_directory "to plot in"
  local lab = experiment.start { [0] = directory.path .. "/main.lua", "--out=" .. directory.path }
  local function plot(text)
    files.write(directory.path .. "/l'été.gp", "a test", function(write) write(text) end)
    lab:plot "l'été"
  end
  lab:save("l'été", { { x = 1 }, { x = 2 } }, { "x" })
  plot '\u{feff}plot data using "x":"x"\r\n'
  tap.raises("draws nothing", plot, "set logscale x\n")
  tap.is(files.read(directory.path .. "/l'été.png", "the figure"):sub(2, 4), "PNG")
end)

tap.done()
