-- What a search has done and found, as plain data. It is kept in a file, so that it can be resumed, or merged
-- with other shards. Nothing in it depends on the order in which runs ended.
local core = require "dejavm.core"
local host = require "dejavm.linux.host"
local json = require "dkjson"
local validate = require "dejavm.validate"

local campaign = {}

campaign.MOST_SHOWN = 10

local FORMAT, VERSION, FILE = "dejavm campaign", 1, "/campaign.json"

---@class dejavm.explore.Finding
---@field first integer the earliest run with this cause
---@field count integer how many there were
---@field run integer the one with the smallest plan
---@field plan dejavm.explore.Plan
---@field failure dejavm.explore.Failure
---@field entry? table for the report, once that run has been shrunk and recorded

---@class dejavm.explore.Campaign
---@field identity string of the target, the seed and the strategy
---@field shard integer from 1; it makes every `shards`th run
---@field shards integer
---@field runs integer that have ended
---@field next integer the first run of this shard that has not
---@field ahead integer[] later ones that have
---@field findings dejavm.explore.Finding[]

---@param identity string
---@param shard integer
---@param shards integer
---@return dejavm.explore.Campaign
function campaign.new(identity, shard, shards)
  return { identity = identity, shard = shard, shards = shards, runs = 0, next = shard, ahead = {}, findings = {} }
end

---@param self dejavm.explore.Campaign
---@param run integer
---@return integer? index in `ahead`
function campaign.find_ahead(self, run)
  for i, other in ipairs(self.ahead) do
    if other == run then
      return i
    end
  end
end

---@param self dejavm.explore.Campaign
---@param run integer
function campaign.count(self, run)
  self.runs, self.ahead[#self.ahead + 1] = self.runs + 1, run
  while campaign.find_ahead(self, self.next) do
    table.remove(self.ahead, campaign.find_ahead(self, self.next))
    self.next = self.next + self.shards
  end
end

---@param plan dejavm.explore.Plan
---@return integer
local function size_of(plan)
  return #plan.holds + #plan.faults + (plan.is_sliced and 1 << 32 or 0)
end

---@param self dejavm.explore.Campaign
---@param new dejavm.explore.Finding
function campaign.add(self, new)
  local at = 1
  while self.findings[at] and self.findings[at].failure.cause ~= new.failure.cause do
    at = at + 1
  end
  local old = self.findings[at]
  if old then
    local order = size_of(new.plan) - size_of(old.plan)
    local first, count = math.min(old.first, new.first), old.count + new.count
    new = (order < 0 or order == 0 and new.run < old.run) and new or old
    new.first, new.count = first, count
  end
  self.findings[at] = new
  while at > 1 and self.findings[at - 1].first > new.first do
    self.findings[at - 1], self.findings[at], at = new, self.findings[at - 1], at - 1
  end
end

---Makes it if need be.
---@param given? string
---@return string
function campaign.directory(given)
  local directory = (given or "dejavm-failures"):gsub("(.)/+$", "%1")
  for prefix_end in (directory .. "/"):gmatch ".()/" do
    core.make_directory(directory:sub(1, prefix_end - 1))
  end
  local problem = core.replacement_problem(directory .. FILE)
  return problem and validate.fail("cannot keep the campaign in %s: %s", directory, problem) or directory
end

---@param self dejavm.explore.Campaign
---@param directory string
function campaign.save(self, directory)
  core.replace_file(directory .. FILE, json.encode { format = FORMAT, version = VERSION, campaign = self } .. "\n")
end

---@param finding any
local function check_finding(finding)
  local whole = validate.integer(1)
  assert(whole(finding.first, "") and whole(finding.count, "") and whole(finding.run, ""))
  assert(math.type(finding.plan.seed) and size_of(finding.plan) and finding.failure.cause .. finding.failure.message)
end

---@param directory string
---@return dejavm.explore.Campaign?
function campaign.load(directory)
  local path = directory .. FILE
  local text = host.read(path)
  if not text then
    return nil
  end
  local is_json, content = pcall(json.decode, text, 1, json.null)
  if not is_json or type(content) ~= "table" or content.format ~= FORMAT then
    validate.fail("%s is damaged, or not the file of a campaign", path)
  elseif content.version ~= VERSION then
    validate.fail("%s has version %s, and this DejaVM reads %d", path, content.version, VERSION)
  end
  local self = content.campaign
  local is_whole = pcall(function()
    validate.list(validate.integer(0))({ self.shard, self.shards, self.runs, self.next, table.unpack(self.ahead) }, "")
    validate.list(check_finding)(self.findings, "")
    assert(self.shards > 0 and self.identity .. "")
  end)
  return is_whole and self or validate.fail("%s is damaged", path)
end

return campaign
