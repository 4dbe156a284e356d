-- What every Linux guest is given so that it can make assertions: see docs/assertions.md.
local tree = require "dejavm.image.tree"

local sdk = {}

sdk.LIBRARY = "libvoidstar.so"

---The library replaces the stub that programs are linked with. A `dejavm` of the image's own stays.
---@param files dejavm.linux.Tree
function sdk.add_files(files)
  local path = "/usr/lib/" .. sdk.LIBRARY
  local add = files:find(path) and files.put or files.offer
  add(files, path, tree.file((require "guest.libvoidstar"), true))
  files:offer("/bin/dejavm", tree.file((require "guest.command"), true))
end

---An SDK that cannot load the library, as in a static executable, writes to the second.
---@param variables table<string, string>
function sdk.add_variables(variables)
  variables.ANTITHESIS_OUTPUT_DIR = variables.ANTITHESIS_OUTPUT_DIR or "/run/antithesis"
  variables.ANTITHESIS_SDK_LOCAL_OUTPUT = variables.ANTITHESIS_SDK_LOCAL_OUTPUT
    or variables.ANTITHESIS_OUTPUT_DIR .. "/sdk.jsonl"
end

return sdk
