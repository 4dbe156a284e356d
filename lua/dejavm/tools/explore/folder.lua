-- Stores a campaign in its directory. About once a second, campaign.json is replaced as a whole. Each run that has
-- ended since then is a line of campaign.log, whose first line names the campaign. So if the process is killed, only
-- the runs that were under way are lost.
local campaign = require "dejavm.tools.explore.campaign"
local core = require "dejavm.core"
local files = require "dejavm.util.files"
local host = require "dejavm.util.host"
local json = require "dkjson"
local validate = require "dejavm.util.validate"
local wording = require "dejavm.tools.explore.wording"

local folder = {}

local FORMAT, VERSION, FILE, LOG = "dejavm campaign", 2, "/campaign.json", "/campaign.log"
local SAVE_SECONDS = 1

---Chooses the directory, and makes it if it does not exist.
---@param given? string
---@return string directory
function folder.make(given)
  local directory = (given or "dejavm-failures"):gsub("(.)/+$", "%1")
  host.make_parents(directory .. FILE)
  local problem = core.replacement_problem(directory .. FILE)
  if problem then
    validate.fail("cannot keep the campaign in %s: %s", directory, problem)
  end
  return directory
end

---Recordings are found by searching the files' text, and not by parsing it, so this works for a damaged campaign too.
---@param directory string
---@return table<string, boolean> names The files that belong to the campaign or the merged report there.
local function list_files(directory)
  local names = {}
  local function add(name)
    names[name] = host.kind(directory .. name) == "file" or nil
  end
  for _, name in ipairs { FILE, LOG, "/report.html" } do
    add(name)
    for recording in (host.read(directory .. name) or ""):gmatch "failure%-%x+%-%d+%.rec" do
      add("/" .. recording)
      add("/" .. wording.timeline_of(recording))
    end
  end
  return names
end

---Copies what an earlier search or merge has left in a directory to a new one in it, earlier-N. The recordings
---also stay where they are, so that the replay commands that were printed for them go on working.
---@param directory string
function folder.keep_earlier(directory)
  local names, number = list_files(directory), 1
  if not next(names) then
    return
  end
  for _, path in ipairs(host.matches(directory, "^earlier%-%d+$")) do
    number = math.max(number, tonumber(path:match "%d+$") + 1)
  end
  local copy = ("%s/earlier-%.0f"):format(directory, number)
  local is_made, problem = core.make_directory(copy)
  local is_copied = false
  if is_made then
    is_copied, problem = pcall(function()
      for name in pairs(names) do
        core.replace_file(copy .. name, files.read(directory .. name, "the file"))
      end
    end)
  end
  if not is_copied then
    if is_made then
      host.remove_all(copy)
    end
    validate.fail("cannot keep the earlier campaign of %s, so it is left as it is: %s", directory, problem)
  end
  io.stderr:write(("dejavm: the earlier campaign is kept in %s\n"):format(copy))
end

---@param current dejavm.explore.Campaign
---@param directory string
function folder.save(current, directory)
  local text = json.encode(current) --[[@as string]]
  core.replace_file(directory .. FILE,
    ('{"format":"%s","version":%d,"checksum":"%s","campaign":%s}\n'):format(FORMAT, VERSION, core.hash(text), text))
  os.remove(directory .. LOG)
end

---@param current dejavm.explore.Campaign
---@param version integer
---@return string
local function heading(current, version)
  return ("%s %d %s %d/%d"):format(FORMAT, version, current.identity, current.shard, current.shards)
end

---@param current dejavm.explore.Campaign
---@param directory string
---@return fun(run: integer, result: dejavm.explore.Result) take Adds a run to the campaign, and stores it.
function folder.keep(current, directory)
  local log, due ---@type file*, number
  local function save()
    folder.save(current, directory)
    if log then
      log:close()
    end
    local file, problem = io.open(directory .. LOG, "w")
    log, due = file or validate.fail("cannot keep the campaign: %s", problem), core.host_time() + SAVE_SECONDS
    log:write(heading(current, VERSION), "\n"):flush()
  end
  save()
  return function(run, result)
    campaign.take(current, run, result)
    local text = json.encode { run, campaign.for_log(run, result) } --[[@as string]]
    if core.host_time() >= due or not (log:write(core.hash(text), " ", text, "\n") and log:flush()) then
      save()
    end
  end
end

---Adds the runs of the log to the campaign. An incomplete line is skipped, so its run will be made again.
---@param current dejavm.explore.Campaign
---@param version integer
---@param log string
local function read_log(current, version, log)
  if log:match "^[^\n]*" ~= heading(current, version) then -- The log is left over from another campaign.
    return
  end
  for checksum, text in log:gmatch "\n(%x+) ([^\n]*)" do
    local line = checksum == core.hash(text) and json.decode(text)
    if line and not campaign.has_ended(current, line[1]) then
      campaign.take(current, line[1], line[2])
    end
  end
end

---@param directory string
---@return dejavm.explore.Campaign?
function folder.load(directory)
  local path = directory .. FILE
  local text = host.read(path)
  if not text then
    return nil
  end
  local is_json, content = pcall(json.decode, text)
  if not is_json or type(content) ~= "table" or content.format ~= FORMAT then
    validate.fail("%s is damaged, or not the file of a campaign", path)
  elseif content.version ~= VERSION and content.version ~= 1 then
    validate.fail("%s has version %s, and this DejaVM reads up to %d", path, content.version, VERSION)
  elseif content.checksum ~= core.hash(text:match '"campaign":(.*)}%s*$' or "") then
    validate.fail("%s is damaged", path)
  end
  read_log(content.campaign, content.version, host.read(directory .. LOG) or "")
  content.campaign.is_of_earlier_machine = content.version < VERSION or nil
  return content.campaign
end

return folder
