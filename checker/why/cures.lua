-- The usual cure for each source. The first row is taken whose pattern matches the process's name, the command's,
-- the file that was read, or a symbol in the backtrace.

local TEMPORARY = { "^mk[sd]?temp", "Keep the temporary name out of the result, or use a fixed name." }
local BASH = { "^bash$", "If this is $RANDOM, seed it by assigning a number to RANDOM. Otherwise keep the value out." }

---@type table<string, { [1]: string, [2]: string }[]>
local CURES = {
  random = {
    { "HashRandomization", "Set PYTHONHASHSEED=0, or sort a set before printing it." },
    { "^python", "If this is the order of a set, set PYTHONHASHSEED=0 or sort it. Otherwise call random.seed(N)." },
    { "^perl", "Sort the keys of a hash, or set PERL_HASH_SEED=0. For rand, call srand(N)." },
    { "^runtime%.", "Go orders its maps at random on purpose. Collect the keys and sort them." },
    { "^cc1", "Give gcc -frandom-seed=NAME." },
    TEMPORARY,
    { "^ssh%-keygen", "A key must be random. Make it once, and keep it as an input." },
    { "", "Seed the generator from an argument or a constant, or keep the value out of the result." },
  },
  aslr = {
    TEMPORARY, BASH,
    { "^python", "Do not print or sort by id(), or by the default hash or repr of an object." },
    { "", "Do not print addresses, or order or hash by them. `setarch -R` turns the randomisation off." },
  },
  clock = {
    TEMPORARY, { "^seedrand$", BASH[2] },
    { "^runtime%.", "Go also orders its maps by the time-stamp counter. Collect the keys and sort them." },
    { "^gzip", "Give gzip -n." },
    { "^tar$", "Give tar --mtime=@$SOURCE_DATE_EPOCH." },
    { "^zip$", "Give the files a fixed time with touch -d @$SOURCE_DATE_EPOCH, and zip -X." },
    { "^ar$", "Give ar the modifier D." },
    { "^jar$", "Give jar --date." },
    { "^java$", "Take the date from an argument. Java also seeds Random, Set.of and Map.of from the clock." },
    { "", "Set SOURCE_DATE_EPOCH if the tool honours it. Otherwise pass the date in, and keep durations out." },
  },
  pid = {
    { "^seedrand$", BASH[2] },
    { "", "Keep process ids out of the result, and do not use one as a seed." },
  },
  schedule = {
    { "^make$", "Add the missing dependency, or run make with -j1. If only the log varies, sort it." },
    { "", "Guard shared data with a lock, or collect the results and print them in a fixed order." },
  },
  dirorder = {
    { "^/usr/lib/python", "Python lists this to import modules, which moves its objects in memory. Cure aslr first." },
    { "^tar$", "Give tar --sort=name." },
    { "^find$", "Pipe the listing through LC_ALL=C sort." },
    { "^zip$", "Give zip a sorted list of files: find . | LC_ALL=C sort | zip -@ ARCHIVE." },
    { "^python", "Sort the listing, as in sorted(os.listdir(path))." },
    { "", "Sort the listing before using it." },
  },
  mtime = {
    { "^cc1", "Do not use __TIMESTAMP__, or give the file a fixed time with touch -d." },
    { "^tar$", "Give tar --mtime=@$SOURCE_DATE_EPOCH." },
    { "^gzip", "Give gzip -n." },
    { "^zip$", "Give the files a fixed time with touch -d @$SOURCE_DATE_EPOCH, and zip -X." },
    { "^ar$", "Give ar the modifier D." },
    { "^jar$", "Give jar --date." },
    { "^python", "If this is a .pyc file, set SOURCE_DATE_EPOCH, or PYTHONDONTWRITEBYTECODE=1." },
    { "", "Set SOURCE_DATE_EPOCH if the tool honours it, or give the files a fixed time with touch -d." },
  },
}

---@param source string
---@param place dejavm.why.Place
---@param program string that the command names
---@return string
return function(source, place, program)
  local clues = { place.process or "", program:match "[^/]*$", place.path }
  for _, frame in ipairs(place.backtrace) do
    clues[#clues + 1] = frame.symbol
  end
  for _, row in ipairs(CURES[source]) do
    for _, clue in ipairs(clues) do
      if clue:find(row[1]) then
        return row[2]
      end
    end
  end
  error "the last pattern matches everything"
end
