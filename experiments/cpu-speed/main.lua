-- How fast does each engine run, against native code and against QEMU? docs/experiments.md has the method.
local core = require "dejavm.core"
local experiment = require "dejavm.experiment"
local programs = require "programs"
local qemu = require "experiments.qemu"

local lab = experiment.start(arg)
if not qemu.is_installed() then
  print "skipped QEMU: `./run.sh cpu-speed` installs it"
end
require "linux" (lab)
require "boot" (lab)
require "checker" (lab)
programs.on_soft(lab)

local has_kvm, problem = core.kvm_tracking()
if has_kvm then
  programs.on_kvm(lab)
else
  print("skipped the kvm engine: " .. problem)
end
