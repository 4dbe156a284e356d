-- `dejavm leaks`: lists the leaks, says how to run the lesson on one of them, or sets a mystery as an exercise.
local core = require "dejavm.core"
local host = require "dejavm.util.host"
local leaks = require "dejavm.image.leaks"
local validate = require "dejavm.util.validate"

local quote = host.quote_if_needed

local LIST_END = [[

A simulated leak needs other hardware to be real.
  dejavm leaks NAME         its lesson, and the command that shows it
  dejavm leaks --mystery N  a leak that N picks, for you to diagnose
]]

local MYSTERY = [[
Mystery %d opens one of the %d leaks. The script below runs one guest in three ways, and prints the hash of each.
Run it a few times, with and without --mystery. Which hashes change, and which leaks does that rule out?

  %s

Then ask the checker. It shows where the runs part and which values differ, and leaves the cause to you.

  %s

To test your answer: %s leaks --mystery %d NAME
]]

---Finds the folder that holds lab/ and build/lab/, in a checkout or an installation.
---@return string prefix for paths in there
---@return string command that starts this executable from here
local function find_home()
  local top = host.parent(host.parent(assert(core.real_path "/proc/self/exe")))
  local home = host.kind(top .. "/lib/dejavm/build/lab") and top .. "/lib/dejavm" or top
  if not host.kind(home .. "/build/lab") then
    validate.fail("the lessons are not in %s/lib/dejavm; `make install` puts them there", top)
  end
  local prefix = home == host.working_directory() and "" or home .. "/"
  return prefix, home == top and prefix .. "build/dejavm" or "dejavm"
end

---Returns the last part of the command line that runs a lesson, which names its program or script.
---@param prefix string
---@param name string
---@return string
local function subject_of(prefix, name)
  local script, leak = ("%slab/%s/run.lua"):format(prefix, name), leaks.by_name[name]
  local guest = quote(prefix .. "build/lab/" .. name)
  if host.kind(script) then
    return quote(script) .. " " .. guest
  end
  return (leak.only == "linux" and "--linux " or leak.clock and "--clock " .. leak.clock .. " " or "") .. "-- " .. guest
end

---@param leak dejavm.Leak
---@return string
local function row(leak)
  return ("%-12s %-11s %-8s %s%s"):format(leak.name, leak.area, leak.area == "script" and "" or leak.only or "any",
    leak.summary, leak.is_simulated and " (simulated)" or "")
end

local function list()
  print(("%-12s %-11s %-8s %s"):format("NAME", "AREA", "GUESTS", "WHAT LEAKS"))
  for _, leak in ipairs(leaks.all) do
    print(row(leak))
  end
  io.write(LIST_END)
end

---@param name string
local function show_lesson(name)
  local prefix, command = find_home()
  print(row(leaks.by_name[name]))
  print(("\nRead  %slab/%s/README.md"):format(prefix, name))
  print(("Try   %s check --leak %s %s"):format(quote(command), name, subject_of(prefix, name)))
end

---@param seed integer
local function set_mystery(seed)
  local prefix, command = find_home()
  local function line(verb)
    return ("%s %s --mystery %d %s"):format(quote(command), verb, seed, subject_of(prefix, "mystery"))
  end
  io.write(MYSTERY:format(seed, #leaks.all, line "run", line "check", quote(command), seed))
end

---@param request dejavm.Request
---@return integer status
return function(request)
  local name, secret = request.files[1] and leaks.check(request.files[1]), request.mystery
  if request.reveal and not secret then
    validate.fail "--reveal needs --mystery N"
  elseif secret and request.reveal then
    show_lesson(leaks.mystery(secret).name)
  elseif secret and name then
    local is_right = leaks.mystery(secret).name == name
    print(is_right and ("Right: %s."):format(leaks.by_name[name].summary)
      or ("It is not %s. --reveal tells which it is."):format(name))
    return is_right and 0 or 1
  elseif secret then
    set_mystery(secret)
  else
    (name and show_lesson or list)(name)
  end
  return 0
end
