-- Fetches a file or a directory from a Linux guest, by way of guest/init/export.c. What the guest sends is not trusted.
local waiting = require "dejavm.sim.waiting"

local exported = {}

---@class dejavm.ExportedFile
---@field path string "" for what was named, and otherwise with a slash in front
---@field kind dejavm.files.Kind
---@field mode integer
---@field time_ns integer
---@field start integer where its content or its target lies in what the guest sent
---@field size integer
---@field staged? string where it has been written

local HEADER, KINDS = "<I8i8i8i8", { [8] = "file", [4] = "directory", [10] = "link" } -- struct init_export
local PERMISSIONS = tonumber("777", 8)

---@param sent string
---@return dejavm.ExportedFile[] # each after its directory
local function parse(sent)
  local list, kinds, at = {}, {}, 1
  while at <= #sent do
    local mode, time_ns, path_size, size, start = HEADER:unpack(sent, at)
    local path = sent:sub(start, start + path_size - 1)
    local parent, name = path:match "^(.*)/([^/\0]+)$"
    local is_placed = #list == 0 and path == "" or kinds[parent] == "directory" and name ~= "." and name ~= ".."
    if not is_placed or kinds[path] or not KINDS[mode >> 12] or math.min(path_size, size) < 0 or size > #sent then
      error("what the guest sent is malformed", 0)
    end
    kinds[path], at = KINDS[mode >> 12], start + path_size + size
    list[#list + 1] = {
      path = path, kind = kinds[path], mode = mode & PERMISSIONS, time_ns = time_ns, start = start + path_size,
      size = size,
    }
  end
  return list[1] and at == #sent + 1 and list or error("it is no file, directory or link", 0)
end

---This stops the guest's other processes, so the simulation should be a branch.
---@param sim dejavm.Simulation of a single machine
---@param path string
---@param wants_all boolean of a directory, also what the guest has not written
---@return dejavm.ExportedFile[]
---@return string sent
function exported.fetch(sim, path, wants_all)
  local words = { path, wants_all and "all" or nil }
  local result = waiting.wait(sim, waiting.start(sim, 1, { words = words, name = "export", env = {} }, "export"))
  if not result or result.status ~= 0 then
    error(result and not result.lost and "in the guest, " .. result.stderr or "the guest's kernel has stopped", 0)
  end
  return parse(result.stdout), result.stdout
end

return exported
