-- `dejavm shell`: runs a shell or a command inside one moment of a recording, on a branch that is then thrown away.
local actions = require "dejavm.sim.actions"
local core = require "dejavm.core"
local loop = require "dejavm.sim.loop"
local moments = require "dejavm.recording.moments"
local nodes = require "dejavm.sim.nodes"
local Outcome = require "dejavm.cli.outcome"
local processes = require "dejavm.sim.processes"
local recording = require "dejavm.recording"
local state = require "dejavm.sim.state"
local stored = require "dejavm.files.stored"
local subject = require "dejavm.launch.subject"
local terminal = require "dejavm.sim.terminal"
local units = require "dejavm.util.units"
local validate = require "dejavm.util.validate"
local waiting = require "dejavm.sim.waiting"

-- Faults may have set these controls at the chosen moment. They are reset, because they would only hinder the user and
-- nothing would ever heal them.
local HINDERING_CONTROLS = { "pause", "slow", "disk_latency", "read_errors", "write_errors" }
-- A command gets our standard input if something comes from there within this time.
local INPUT_PATIENCE_NS = 250000000
local MOST_TOLD_FILES = 3

---@param history dejavm.History
local function check_history(history)
  local origin = history.intervals[1].state:branch { engine = "interp" }
  local identity = origin:identity()
  origin:close()
  if not identity.boot then
    validate.fail("%s is of a static program that ran without a kernel, so there is nothing to run a shell in; record "
      .. "it with --linux", history.rec.path)
  elseif not identity.takes_commands then
    validate.fail("%s was made by an earlier release, whose guests cannot hold their processes still for a shell; "
      .. "record it again, or use `dejavm replay --gdb`", history.rec.path)
  end
end

---Stops every process where it stands, and lets the kernel run again if the recorded run had ended.
---@param sim dejavm.Simulation
local function freeze(sim)
  if not sim.machines[1] then
    local ending = assert(sim.state.nodes[1].ending)
    validate.fail("the guest is no longer running at instruction %d (%s); give an earlier position with --at",
      ending.instructions, ending.message)
  end
  local now = sim.machines[1]:snapshot()
  local is_booted = now:fields().is_booted:find "[^\0]"
  now:close()
  if not is_booted then -- until then there is no init to ask, and no process but init to stop
    loop.run(sim, { deadline_ns = nodes.NEVER, limits = { boot = true } })
  end
  state.prepare_for_change(sim)
  for _, control in ipairs(HINDERING_CONTROLS) do
    nodes.control(sim, 1, control, 0)
  end
  nodes.control(sim, 1, "resume", 0)
  nodes.control(sim, 1, "freeze", 0)
  processes.post(sim, 1, "input", "") -- the end of what init is to drop
end

---The shell gets the host's installed software. Any other file that the recording lacks looks missing, and is named.
---@param handle dejavm.core.Machine
local function tell_of_unknown_files(handle)
  local count, advice = 0, stored.advice(handle:notes())
  stored.connect(handle, {
    on_unknown = function(path)
      count = count + 1
      if count <= MOST_TOLD_FILES then
        Outcome.say("the recording does not hold %s, because its run never read that; %s", recording.printable(path),
          advice)
      end
    end,
  })
end

---@param request dejavm.Request
---@return string? # what a command without a terminal is given to read
local function read_input(request)
  local start = core.read_keys(request.command[1] and INPUT_PATIENCE_NS or 0, true)
  if start and (start ~= "" or not request.command[1]) then
    return start .. core.read_rest_of_input()
  end
end

---@param request dejavm.Request
---@return integer status
return function(request)
  core.set_timeout(request.timeout, function()
    Outcome.say("timed out after %s of host time (--timeout)", units.show_duration(request.timeout))
  end)
  local target = request.at or "end"
  local history = moments.choose_history(recording.open(request.files[1]), request.node, target)
  check_history(history)
  subject.configure(request)
  if request.engine == "kvm" then
    validate.fail "the kvm engine cannot run Linux"
  end
  local sim = moments.machine(history, target, { engine = request.engine, console = request.console })
  freeze(sim)
  tell_of_unknown_files(sim.machines[1])
  local has_terminal = core.is_interactive() and not request["no-tty"]
  local words = request.command[1] and request.command or { "sh" }
  local id = actions.perform(sim, {
    kind = "start", node = 1, mode = has_terminal and "terminal" or nil,
    command = {
      words = words, name = words[1], stdin = not has_terminal and read_input(request) or nil,
      env = { TERM = has_terminal and "xterm-256color" or nil },
    },
  })
  sim.watch = function(entry)
    if entry.kind == "output" then
      assert(io[entry.stream]:write(entry.bytes)):flush()
    end
  end
  local function run_until(deadline_ns)
    return loop.run(sim, waiting.goal(sim, id, deadline_ns))
  end
  local stop = has_terminal and terminal.attend(sim, run_until) or run_until(nodes.NEVER)
  local record = sim.state.past.processes[id]
  if record.is_lost or not (record.status or stop.status) then
    validate.fail("the guest stopped before the command ended: %s", (sim.state.nodes[1].ending or stop).message)
  end
  return assert(record.status or stop.status)
end
