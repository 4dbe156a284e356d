-- Runs QEMU for comparison, with the kernel that DejaVM uses and a shell on its serial line. Times are host time.
local dejavm = require "dejavm"
local experiment = require "dejavm.experiment"
local json = require "dkjson"
local kernel = require "dejavm.image.kernel"
local write_archive = require "experiments.qemu.archive"

local qemu = {}

local ICOUNT = "-icount shift=0,sleep=off -rtc base=2020-01-01,clock=vm -seed 1"
local KERNEL_OPTIONS = "quiet nokaslr mitigations=off console=ttyS0 panic=-1"
local LONGEST_SECONDS = 3600

---@class qemu.Peer
---@field boot_s number from the start of the process to the guest's shell
---@field directory string holds the initramfs, the disk and the pipes
---@field serial_in file*
---@field serial_out file*
---@field monitor_in file*
---@field monitor_out? file*
local Peer = {}
Peer.__index = Peer

---@return boolean
function qemu.is_installed()
  return os.execute "command -v qemu-system-x86_64 >/dev/null && command -v qemu-img >/dev/null" == true
end

---@param marker string
---@return string rest of the marker's line
function Peer:await(marker)
  local skipped = {}
  for line in self.serial_out:lines() do
    local rest = line:match("@" .. marker .. " ?([^\r]*)")
    if rest then
      return rest
    end
    skipped[#skipped + 1] = line
  end
  error(("QEMU ended before its guest said '%s':\n%s"):format(marker, table.concat(skipped, "\n")))
end

---@param script string one line for the guest's shell
---@return number seconds
---@return string digest the MD5 of its output
function Peer:run(script)
  assert(self.serial_in:write(script, "\n"):flush())
  self:await "begin"
  local began = dejavm.host_time()
  local status = self:await "end"
  local seconds = dejavm.host_time() - began
  assert(status == "0", ("`%s` failed in QEMU with status %s"):format(script, status))
  return seconds, self:await "digest":match "%x+"
end

---@param request table in QEMU's machine protocol
---@return any
function Peer:ask(request)
  assert(self.monitor_in:write(json.encode(request), "\n"):flush())
  while true do
    local reply = json.decode(self.monitor_out:read "l" or error "QEMU's monitor has closed")
    assert(not reply.error, reply.error and reply.error.desc)
    if reply["return"] then
      return reply["return"]
    end
  end
end

---@param line string a monitor command that prints nothing if it succeeds, such as savevm
---@return number seconds
function Peer:monitor(line)
  local began = dejavm.host_time()
  local complaint = self:ask { execute = "human-monitor-command", arguments = { ["command-line"] = line } }
  assert(complaint == "", complaint)
  return dejavm.host_time() - began
end

function Peer:__close()
  self.monitor_in:write('{"execute": "qmp_capabilities"}\n{"execute": "quit"}\n'):flush()
  for _, name in ipairs { "serial_out", "serial_in", "monitor_in", "monitor_out" } do
    if self[name] then
      self[name]:close()
    end
  end
  experiment.command { "rm", "-r", "--", self.directory }
end

---@param options { memory_mib: integer, icount?: boolean, scripts?: string[] } the guest gets what the scripts read
---@return qemu.Peer
function qemu.boot(options)
  local directory = experiment.command { "mktemp", "-d" }:match "[^\n]+"
  local function path(name) return directory .. "/" .. name end
  write_archive(path "initramfs", options.scripts or {})
  experiment.command { "mkfifo", path "serial", path "monitor.in", path "monitor.out" }
  experiment.command { "qemu-img", "create", "-f", "qcow2", path "snapshots", "1M" }
  local command = experiment.quote {
    "timeout", "--foreground", LONGEST_SECONDS, "qemu-system-x86_64", "-cpu", "qemu64", "-m", options.memory_mib,
    "-nic", "none", "-display", "none", "-no-reboot", "-serial", "stdio", "-qmp", "pipe:" .. path "monitor",
    "-drive", "if=none,format=qcow2,cache=unsafe,file=" .. path "snapshots",
    "-kernel", kernel.load().path, "-initrd", path "initramfs", "-append", KERNEL_OPTIONS,
  }
  -- Opening a named pipe for both directions does not wait for its other end.
  local peer = setmetatable({
    directory = directory,
    serial_in = assert(io.open(path "serial", "r+")), monitor_in = assert(io.open(path "monitor.in", "r+")),
  }, Peer)
  local began = dejavm.host_time()
  peer.serial_out = assert(io.popen(("exec %s %s <%s")
    :format(command, options.icount and ICOUNT or "", experiment.quote { path "serial" })))
  local booted, problem = pcall(function()
    peer:await "ready"
    peer.boot_s, peer.monitor_out = dejavm.host_time() - began, assert(io.open(path "monitor.out"))
    peer:ask { execute = "qmp_capabilities" }
  end)
  if not booted then
    peer:__close()
    error(problem, 0)
  end
  return peer
end

return qemu
