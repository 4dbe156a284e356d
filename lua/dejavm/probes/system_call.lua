-- One system call in the list that vm:trace gives. It prints much as a line of strace does.
local core = require "dejavm.core"
local names = require "dejavm.util.names"

-- How many arguments the commoner calls take, where that is not three. It is only for showing them.
local ARGUMENT_COUNTS = {}
for count, list in pairs {
  [0] = "getpid getppid gettid getuid geteuid getgid getegid getpgrp setsid fork vfork pause sched_yield sync "
    .. "rt_sigreturn",
  "brk close dup pipe exit exit_group chdir fchdir unlink rmdir fsync fdatasync umask uname time times sysinfo alarm "
    .. "set_tid_address epoll_create1",
  "access stat lstat fstat statfs fstatfs munmap dup2 pipe2 kill tkill mkdir rename link symlink chmod fchmod getcwd "
    .. "truncate ftruncate flock listen shutdown nanosleep clock_gettime clock_getres gettimeofday getrusage getrlimit "
    .. "arch_prctl set_robust_list sigaltstack clone3 eventfd2",
  [4] = "pread64 pwrite64 newfstatat rt_sigaction rt_sigprocmask prlimit64 wait4 rseq clock_nanosleep epoll_ctl "
    .. "epoll_wait accept4 renameat readlinkat utimensat fadvise64 sendfile socketpair faccessat2",
  [5] = "statx clone select ppoll prctl mremap setsockopt getsockopt renameat2 linkat",
  [6] = "mmap futex sendto recvfrom pselect6 epoll_pwait copy_file_range",
} do
  for name in list:gmatch "%S+" do
    ARGUMENT_COUNTS[name] = count
  end
end

---@class dejavm.SystemCall
---@field time_ns integer
---@field instructions integer
---@field pid integer
---@field thread integer
---@field process string
---@field syscall string
---@field arguments integer[]
---@field path? string
---@field result? integer
---@field errno? string
local SystemCall = { __name = "dejavm.syscall" }

---@return string
function SystemCall:__tostring()
  local shown, path_at = {}, core.path_argument(names.syscall.number[self.syscall])
  for i = 1, ARGUMENT_COUNTS[self.syscall] or 3 do
    local value = self.arguments[i]
    shown[i] = i == path_at and self.path and ("%q"):format(self.path)
      or (value & 0xffffffff == 0xffffff9c and "AT_FDCWD" or math.abs(value) < 1 << 20 and "%d" or "0x%x"):format(value)
  end
  local id = self.thread == self.pid and self.pid or ("%d/%d"):format(self.pid, self.thread)
  return ("%s[%s] %s(%s) = %s"):format(self.process, id, self.syscall, table.concat(shown, ", "),
    self.errno or self.result and (self.result < 1 << 32 and "%d" or "0x%x"):format(self.result) or "?")
end

return SystemCall
