-- What t/guests/properties.c must come to, wherever it runs.
local tap = require "lib.tap"

local expected = {}

function expected.verdicts(properties)
  local lines = {}
  for i, property in ipairs(properties) do
    lines[i] = ("%s %s: %s%s"):format(property.kind, property.name,
      property.failed and "failed" or property.holds and "holds" or "unmet", property.reached and "" or ", unreached")
  end
  return lines
end

function expected.names(events)
  local names = {}
  for i, event in ipairs(events) do
    names[i] = event.name
  end
  return table.concat(names, " ")
end

function expected.check(subject)
  local properties = subject:properties()
  tap.is(expected.verdicts(properties), {
    "reachable after the loop: holds", "always behind the argument: holds, unreached", "sometimes five: holds",
    "unreachable given an argument: holds, unreached", "reachable in a function that is not called: unmet, unreached",
    "sometimes negative: unmet", "always not negative: holds", "always small: failed",
  })
  tap.is({ properties.small.details, properties.five.details }, { "i is 700, evaluation 2", "i is 5" })
  tap.is(properties.small.file, "t/guests/properties.c")
  tap.ok(properties.five.time_ns < properties.small.time_ns, "times are those of the pass and the failure")
  tap.is(expected.names(subject:events()), "setup-complete first second")
  tap.is(subject:events()[3].details, "number 1")
end

return expected
