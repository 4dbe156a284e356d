-- `dejavm replay FILE --gdb PORT`.
local core = require "dejavm.core"
local player = require "dejavm.gdb.player"
local recording = require "dejavm.recording"
local server = require "dejavm.gdb.server"
local validate = require "dejavm.validate"

---@param line dejavm.Line
---@param engine string
---@param shows_kernel? boolean
---@return dejavm.gdb.View
local function make_view(line, engine, shows_kernel)
  local is_linux = line.legs[1].state:fields().cr3 ~= nil
  if shows_kernel and not is_linux then
    validate.fail "--gdb-kernel is for recordings of Linux, and this is of a program guest"
  end
  local kind = shows_kernel and "kernel" or is_linux and "command" or "program"
  return require("dejavm.gdb." .. kind)(player.new(line, engine, kind == "command"))
end

---@param request dejavm.Request
---@param rec dejavm.Recording
---@return integer status
return function(request, rec)
  if request.engine == "kvm" then
    validate.fail "--gdb needs an engine that counts instructions: soft or interp"
  end
  local listener, port = core.listen(request.gdb)
  local view = make_view(recording.line(rec), request.engine == "interp" and "interp" or "soft", request["gdb-kernel"])
  io.stderr:write(("dejavm: listening on 127.0.0.1:%d; connect with\n  gdb -ex 'target remote 127.0.0.1:%d'\n")
    :format(port, port))
  local socket = listener:accept()
  listener:close()
  server.serve(socket, view)
  socket:close()
  return 0
end
