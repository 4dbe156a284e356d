-- TAP for tests that dejavm itself runs. A test is a function; the first failed check ends it.
local tap = {}

local count, failures, checks = 0, 0, 0

---@param value any
---@return string
local function show(value)
  if type(value) ~= "table" then
    return type(value) == "string" and ("%q"):format(value) or tostring(value)
  end
  local parts = {}
  for key, item in pairs(value) do
    parts[#parts + 1] = ("%s = %s"):format(key, show(item))
  end
  return "{ " .. table.concat(parts, ", ") .. " }"
end

---@param holds any
---@param format string
---@param ... any
local function check(holds, format, ...)
  checks = checks + 1
  if not holds then
    error(format:format(...), 3)
  end
end

---@param condition any
---@param what string
function tap.ok(condition, what)
  check(condition, "not true: %s", what)
end

---Tables are compared by content.
---@param got any
---@param expected any
---@param what? any
function tap.is(got, expected, what)
  got, expected = show(got), show(expected)
  check(got == expected, "%s: got %s, expected %s", what or "value", got, expected)
end

---@param text any
---@param pattern string
function tap.like(text, pattern)
  check(type(text) == "string" and text:find(pattern), "%s does not match %q", show(text), pattern)
end

---@param pattern string
---@param action function
---@param ... any
function tap.raises(pattern, action, ...)
  local done, problem = pcall(action, ...)
  check(not done and tostring(problem):find(pattern), "expected the error %q, got %s", pattern, show(problem))
end

---@param name string
---@param body fun()
function tap.test(name, body)
  count, checks = count + 1, 0
  local done, problem = pcall(body)
  local passed = done and checks > 0
  print(("%s %d - %s"):format(passed and "ok" or "not ok", count, name))
  if not passed then
    failures = failures + 1
    io.stderr:write("# ", name, ": ", done and "checks nothing" or tostring(problem):gsub("\n", "\n# "), "\n")
  end
end

---Returns on success, so that everything is closed and a leak checker sees what is left.
function tap.done()
  print("1.." .. count)
  if failures > 0 then
    os.exit(1)
  end
end

return tap
