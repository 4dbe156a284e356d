-- Adds what every Linux guest needs to make assertions; see docs/assertions.md.
local tree = require "dejavm.image.tree"

local sdk = {}

sdk.LIBRARY = "libvoidstar.so"

---Our libvoidstar.so replaces the stub that programs are linked with. If the image already has its own `dejavm`
---command, that one stays.
---@param files dejavm.linux.Tree
function sdk.add_files(files)
  local path = "/usr/lib/" .. sdk.LIBRARY
  local add = files:find(path) and files.put or files.offer
  add(files, path, tree.file((require "guest.libvoidstar"), true))
  files:offer("/bin/dejavm", tree.file((require "guest.command"), true))
end

---Sets the variables that the Antithesis SDKs read. An SDK that cannot load the library, as in a static executable,
---writes to the file in ANTITHESIS_SDK_LOCAL_OUTPUT.
---@param variables table<string, string>
function sdk.add_variables(variables)
  variables.ANTITHESIS_OUTPUT_DIR = variables.ANTITHESIS_OUTPUT_DIR or "/run/antithesis"
  variables.ANTITHESIS_SDK_LOCAL_OUTPUT = variables.ANTITHESIS_SDK_LOCAL_OUTPUT
    or variables.ANTITHESIS_OUTPUT_DIR .. "/sdk.jsonl"
end

return sdk
