-- Plans all that a guest can see, and finds the command in it. docs/files.md describes the result.
local accounts = require "dejavm.files.accounts"
local core = require "dejavm.core"
local given = require "dejavm.files.given"
local host = require "dejavm.util.host"
local installations = require "dejavm.files.installations"
local project = require "dejavm.files.project"
local root = require "dejavm.files.root"
local search = require "dejavm.files.search"
local system = require "dejavm.files.system"
local tables = require "dejavm.util.tables"
local validate = require "dejavm.util.validate"
local view = require "dejavm.files.view"

---What a machine's options say about its files.
---@class dejavm.files.Request
---@field program? string as typed; it is "" for the command of a container image, and a world's node has none
---@field args string[]
---@field variables table<string, string>
---@field with string[]
---@field mounts table<string, string> the host's paths, by the guest's
---@field programs string[] that further commands will run
---@field files table<string, string> contents by path
---@field root? string
---@field user? string
---@field users string[] that further commands will run as
---@field start_ns? integer

---How init is to start the command. None of it depends on the command's arguments.
---@class dejavm.files.Launch
---@field program string its path in the guest
---@field words string[] its name, and any arguments that come before the user's
---@field directory string
---@field variables table<string, string> unless the user sets them
---@field user? string

---@class dejavm.files.Plan
---@field request dejavm.files.Request
---@field items dejavm.files.Given[]
---@field programs table<string, string> the host's path of each program, by the name that was typed
---@field files? dejavm.files.View once it is made
---@field config? dejavm.files.ImageConfig
local Plan = {}
Plan.__index = Plan

-- The Antithesis SDKs read these. One that cannot load our library, as in a static executable, writes to the file.
local SDK_FOLDER, SDK_FILE = "/run/antithesis", "/sdk.jsonl"

---@param typed string
---@param path string absolute
---@return string? missing a sentence about something that it needs, and the host lacks
function Plan:add_executable(typed, path)
  local needs, missing = given.needs_of(path, self.request.variables)
  for _, need in ipairs(tables.joined({ typed }, needs)) do
    self.items[#self.items + 1] = given.check(need)
  end
  return missing
end

---@param name string
function Plan:add_program(name)
  local path = search.program(name) or search.fail_not_found(name)
  given.check(path)
  if not core.is_executable(path) then
    validate.fail("cannot run '%s': it is not an executable file", name)
  end
  local missing = self:add_executable(path == host.absolute(name) and name or path, path)
  self.programs[name] = not missing and path or validate.fail("cannot run '%s': %s", name, missing)
end

---Checks what the user has named. The view itself is made only when it is needed.
---@param request dejavm.files.Request
---@return dejavm.files.Plan
function Plan.new(request)
  local self = setmetatable({ request = request, items = {}, programs = {} }, Plan)
  if request.program and not request.root and not request.files[request.program] then
    self:add_program(request.program)
  end
  for _, name in ipairs(request.root and {} or request.programs) do
    if name ~= "dejavm" and not self.programs[name] and search.program(name) then
      self:add_program(name)
    end
  end
  for _, path in ipairs(request.with) do
    if core.is_executable(path) and not request.root then
      self:add_executable(path, host.absolute(path))
    else
      self.items[#self.items + 1] = given.check(path)
    end
  end
  for _, argument in ipairs(request.args) do
    self.items[#self.items + 1] = given.is_named_file(argument, request.root ~= nil) and given.check(argument) or nil
  end
  table.sort(self.items, function(a, b) return #a.real < #b.real end) -- A directory comes before what is in it.
  for target, path in pairs(request.mounts) do
    self.items[#self.items + 1] = given.check(path, target)
  end
  return self
end

---@param files dejavm.files.View
---@param account dejavm.files.Account
function Plan:add_host_files(files, account)
  local rule, has_root, directory = { owner = account }, self.request.root ~= nil, host.working_directory()
  project.add(files, rule)
  for _, item in ipairs(self.items) do -- The project's own path must lead to the project, even inside such a directory.
    if not item.target and item.real ~= directory and host.is_within(directory, item.real) then
      given.add(files, item, rule)
    end
  end
  project.add_host_path(files, has_root)
  if not has_root then
    installations.add_path(files)
    for _, path in pairs(self.programs) do
      installations.add_for(files, path)
    end
  end
  for _, item in ipairs(self.items) do
    given.add(files, item, rule)
  end
  local home = project.home()
  if home and not has_root then
    project.lead_to(files, account.home, home)
  end
end

---@return dejavm.files.View
function Plan:view()
  if self.files then
    return self.files
  end
  local request, files, has_root = self.request, view.new(), self.request.root ~= nil
  if request.root then
    files, self.config = root.open(request.root)
  else
    system.add_software(files)
    files:put("/bin/dejavm", view.file((require "guest.command"), true)) -- The host's own may be there.
  end
  system.add_skeleton(files)
  for _, user in ipairs(request.users) do
    accounts.add(files, user, has_root)
  end
  local account = accounts.add(files, request.user or (self.config or {}).user, has_root)
  self:add_host_files(files, account)
  for path, content in pairs(request.files) do
    files:put(host.normal(path), view.file(content, content:find "^#!" or content:find "^\127ELF"))
  end
  system.add_skeleton(files) -- A directory that was given may have covered it.
  system.add_sdk(files)
  self.files = files
  return files
end

---@param name string
---@param launch dejavm.files.Launch
---@return string? path in the guest
function Plan:find_inside(name, launch)
  local directories = self.request.variables.PATH or launch.variables.PATH
  if name:find "/" then
    directories = name:find "^/" and "/" or launch.directory .. ":/"
  end
  for directory in directories:gmatch "[^:]+" do
    local path = name:find "^/" and name or host.join(directory, name)
    if view.is_executable((self:view():find(host.normal(path, launch.directory)))) then
      return path
    end
  end
end

---A program that the host finds by its name is found in the same folder by the guest, because some programs search PATH
---for their own names.
---@return string
function Plan:search_path()
  local path = installations.COMMANDS .. ":" .. system.SEARCH_PATH
  for name, program in pairs(self.programs) do
    local folder = project.guest_path(host.normal(host.parent(program)))
    if not name:find "/" and not (":" .. path .. ":"):find(":" .. folder .. ":", 1, true) then
      path = folder .. ":" .. path
    end
  end
  return path
end

---As in Docker, a container image's entry point comes before the command.
---@param launch dejavm.files.Launch
---@param config dejavm.files.ImageConfig
function Plan:apply_config(launch, config)
  local program = self.request.program
  launch.variables, launch.user = tables.merged(launch.variables, config.variables), launch.user or config.user
  launch.directory = config.directory or (program == "" or config.entry_point[1]) and "/" or launch.directory
  self:view():make_directory(host.normal(launch.directory, "/"))
  if program then
    local is_default = program == "" and not self.request.args[1]
    launch.words = tables.joined(config.entry_point, is_default and config.command or program ~= "" and { program }
      or {})
  end
end

---@return dejavm.files.Launch
function Plan:launch()
  local request, folder = self.request, self.request.variables.ANTITHESIS_OUTPUT_DIR or SDK_FOLDER
  local launch = {
    program = "", words = { request.program or "a node" }, directory = project.PATH, user = request.user,
    variables = {
      PATH = request.root and system.SEARCH_PATH or self:search_path(), ANTITHESIS_OUTPUT_DIR = folder,
      ANTITHESIS_SDK_LOCAL_OUTPUT = folder .. SDK_FILE,
    },
  }
  if self:view() and self.config then
    self:apply_config(launch, self.config)
  end
  local name = launch.words[1] or ""
  if name == "" then
    validate.fail("the root '%s' has no command of its own; put -- and a program after it", request.root)
  elseif self.programs[name] then
    local is_as_typed = name:find "^[^/].*/" and self.programs[name] == host.absolute(name)
    launch.program = is_as_typed and name or project.guest_path(host.normal(self.programs[name]))
  elseif request.program then
    launch.program = self:find_inside(name, launch) or request.files[name] and name
      or validate.fail("program '%s' not found in the root '%s'", name, request.root)
  end
  for _, other in ipairs(request.programs) do -- BusyBox or `files` may provide the program.
    if not self:find_inside(other, launch) then
      validate.fail("program '%s' not found %s", other, request.root and "in the root" or "on PATH")
    end
  end
  return launch
end

---@return string[] paths in the guest of all that the user has named, but for the project and the system's software
function Plan:named_paths()
  local paths = {}
  for _, item in ipairs(self.items) do
    local is_special = host.is_within(host.working_directory(), item.real) or system.is_software(item.real)
    paths[#paths + 1] = (item.target or self.request.root or not is_special) and given.guest_path(item) or nil
  end
  return tables.joined(paths, validate.sorted_keys(self.request.files))
end

---@return string hash of the files that were read when the machine was made
function Plan:stamp()
  local hashes = {}
  for _, item in ipairs(self.items) do
    hashes[#hashes + 1] = item.node and core.hash(item.node.content) or nil
  end
  table.sort(hashes)
  return core.hash(table.concat(hashes))
end

return Plan
