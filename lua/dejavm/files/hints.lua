-- After a command has failed, finds the paths that it missed although the host has them.
local answers = require "dejavm.files.answers"
local core = require "dejavm.core"
local host = require "dejavm.util.host"
local project = require "dejavm.files.project"
local system = require "dejavm.files.system"
local tables = require "dejavm.util.tables"

local hints = {}

local MOST_NAMED = 3

-- Many programs look here and do well without. Such a path is named only if the command has mentioned it.
local USUAL_MISSES = { "^/etc/", "^/var/", "^/run/", "/%.cache$", "/%.bash[%w_]*$", "/%.profile$", "/%.inputrc$",
  "history$" }

---@param known dejavm.core.Answers
---@return string[] paths that the guest's links lead to, as the guest would write them
local function link_targets(known)
  local paths = {}
  for answer in answers.each(known) do
    local status = answer.kind == answers.STATUS and answers.status(answer)
    paths[#paths + 1] = status and status.kind == "link" and host.normal(status.target, host.parent(answer.path)) or nil
  end
  return paths
end

---The guest misses only the first name on a path that it lacks. Its messages and its links may tell the rest.
---@param missed string
---@param words string[]
---@param in_host fun(path: string): string?
---@return string? path the longest among the words that starts with `missed`, and that the host has
local function longest_mention(missed, words, in_host)
  local longest
  for _, path in ipairs(words) do
    path = path:find "^%.?%.?/" and host.normal(path:gsub("(%w)%.$", "%1"), project.PATH) or ""
    if host.is_within(path, missed) and #path > #(longest or "") and in_host(path) then
      longest = path
    end
  end
  return longest
end

---@param path string in the guest
---@return string? path of the host that the command would have found natively
local function in_host(path)
  local home = project.home()
  local candidates = {
    path, "../" .. path:sub(2), home and (path:gsub("^/root%f[/]", (home:gsub("%%", "%%%%")))),
  }
  for _, candidate in ipairs(candidates) do
    local kind = host.kind(candidate)
    if (kind == "file" or kind == "directory") and not system.is_of_kernel(assert(core.real_path(candidate))) then
      return candidate
    end
  end
end

---@param known dejavm.core.Answers
---@param texts string[] the command's arguments, and the end of its standard error
---@return string? sentence
function hints.missed_paths(known, texts)
  local mentioned, others, targets, words = {}, {}, link_targets(known), tables.joined(texts)
  for word in table.concat(texts, " "):gmatch "[^%s'\"`:,;=()<>|&]+" do
    words[#words + 1] = word
  end
  for index = known:count(), 1, -1 do
    local answer = assert(known:get(index))
    local path = answer.path
    if answer.kind == answers.STATUS and answer.problem and not host.is_within(path, project.PATH)
      and in_host(path) then
      local mention, is_usual = longest_mention(path, words, in_host), false
      for _, pattern in ipairs(USUAL_MISSES) do
        is_usual = is_usual or path:find(pattern) ~= nil
      end
      mentioned[#mentioned + 1] = mention and in_host(mention)
      others[#others + 1] = not is_usual and in_host(longest_mention(path, targets, in_host) or path) or nil
    end
  end
  local paths, options = table.move(mentioned[1] and mentioned or others, 1, MOST_NAMED, 1, {}), {}
  for i, path in ipairs(paths) do
    options[i] = "--with " .. host.quote_if_needed(path)
  end
  return paths[1] and ("the command looked for %s, which the host has and the guest was not given; to give %s, add %s")
    :format(table.concat(paths, " and "), paths[2] and "them" or "it", table.concat(options, " "))
end

return hints
