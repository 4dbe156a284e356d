-- output.lua PROGRAM [args]: runs a program from a script, whose machine keeps all output for `vm:output()`.
local dejavm = require "dejavm"

local vm <close> = dejavm.machine { program = arg[1], args = { table.unpack(arg, 2) }, echo = true }
os.exit(vm:run().status)
