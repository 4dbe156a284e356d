-- The users that a guest's commands run as. Init finds them in the guest's /etc/passwd (guest/init/user.c).
local host = require "dejavm.util.host"
local validate = require "dejavm.util.validate"
local view = require "dejavm.files.view"

local accounts = {}

---@alias dejavm.files.Account { user: integer, group: integer, home: string }

local MOST_ID = (1 << 32) - 2

---@param name string
---@return boolean
local function is_too_large(name)
  return name:find "^%d+$" ~= nil and tonumber(name) > MOST_ID
end

---Checks NAME or UID, which may be followed by a colon and a group.
---@type dejavm.Checker
function accounts.check(value, name)
  local text = validate.text(value, name)
  local user, group = text:match "^([%w_][%w_.$-]*):([%w_][%w_.$-]*)$"
  user = user or text:match "^[%w_][%w_.$-]*$"
  if not user or is_too_large(user) or group and is_too_large(group) then
    validate.fail("%s must be a user's name, a number, or UID:GID, not %s", name, validate.show(value))
  end
  return text
end

---@param text? string of /etc/passwd or /etc/group
---@param wanted string a name or a number
---@return string[]? fields
local function find_line(text, wanted)
  for line in (text or ""):gmatch "[^\n]+" do
    local fields = {}
    for field in (line .. ":"):gmatch "([^:]*):" do
      fields[#fields + 1] = field
    end
    if (fields[3] or ""):find "^%d+$" and wanted == fields[wanted:find "^%d+$" and 3 or 1] then
      return fields
    end
  end
end

---@param files dejavm.files.View
---@param path string
---@param fields (string|integer)[] a line, which replaces any other of the same name
local function set_line(files, path, fields)
  local others = ("\n" .. (files:read(path) or "")):gsub("\n" .. fields[1]:gsub("%p", "%%%0") .. ":[^\n]*", "")
  files:put(path, view.file(others:sub(2) .. table.concat(fields, ":") .. "\n"))
end

---Finds a user, who is root if `text` is nil. In a root of its own the guest has that root's users. Otherwise this
---makes the account and its home directory, with the numbers that a name has on the host.
---@param files dejavm.files.View
---@param text? string checked
---@param has_root boolean
---@return dejavm.files.Account
function accounts.add(files, text, has_root)
  local name, group_name = (text or "0"):match "^([^:]*):?(.*)$"
  local function find(file, wanted, what)
    local fields = find_line(files:read(file), wanted)
    if fields or wanted:find "^%d+$" then
      return fields
    end
    return not has_root and find_line(host.read(file), wanted)
      or validate.fail("there is no %s '%s' in %s; give a number, such as 1000", what, wanted,
        has_root and "the root's " .. file or "the host's " .. file)
  end
  local fields, group_fields = find("/etc/passwd", name, "user"), group_name ~= ""
    and find("/etc/group", group_name, "group")
  local user = math.tointeger(fields and fields[3] or name)
  local group = math.tointeger(group_fields and group_fields[3] or group_name ~= "" and group_name or fields
    and fields[4])
  local account = { user = user, group = group or user, home = fields and fields[6] or "/" }
  if has_root or user == 0 and not group_fields then
    return account
  end
  name = fields and fields[1] or "user" .. user
  if group_fields or not find_line(files:read "/etc/group", tostring(account.group)) then
    set_line(files, "/etc/group", { group_fields and group_fields[1] or name, "x", account.group, "" })
  end
  if user ~= 0 then
    account.home = "/home/" .. name
    set_line(files, "/etc/passwd", { name, "x", user, account.group, name, account.home, "/bin/sh" })
    local home = assert(files:make_directory(account.home))
    home.user, home.group = user, account.group
  end
  return account
end

return accounts
