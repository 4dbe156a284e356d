-- What does it cost to take files from the host on demand? docs/experiments.md has the method.
local experiment = require "dejavm.experiment"
local files = require "dejavm.util.files"
local host = require "dejavm.util.host"
local timer = require "experiments.timer"

local RELEASE = "111a537"
local RELEASE_TREE = "build/release/" .. RELEASE
local TODAY, RELEASED = host.absolute "build/dejavm", host.absolute(RELEASE_TREE .. "/build/dejavm")

local lab, rows = experiment.start(arg), {}
local scratch <close> = files.temporary_directory "for projects"
local ROUNDS, UNREAD_FILES = lab.quick and 2 or 15, lab.quick and 2000 or 100000

---The release copies a guessed set of files into an image before its guest starts.
local function build_release()
  if not host.kind(RELEASE_TREE) then
    experiment.command { "sh", "-ec", 'mkdir -p "$1.part"; git archive "$0" | tar -xC "$1.part"; mv "$1.part" "$1"',
      RELEASE, RELEASE_TREE }
  end
  experiment.command { "make", "-s", "-j2", "-C", RELEASE_TREE }
end

---@param name string
---@param count integer of files that no command reads, a hundred to a folder
---@return string path
local function make_project(name, count)
  local path = ("%s/%s"):format(scratch.path, name)
  host.make_parents(path .. "/data/")
  for i = 0, count - 1 do
    local file_path = ("%s/data/%d/%d.txt"):format(path, i // 100, i)
    host.make_parents(file_path)
    assert(assert(io.open(file_path, "w")):write(i, "\n")):close()
  end
  return path
end

---@param measure string
---@param unit "s"|"bytes"
---@param values { ours: number, other: number }
---@param most number the target for their ratio
local function add_row(measure, unit, values, most)
  rows[#rows + 1] = {
    measure = measure, unit = unit, ours = values.ours, other = values.other, ratio = values.ours / values.other,
    target = most,
  }
  experiment.target(measure, rows[#rows].ratio, { at_most = most })
end

---Times two commands by turns, so that a change in the host's speed affects both alike.
---@param ours string[] a directory, and a command to run there
---@param other string[]
---@return { ours: number, other: number } seconds
local function time_both(ours, other)
  local function time(words) return timer.run { "env", "-C", table.unpack(words) }.seconds end
  local row = experiment.sample(function() return { ours = time(ours), other = time(other) } end, { rounds = ROUNDS })
  return { ours = row.ours.median, other = row.other.median }
end

---@param directory string
---@param executable string
---@return integer bytes
local function recording_size(directory, executable)
  local path = scratch.path .. "/true.rec"
  timer.run { "env", "-C", directory, executable, "record", "-o", path, "--", "sh", "-c", "true" }
  return #files.read(path, "the recording")
end

build_release()
local empty, large = make_project("empty", 0), make_project("large", UNREAD_FILES)
local function python(directory, executable)
  return { directory, executable, "run", "--", "/usr/bin/python3", "-c", "pass" }
end

add_row("starting Python, against the release", "s", time_both(python(empty, TODAY), python(empty, RELEASED)), 1)
add_row(("starting Python among %d unread files, against none"):format(UNREAD_FILES), "s",
  time_both(python(large, TODAY), python(empty, TODAY)), 1.1)
add_row("a recording of an empty shell command, against the release", "bytes",
  { ours = recording_size(empty, TODAY), other = recording_size(empty, RELEASED) }, 0.5)
lab:save("host-files", rows, { "measure", "unit", "ours", "other", "ratio", "target" })
