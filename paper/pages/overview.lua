-- The README's figures, and those that describe the measurements as a whole: the host, running times and variation.
local format = require "paper.format"

---@type paper.Format
local function minutes(seconds)
  return ("%d min"):format(math.ceil(seconds / 60))
end

---@type paper.Topic
return function(results, figures)
  local processor, cores, kvm = figures:fill "{host}":match "^(.*); (.*); (.*)$"
  figures.blocks.processor = ("These figures were measured on a host with %s (%s)."):format(cores, processor)
  figures.blocks.host = ("The figures on this page were measured on a host with %s (%s; %s).")
    :format(cores, processor, kvm)

  local variation = 1
  for _, row in ipairs(results:rows "reproduction") do
    figures:put("takes-" .. row.experiment, row.seconds, row.seconds < 100 and format.seconds or minutes)
    if row.published > 0 and row.repeated > 0 then
      variation = math.max(variation, row.published / row.repeated, row.repeated / row.published)
    end
  end
  figures:put("variation", variation, format.ratio)

  local native = results:last("bug-finding", { bug = "aba", guest = "native" })
  local explorer = results:last("bug-finding", { bug = "aba", guest = "program", strategy = "mixed" })
  figures:table("headlines", { "measurement", "DejaVM", "compared with" }, {
    { "programs that compute inside Linux, exact to the instruction", "{soft} their native time",
      "QEMU with icount takes {icount-to-soft} as long as DejaVM" },
    { "booting Linux, with nothing cached", "{boot-cold}", "{boot-icount} in QEMU with icount" },
    { "changing {cycle-pages} pages of a {guest-large} guest, taking a snapshot and restoring", "{cycle}",
      "{cycle-fork} with `fork()`" },
    { "restoring a booted Linux", "{restore}", "{loadvm} with QEMU's `loadvm`" },
    { "replays that diverge, across guests, engines and host load", "{soak-divergent} of {soak-replays}", "" },
    { "finding an ABA bug in a lock-free stack",
      (explorer.cut_off and "over " or "") .. format.count(explorer.runs) .. " runs",
      ("%d failures in %s native runs"):format(native.found, format.count(native.rounds)) },
  })
end
