-- On clock `exits` a program guest cannot tell the engines apart, and neither can its snapshots.
local dejavm = require "dejavm"
local tap = require "lib.tap"

local OWN_ENGINE = dejavm.machine { program = "build/t/fixed/counted" }:engine()
local OTHER_ENGINE = OWN_ENGINE == "interp" and "soft" or "interp"

local numbers = {}
for i = 1, 2000 do
  numbers[i] = math.random(1000000) .. "\n"
end

local guests = {
  "build/t/fixed/counted", "build/guest/bank", "build/guest/philosophers", "build/guest/sources", "build/t/flags",
  "build/t/portable one", "build/t/portable.pie", "build/t/portable.musl", "build/t/exceptions", "build/t/vectors",
  "build/t/mappings t/run", "build/t/traps", "build/t/threads condition", "build/t/threads.musl interleave",
  "build/t/threads timeouts", "build/t/threads deadlock", "build/t/endings wild_write", "build/t/endings divide",
  "build/t/endings aborts", "build/t/endings overflow", "busybox sha256sum", "busybox sort -n", "busybox gzip -9",
  "busybox bzip2", "busybox awk {s+=$1/3}END{print(s)}", "busybox shuf", "busybox date",
}

---@param command string
---@param engine string
---@return dejavm.Machine
local function start(command, engine)
  local words = {}
  for word in command:gmatch "%S+" do
    words[#words + 1] = word
  end
  return dejavm.machine {
    program = table.remove(words, 1), args = words, engine = engine, clock = "exits", seed = #command,
    with = { "t/run" }, stdin = table.concat(numbers),
  }
end

---@param vm dejavm.Machine
---@return table
local function finish(vm)
  local stop = vm:run()
  return { stop.reason, stop.status, stop.time_ns, vm:output(), vm:hash() }
end

for _, command in ipairs(guests) do
  tap.test(("%s on %s and %s"):format(command, OWN_ENGINE, OTHER_ENGINE), function()
    local own <close> = start(command, OWN_ENGINE)
    local other <close> = start(command, OTHER_ENGINE)
    local expected, outcome = finish(own), finish(other)
    tap.is(own:snapshot():diff(other:snapshot()), { pages = {}, fields = {}, owners = {} }, "the difference at the end")
    tap.is(outcome, expected)
    for _, engines in ipairs { { OWN_ENGINE, OTHER_ENGINE }, { OTHER_ENGINE, OWN_ENGINE } } do
      local vm = start(command, engines[1])
      for interval = 1, 4 do
        vm:run { exits = math.random(select(2, own:time()) // 4 + 1) }
        local snapshot <close> = vm:snapshot()
        vm:close()
        vm = snapshot:branch { engine = engines[interval % 2 + 1] }
      end
      tap.is(finish(vm), expected, "handed to and fro, from " .. engines[1])
      vm:close()
    end
  end)
end

tap.done()
