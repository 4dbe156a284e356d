-- What do recording, going backwards, auditing and new input cost? docs/experiments.md has the method.
local lab = require("dejavm.experiment").start(arg)

for _, part in ipairs { "overhead", "new_input", "reverse", "audit" } do
  require(part)(lab)
end
