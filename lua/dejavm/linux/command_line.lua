-- The kernel's command line. Most of it saves instructions that would do nothing for a guest.

local options = {
  -- The console shows only trouble. A panic resets the machine at once, which ends the run.
  "console=ttyS0 earlycon=uart8250,io,0x3f8 8250.nr_uarts=1 quiet panic=-1 oops=panic reboot=acpi",
  -- The TSC's rate is known, and there is no other clock to measure it against.
  "tsc_early_khz=1000000 tsc=reliable no_timer_check",
  -- This CPU does not speculate, and its caches cannot be seen.
  "mitigations=off",
  -- Hardware that is not there.
  "pci=off swiotlb=noforce",
  -- Timers that would wake an idle guest.
  "nowatchdog",
  -- Memory that is written without need makes snapshots larger.
  "init_on_alloc=0 transparent_hugepage=madvise",
  "dhash_entries=65536 ihash_entries=32768 thash_entries=4096 uhash_entries=256",
  -- Self-tests and security modules.
  "cryptomgr.notests audit=0 lsm=capability",
}

return table.concat(options, " ")
