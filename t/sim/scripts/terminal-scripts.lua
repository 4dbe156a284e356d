-- Scripts that type at a guest's terminal. t/sim/terminal-scripts.t starts this.
local dejavm = require "dejavm"
local tap = require "lib.tap"

---@param command string
---@return table
local function options(command)
  return { program = "sh", args = { "-c", command }, tty = true }
end

---@param command string
---@return dejavm.Machine
local function start(command)
  local vm = dejavm.machine(options("echo ready; " .. command))
  tap.is(vm:run { output = "ready\r\n" }.reason, "output")
  return vm
end

tap.test("a typed session is replayed from its journal", function()
  local vm <close> = start "exec sh"
  vm:resize(132, 50)
  vm:type "stty size; echo $TERM >&2\r"
  tap.is(vm:run { output = "50 132\r\nxterm-256color\r\n", time = "5s" }.reason, "output")
  vm:run { time = "1h" }
  vm:type "exit 7\r"
  tap.is(vm:run().status, 7)
  local given = options "echo ready; exec sh"
  given.journal = vm:journal()
  tap.is({ given.journal[1].type, given.journal[3].bytes }, { "window", "exit 7\r" })
  local again <close> = dejavm.machine(given)
  again:run()
  tap.is({ again:hash(), again:output() }, { vm:hash(), vm:output() })
end)

tap.test("a key wakes an idle guest at once, and one that computes", function()
  for _, command in ipairs { "exec sleep 1000", "while :; do :; done" } do
    local vm <close> = start(command)
    vm:run { time = "30ms" }
    vm:type "\3"
    tap.is(vm:run { time = "10ms" }.signal_name, "SIGINT", command)
  end
end)

tap.test("a message that waits is part of the state", function()
  local vm <close> = start 'read line; echo "got $line"'
  local before <close> = vm:snapshot()
  local other <close> = before:branch()
  vm:type "one\r"
  other:type "two\r"
  tap.ok(vm:hash().state ~= other:hash().state, "the hashes differ")
  local path = os.tmpname()
  vm:snapshot():save(path)
  local loaded <close> = dejavm.load(path):branch()
  os.remove(path)
  vm:run()
  loaded:run()
  tap.like(loaded:output(), "got one")
  tap.is(loaded:hash(), vm:hash())
end)

tap.test("no key is lost when the guest is slow to read", function()
  local vm <close> = start "stty raw -echo; echo raw; sleep 10; head -n 3000 | uniq -c"
  vm:run { output = "raw\n" }
  local line, sent = ("x"):rep(99) .. "\n", 0
  while pcall(vm.type, vm, line:rep(100)) do
    sent = sent + 100
    vm:run { time = "10ms" }
  end
  tap.raises("mailbox is full", vm.type, vm, line:rep(100))
  vm:run { time = "11s" }
  for _ = sent, 2999, 100 do
    vm:type(line:rep(100))
  end
  tap.is(vm:run { time = "10s" }.status, 0)
  tap.like(vm:output(), "\n *3000 " .. line .. "$")
end)

tap.test("all output comes, and the run ends though a process goes on writing", function()
  local vm <close> = start "trap '' HUP; seq 5000; yes & sleep 0.01; printf last"
  tap.is(vm:run { time = "10s" }.status, 0)
  tap.like(vm:output(), "\n4999\r\n5000\r\n.*last")
end)

tap.test("mistakes are named", function()
  local program <close> = dejavm.machine { program = "busybox" }
  local piped <close> = dejavm.machine { program = "sh" }
  local vm <close> = dejavm.machine(options "true")
  tap.raises("no terminal; make it with tty = true", program.type, program, "x")
  tap.raises("no terminal", piped.resize, piped, 80, 24)
  tap.raises("the text must be a string", vm.type, vm)
  tap.raises("at most 65536 bytes at a time", vm.type, vm, ("x"):rep(65537))
  tap.raises("the rows", vm.resize, vm, 80, 65536)
  tap.is(vm:journal(), {})
  tap.raises("has no 'stdin'", dejavm.machine, { program = "sh", tty = true, stdin = "x" })
  tap.raises("only a Linux guest takes messages", dejavm.machine,
    { program = "busybox", journal = { { kind = "message", type = "keys", bytes = "x", time_ns = 0 } } })
end)

tap.done()
