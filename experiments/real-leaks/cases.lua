-- The commands that `why` is asked about. Each runs in a copy of project/. The sources that are expected follow from
-- the program's documentation, its design or a native trial, as `reason` says.

---@class real_leaks.Case
---@field name string
---@field command string[]
---@field expected string the sources, in alphabetical order
---@field otherwise? string the sources for other versions of the program
---@field reason string
---@field cured? string[] the command after the usual cure, whose result must not vary
---@field is_slow? boolean it is left out by --quick

local PYTHON = "/usr/bin/python3"
local SET, HASH = 'print({"apple", "pear", "plum", "quince"})', '%h = map { $_ => 1 } "a" .. "h"; print keys %h'
local COMPILE = { PYTHON, "-m", "py_compile", "module.py" }
local FIXED_DATE = "SOURCE_DATE_EPOCH=1000000000"

---@param line string
---@return string[]
local function shell(line)
  return { "sh", "-c", line }
end

---@param variable string
---@param command string[]
---@return string[]
local function with(variable, command)
  return { "env", variable, table.unpack(command) }
end

---@param line string
---@return string[]
local function words(line)
  local list = {}
  for word in line:gmatch "%S+" do
    list[#list + 1] = word
  end
  return list
end

---@type real_leaks.Case[]
return {
  { name = "Python: a set", command = { PYTHON, "-c", SET }, expected = "random",
    reason = "the hashes of strings are salted", cured = with("PYTHONHASHSEED=0", { PYTHON, "-c", SET }) },
  { name = "Python: listdir", command = { PYTHON, "-c", 'import os; print(os.listdir("folder"))' },
    expected = "dirorder", reason = "it does not sort",
    cured = { PYTHON, "-c", 'import os; print(sorted(os.listdir("folder")))' } },
  { name = "Python: an object", command = { PYTHON, "-c", "print(object())" }, expected = "aslr",
    reason = "it prints an address", cured = { "setarch", "-R", PYTHON, "-c", "print(object())" } },
  { name = "Python: a .pyc", command = COMPILE, expected = "mtime", reason = "the header holds the source's time",
    cured = with(FIXED_DATE, COMPILE) },
  { name = "Perl: a hash", command = { "perl", "-e", HASH }, expected = "random", reason = "hashes are salted",
    cured = with("PERL_HASH_SEED=0", { "perl", "-e", HASH }) },
  { name = "Perl: rand", command = { "perl", "-e", "print rand" }, expected = "random",
    reason = "it is seeded from /dev/urandom", cured = { "perl", "-e", "srand 1; print rand" } },
  { name = "Go: a map", command = { "./map" }, expected = "clock random",
    reason = "the runtime seeds its generator from AT_RANDOM and from clocks", cured = { "./map", "sorted" } },
  { name = "Java: Set.of", command = words "java -XX:-UsePerfData Names", expected = "clock", is_slow = true,
    reason = "the salt comes from System.nanoTime", cured = words "java -XX:-UsePerfData Names sorted" },
  { name = "jar", command = words "jar cf out.jar folder", expected = "clock mtime", is_slow = true,
    reason = "the manifest gets the present time, and the files their own",
    cured = words "jar --create --date=2001-01-01T00:00:00Z --file out.jar folder" },
  { name = "Node: Math.random", command = { "/usr/bin/node", "-p", "Math.random()" }, expected = "aslr random",
    reason = "V8 is seeded by OpenSSL; natively, with getrandom fixed, it varies unless run under setarch -R",
    is_slow = true,
    cured = { "/usr/bin/node", "--random-seed=1", "-p", "Math.random()" } },
  { name = "tar", command = words "tar cf out.tar folder", expected = "dirorder mtime",
    reason = "it stores files as they are listed, with their times",
    cured = words "tar --sort=name --mtime=@1000000000 -cf out.tar folder" },
  { name = "zip", command = words "zip -qr out.zip folder", expected = "dirorder mtime", reason = "as tar",
    cured = shell "touch -d @1000000000 folder/*; find folder -type f | sort | zip -qX -@ out.zip" },
  { name = "ar", command = words "ar rcU out.a folder/apple.txt", expected = "mtime",
    reason = "U asks for the real times", cured = words "ar rcD out.a folder/apple.txt" },
  { name = "gzip", command = words "gzip -k hello.c", expected = "mtime", reason = "the header holds the file's time",
    cured = words "gzip -kn hello.c" },
  { name = "gcc: __TIME__", command = words "gcc -DSTAMP -c hello.c", expected = "clock",
    reason = "the macro is the present time", cured = with(FIXED_DATE, words "gcc -DSTAMP -c hello.c") },
  { name = "gcc: -flto", command = words "gcc -flto -c hello.c", expected = "random",
    reason = "the names of sections get a random suffix", cured = words "gcc -flto -frandom-seed=hello -c hello.c" },
  { name = "make -j2", command = words "make -j2", expected = "schedule", reason = "two jobs print at once",
    cured = words "make -j1" },
  { name = "xargs -P2", command = shell "ls folder/* | xargs -P2 -n1 cat", expected = "schedule",
    reason = "two jobs print at once", cured = shell "ls folder/* | xargs -n1 cat" },
  { name = "find", command = words "find folder", expected = "dirorder", reason = "it does not sort",
    cured = shell "find folder | sort" },
  { name = "shuf", command = words "shuf -i 1-9", expected = "random", reason = "shuffling is its purpose",
    cured = words "shuf --random-source=hello.c -i 1-9" },
  { name = "awk: srand", command = { "mawk", "BEGIN { srand(); print rand() }" }, expected = "clock",
    reason = "POSIX makes the time of day the seed", cured = { "mawk", "BEGIN { srand(1); print rand() }" } },
  { name = "mktemp", command = { "mktemp" }, expected = "aslr clock", otherwise = "random",
    reason = "natively, strace shows no getrandom for the name in coreutils 9.1, which mixes an address and the time" },
  { name = "ssh-keygen", command = { "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key" },
    expected = "random", reason = "a key must be hard to guess" },
  { name = "date", command = { "date" }, expected = "clock", reason = "it prints the clock",
    cured = words "date -d @1000000000" },
  { name = "sh: $$", command = shell "echo $$", expected = "pid", reason = "it is the shell's id" },

  { name = "true", command = { "/bin/true" }, expected = "", reason = "it prints nothing" },
  { name = "ls", command = words "ls folder", expected = "", reason = "it sorts" },
  { name = "sort", command = words "sort -r hello.c", expected = "", reason = "it is a function of its input" },
  { name = "xz", command = words "xz -k hello.c", expected = "", reason = "the format has no field for a time" },
  { name = "gcc", command = words "gcc -O2 -o hello hello.c", expected = "",
    reason = "its temporary names do not reach the executable" },
  { name = "javac", command = words "javac -J-XX:-UsePerfData -d out Names.java", expected = "", is_slow = true,
    reason = "a class file has no field for a time" },
  { name = "SQLite", command = { "sqlite3", "out.db", "create table t(a); insert into t values (1), (2)" },
    expected = "", reason = "only its journal is salted, and that is deleted" },
  { name = "Python: a dict", command = { PYTHON, "-c", 'print({"apple": 1, "pear": 2, "plum": 3})' }, expected = "",
    reason = "a dict keeps the order of insertion" },
}
