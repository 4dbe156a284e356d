-- How much slower is a whole process under `dejavm run` than natively? docs/experiments.md has the method.
local experiment = require "dejavm.experiment"
local json = require "dkjson"

local lab = experiment.start(arg)
local scale, rounds = lab.quick and 100 or 1000, lab.quick and 2 or 5
local guest, input, timings = "build/experiments/cpu-speed/guest", "build/experiments/cpu-speed/input", os.tmpname()

-- Four letters at random give gzip long chains of matches to search.
local function write_input()
  local file <close> = assert(io.open(input, "wb"))
  local letters = {}
  for _ = 1, scale * 5 do
    for i = 1, 1024 do
      letters[i] = string.byte "a" + math.random(0, 3)
    end
    assert(file:write(string.char(table.unpack(letters))))
  end
end

---@param times integer
---@return string[]
local function checksum_command(times)
  local words = { "busybox", "sha256sum" }
  for i = 1, times do
    words[2 + i] = input
  end
  return words
end

local awk = ("BEGIN { for (i = 0; i < %d; i++) sum += i * i %% 7; print sum }"):format(scale * 2200)
local workloads = {
  { kind = "compute", name = "integer (Collatz)", command = { guest, "collatz", scale * 3 // 2 } },
  { kind = "compute", name = "floating point (Mandelbrot)", command = { guest, "mandelbrot", scale } },
  { kind = "compute", name = "memory stream (64 MiB)", command = { guest, "stream", scale } },
  { kind = "compute", name = "pointer chase (64 MiB)", command = { guest, "chase", scale } },
  { kind = "compute", name = "busybox awk", command = { "busybox", "awk", awk } },
  { kind = "compute", name = "busybox gzip -9", command = { "busybox", "gzip", "-9c", input } },
  { kind = "system", name = "busybox sha256sum (4 KiB reads)", command = checksum_command(40) },
  { kind = "system", name = "first touch of fresh memory", command = { guest, "touch", scale } },
  { kind = "system", name = "getppid in a loop", command = { guest, "calls", scale // 2 } },
  { kind = "system", name = "start and exit (busybox true)", command = { "busybox", "true" } },
}

---The two take turns, so that a drift in the host's speed falls on both.
---@param command (string|integer)[]
---@return table<string, any>
local function compare(command)
  local inside = { "build/dejavm", "run", "--engine", lab.engine, "--memory", "1G", "--with", input, "--" }
  table.move(command, 1, #command, #inside + 1, inside)
  assert(experiment.command(command) == experiment.command(inside), "the output differs from the native one")
  local samples = {}
  for i = 1, rounds do
    experiment.command {
      "hyperfine", "--shell=none", "--style=none", "--runs=1", "--export-json", timings,
      experiment.quote(command), experiment.quote(inside),
    }
    local file <close> = assert(io.open(timings))
    local native, ours = table.unpack(json.decode(file:read "a").results)
    samples[i] = { native_s = native.median, dejavm_s = ours.median, ratio = ours.median / native.median }
  end
  return experiment.summarise_each(samples)
end

write_input()
local rows = {}
for i, workload in ipairs(workloads) do
  local row = compare(workload.command)
  rows[i], row.number, row.workload, row.kind = row, i, workload.name, workload.kind
  experiment.target(("%s, %.3f s against %.3f s"):format(workload.name, row.dejavm_s.median, row.native_s.median),
    row.ratio.median, workload.kind == "compute" and not lab.quick and { at_most = 1.1 } or nil)
end
os.remove(timings)
lab:save("cpu-speed", rows, { "number", "workload", "kind", "rounds", "native_s", "dejavm_s", "ratio" })
lab:plot "cpu-speed"
