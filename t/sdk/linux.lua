-- The header, the shell command and the Antithesis interfaces in one Linux guest. t/sim/sdk-linux.t starts this.
local dejavm = require "dejavm"
local expected = require "sdk.expected"
local tap = require "lib.tap"

local function shell(text, env)
  local vm = dejavm.machine { program = "sh", args = { "-c", text }, env = env }
  tap.is({ vm:run().status, vm:output "stderr" }, { 0, "" })
  return vm
end

local function assertion(type, name, must_hit, hit, condition)
  return ('{"antithesis_assert":{"assert_type":"%s","display_type":"","message":"%s","id":"%s","must_hit":%s,"hit":%s,'
    .. '"condition":%s,"details":%s,"location":{"class":"","function":"main","file":"main.go","begin_line":7,'
    .. '"begin_column":0}}}'):format(type, name, name, must_hit, hit, condition,
    hit and '{"list":[1,"\\u00e9"]}' or "null")
end

tap.test("the header", function()
  local vm <close> = dejavm.machine { program = "build/t/properties", linux = true }
  tap.is(vm:run { setup = true }.reason, "setup")
  tap.is(vm:run { failure = true }.name, "small")
  tap.is(vm:run().status, 3)
  expected.check(vm)
end)

tap.test("the shell command", function()
  local vm <close> = shell [[
    set -e
    dejavm declare reachable elsewhere
    dejavm setup-complete
    for i in 1 2 3; do dejavm always small [ $i -lt 2 ]; dejavm sometimes three [ $i = 3 ]; done
    dejavm sometimes never false
    dejavm always runs no-such-command 2> /dev/null
    dejavm reachable end; dejavm unreachable bad with words
    dejavm event done 1 2; dejavm mark here
    for wrong in "" always "always name" "declare maybe name" "random 0" "random x" "mark a b" nonsense; do
      dejavm $wrong 2> /dev/null || printf %s $?
    done
    echo " $(dejavm random 1) $(dejavm random 10) $(dejavm random)"
  ]]
  local properties = vm:properties()
  tap.is(expected.verdicts(properties), {
    "unreachable bad: failed", "reachable elsewhere: unmet, unreached", "reachable end: holds",
    "sometimes never: unmet", "always runs: failed", "always small: failed", "sometimes three: holds",
  })
  tap.is({ properties.small.details, properties.bad.details }, { "[ 2 -lt 2 ]: status 1", "with words" })
  tap.is({ expected.names(vm:events()), vm:events()[2].details }, { "setup-complete done", "1 2" })
  tap.like(vm:output(), "^22222222 0 %d %d%d%d%d%d%d%d%d%d%d+\n$")
end)

tap.test("libvoidstar.so, opened or linked", function()
  local messages = {
    '{"antithesis_sdk":{"language":{"name":"Go"},"sdk_version":"0.5.0","protocol_version":"1.1.0"}}',
    '{"antithesis_guidance":{"guidance_type":"numeric","id":"a","hit":false}}',
    assertion("always", "a", true, false, false), assertion("always", "b", false, false, false),
    assertion("always", "c", true, true, true), assertion("always", "c", true, true, false),
    assertion("sometimes", "d", true, true, true), assertion("reachability", "e", true, false, true),
    assertion("reachability", "f", true, true, true), assertion("reachability", "g", false, true, false),
    assertion("reachability", "h", false, false, false),
    '{"antithesis_setup":{"status":"complete","details":null}}', '{"leader":{"term":3}}',
  }
  local outputs = {}
  for seed, program in ipairs { "build/t/voidstar", "build/t/voidstar.linked" } do
    local vm <close> = dejavm.machine { program = program, args = messages, seed = seed }
    tap.is(vm:run { setup = true }.reason, "setup")
    tap.is(vm:run { event = "leader" }.details, { term = 3 })
    tap.is(vm:run().status, 0)
    tap.is(expected.verdicts(vm:properties()), {
      "always a: unmet, unreached", "always b: holds, unreached", "always c: failed", "sometimes d: holds",
      "reachable e: unmet, unreached", "reachable f: holds", "unreachable g: failed", "unreachable h: holds, unreached",
    })
    vm:properties().c.details.list[1] = "changed by the script"
    local failed = vm:properties().c
    tap.is({ failed.file, failed.line, failed.details }, { "main.go", 7, { list = { 1, "\u{e9}" } } })
    tap.is(expected.names(vm:events()), "setup-complete leader")
    tap.like(vm:output(), "^0 10 0 %d+\n$")
    outputs[seed] = vm:output()
  end
  tap.ok(outputs[1] ~= outputs[2], "random numbers follow the seed")
end)

tap.test("conditions and details as Python and C++ write them", function()
  local messages, wanted = { '{"bare":null}', '{"wide":18446744073709551615}' }, {}
  for verdict, conditions in pairs {
    failed = { "0", "0.0", "-0.0", "null", '""', "[]", "{}" }, holds = { "1", "-2.5", '"0"', "[null]", "NaN" },
  } do
    for _, condition in ipairs(conditions) do
      local name = ("%02d"):format(#messages)
      messages[#messages + 1] = assertion("always", name, true, true, condition)
      wanted[#wanted + 1] = ("always %s: %s"):format(name, verdict)
    end
  end
  local details = '[nan,-nan,inf,-Infinity,9223372036854775807,"a\nb",' .. ("["):rep(500) .. ("]"):rep(500) .. "]"
  messages[#messages + 1] = assertion("always", "odd", true, true, false):gsub('{"list".-}', details)
  wanted[#wanted + 1] = "always odd: failed"
  local vm <close> = dejavm.machine { program = "build/t/voidstar", args = messages }
  vm:run()
  tap.is(expected.verdicts(vm:properties()), wanted)
  local got = vm:properties().odd.details
  tap.ok(got[1] ~= got[1] and got[2] ~= got[2], "NaN")
  tap.is({ table.unpack(got, 3, 6) }, { math.huge, -math.huge, math.maxinteger, "a\nb" })
  tap.is({ expected.names(vm:events()), vm:events()[2].details }, { "bare wide", "18446744073709551615" })
end)

tap.test("an unreadable message is a failure", function()
  local malformed = {
    "not JSON", "[1]", '{"cut": ', '{"a": {"b" [1]}}', '{"a": [1,]}', '{"a": 0x10}', '{"antithesis_assert": 7}',
    '{"antithesis_assert": {"assert_type": "always", "message": "no condition", "hit": true}}',
  }
  local vm <close> = dejavm.machine { program = "build/t/voidstar", args = malformed }
  for _, message in ipairs(malformed) do
    tap.is(vm:run { failure = true }.details:sub(-#message), message)
  end
  local long <close> = shell [[
    printf '{"long":"%s"}\n' $(head -c 1100000 /dev/zero | tr '\0' x) >> $ANTITHESIS_OUTPUT_DIR/sdk.jsonl
  ]]
  tap.like(long:properties()["unreadable message from the SDK"].details, "^it is longer than 1 MiB")
end)

tap.test("sdk.jsonl, however it is written", function()
  local vm <close> = shell [[
    file=$ANTITHESIS_OUTPUT_DIR/sdk.jsonl
    echo '{"appended":1}' >> $file
    printf '{"in' >> $file; sleep 1; printf '_parts":1}\n\n{"together":1}\r\n' >> $file
    echo '{"truncated":1}' > $file; echo '{"truncated":2}' > $ANTITHESIS_SDK_LOCAL_OUTPUT
    exec 3> $file 4> $file
    echo '{"three":1}' >&3; echo '{"four":"is longer"}' >&4; echo '{"three":2}' >&3; echo '{"four":2}' >&4
    rm $file; echo '{"remade":1}' >> $file
    echo '{"moved":1}' > $file.new; mv $file.new $file
    printf '{"large":"%s"}\n' $(head -c 200000 /dev/zero | tr '\0' x) >> $file
    printf '{"unended":1}' >> $file
  ]]
  local events = vm:events()
  tap.is(expected.names(events),
    "appended in_parts together truncated truncated three four three four remade moved large unended")
  tap.ok(events[2].time_ns - events[1].time_ns >= dejavm.duration "1s", "lines are read as they come")
  tap.is(#events[12].details, 200000)
end)

tap.test("writers at once, in a directory of the user's choice", function()
  local vm <close> = shell([[
    for writer in 1 2 3 4; do
      for i in $(seq 100); do echo "{\"line\":$((writer * 100 + i))}" >> /out/sdk/sdk.jsonl; done &
    done
    wait
  ]], { ANTITHESIS_OUTPUT_DIR = "/out/sdk" })
  local sum = 0
  for _, event in ipairs(vm:events()) do
    sum = sum + event.details
  end
  tap.is({ #vm:events(), sum }, { 400, (101 + 500) * 200 })
end)

tap.done()
