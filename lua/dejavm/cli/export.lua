-- `--export` copies a file or a directory from the guest to the host when the run has ended. A branch of the machine
-- does the reading (guest/init/export.c), so the run's hashes do not depend on it.
--
-- What the guest sends is not trusted. It is all written into a new directory first, and moved into place only when it
-- is whole. No link at or below the path that was named is ever followed.
local core = require "dejavm.core"
local create = require "dejavm.sim.create"
local exported = require "dejavm.sim.exported"
local host = require "dejavm.util.host"
local observers = require "dejavm.sim.observers"
local project = require "dejavm.files.project"
local simulation = require "dejavm.sim"
local validate = require "dejavm.util.validate"

local export = {}

---@class dejavm.Export
---@field typed string
---@field guest string
---@field host string with no link before its last name

local OWNER_RIGHTS, BLOCK_BYTES = tonumber("700", 8), 1 << 20

---@param path string absolute
---@return string directory the nearest that exists, of those that the path lies in
local function nearest_directory(path)
  repeat
    path = host.parent(path)
  until core.file_status(path)
  return path
end

---@param typed string
---@return dejavm.Export
local function check_path(typed)
  local directory, path = host.working_directory(), host.normal(typed)
  if host.is_within(path, project.PATH) and not host.is_within(path, directory) then
    path = host.normal(directory .. path:sub(#project.PATH + 1))
  end
  local nearest = nearest_directory(path)
  local real = core.real_path(nearest)
  if typed == "" or path == "/" then
    validate.fail("--export needs a file or a directory other than /, not '%s'", typed)
  elseif not real or host.kind(real) ~= "directory" then
    validate.fail("cannot export %s: %s is not a directory", typed, nearest)
  elseif host.is_within(nearest, directory) and not host.is_within(real, directory) then
    validate.fail("cannot export %s: it lies behind a link that leads out of the project, to %s", typed, real)
  end
  local resolved = host.normal(real .. "/" .. path:sub(#nearest + 1))
  local kind = (core.file_status(resolved) or {}).kind
  local is_writable, problem = core.is_writable(kind == "directory" and resolved or assert(real))
  if not is_writable or kind == "other" then
    validate.fail("cannot export %s: %s", typed, problem or "a device or a pipe is there")
  end
  local guest = typed:find "^%.%./" and host.normal(typed, project.PATH) or project.guest_path(path)
  return { typed = typed, host = resolved, guest = typed:find "^/" and directory == "/" and path or guest }
end

---Checks the paths before the run, so that none is wasted. A path that lies in another is exported with that one.
---@param request dejavm.Request
---@return dejavm.Export[]
function export.check(request)
  if request.export[1] and request.script then
    validate.fail "--export is for a program; a script copies a file out with vm:get or node:get"
  end
  local all, outermost = {}, {}
  for i, typed in ipairs(request.export) do
    all[i] = check_path(typed)
  end
  table.sort(all, function(a, b) return #a.host < #b.host end)
  for _, item in ipairs(all) do
    local is_inner = false
    for _, outer in ipairs(outermost) do
      is_inner = is_inner or host.is_within(item.host, outer.host)
    end
    outermost[#outermost + 1] = not is_inner and item or nil
  end
  return outermost
end

---@param result any of a function that fails as those of `io` do
---@param problem? string
---@return any result
local function insist(result, problem)
  return result or error(problem, 0)
end

---Finds what would stop the files from being moved into place, so that none is moved in that case.
---@param list dejavm.ExportedFile[]
---@param destination string
local function check_places(list, destination)
  local is_there = { [host.parent(destination)] = host.kind(host.parent(destination)) == "directory" }
  for _, file in ipairs(list) do
    local path = destination .. file.path
    local old = is_there[host.parent(path)] and core.file_status(path) or {}
    if old.kind == "directory" and file.kind ~= "directory" or old.kind == "file" and file.kind == "directory" then
      error(("%s is a %s on the host, and a %s in the guest"):format(path, old.kind, file.kind), 0)
    elseif is_there[host.parent(path)] and old.kind ~= "directory" then
      insist(core.is_writable(host.parent(path)))
    end
    is_there[path] = old.kind == "directory"
  end
end

---Files are written in the order of their times in the guest, so that `make` on the host finds the same order.
---@param list dejavm.ExportedFile[]
---@param sent string
---@param directory string
local function stage(list, sent, directory)
  local by_time = table.move(list, 1, #list, 1, {})
  table.sort(by_time, function(a, b) return a.time_ns < b.time_ns end)
  for i, file in ipairs(by_time) do
    file.staged = ("%s/%d"):format(directory, i)
    local last = file.start + file.size - 1
    if file.kind == "link" then
      insist(core.make_link(sent:sub(file.start, last), file.staged))
    elseif file.kind == "directory" then
      insist(core.make_directory(file.staged))
      insist(core.set_mode(file.staged, file.mode | OWNER_RIGHTS))
    else
      local output <close> = insist(io.open(file.staged, "wb"))
      for at = file.start, last, BLOCK_BYTES do
        insist(output:write(sent:sub(at, math.min(at + BLOCK_BYTES - 1, last))))
      end
      insist(output:flush())
      insist(core.set_mode(file.staged, file.mode))
    end
  end
end

---@param list dejavm.ExportedFile[]
---@param destination string
local function move_into_place(list, destination)
  host.make_parents(destination)
  for _, file in ipairs(list) do
    local path = destination .. file.path
    local old = (core.file_status(path) or {}).kind
    if old == "link" and file.kind == "directory" then
      insist(os.remove(path))
    end
    if old ~= "directory" then
      insist(os.rename(file.staged, path))
    end
  end
end

---@param item dejavm.Export
---@param sim dejavm.Simulation
local function export_one(item, sim)
  local is_directory = (core.file_status(item.host) or {}).kind == "directory"
  local list, sent = exported.fetch(sim, item.guest, not is_directory)
  check_places(list, item.host)
  local directory = insist(core.make_private_directory(
    host.join(is_directory and item.host or nearest_directory(item.host), ".dejavm-")))
  local _ <close> = setmetatable({}, { __close = function() host.remove_all(directory) end })
  stage(list, sent, directory)
  core.uninterrupted(move_into_place, list, item.host)
end

---@param exports dejavm.Export[]
---@param handle? dejavm.core.Machine at the end of its run; nil if the run was cut short
---@return string[] problems
function export.all(exports, handle)
  local problems, _ <close> = {}, observers.hidden()
  for _, item in ipairs(exports) do
    local done, problem = pcall(function()
      if not handle then
        error("the run did not reach its end", 0)
      elseif not handle:identity().boot then -- A program guest cannot write, so the host's file is the guest's.
        return host.kind(item.host) or error("the program did not write it", 0)
      elseif not handle:answers() then
        error("the recording was made by an earlier release; record it again", 0)
      end
      local sim = create.around(handle:snapshot():branch { engine = "soft" }, { engine = "soft", cold = true })
      export_one(item, sim)
      simulation.close(sim)
    end)
    problems[#problems + 1] = not done and ("cannot export %s: %s"):format(item.typed, problem) or nil
  end
  return problems
end

return export
