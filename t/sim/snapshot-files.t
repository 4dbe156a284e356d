# snapshot:save and dejavm.load.
use v5.36;
use lib 't/lib';
use DejaVM;
use File::Copy 'cp';
use LinuxGuest;
use Test::More;

my $FINISH = 'print(vm:run().status, vm:hash().state, #vm:journal(), vm:output())';

sub lua ($body) {
    my $result = dejavm('run', script($body));
    return $result->{out} . $result->{err};
}

my $path = scratch('a snapshot');
for my $kind (['a program', '', 'exits = 12'], ['a counted program', 'clock = "instructions"', 'instructions = 50001'],
    ['Linux', 'linux = true', 'output = "line 1\n"'])
{
    my ($name, $options, $condition) = @$kind;
    cp(on_path('busybox'), my $program = scratch('busybox')) or die $!;
    my $file = scratch('data', join '', map { "line $_\n" } 1 .. 30000);
    my $saved = lua(<<~"LUA");
        local vm = dejavm.machine{ program = "$program", args = { "awk", "NR % 5000 == 1", "$file", "-" },
          with = { "$file" }, stdin = ("input\\n"):rep(6000), $options }
        vm:reseed(5)
        assert(not vm:run{ $condition }.status)
        vm:snapshot():save("$path")
        $FINISH
        LUA
    like $saved, qr/^0\t[0-9a-f]{32}\t.*line 25001\ninput\n/s, "$name runs on after a save";
    unlink $program, $file;
    is lua(qq{local vm = dejavm.load("$path"):branch()\n$FINISH}), $saved, 'and ends alike in a process without its files';
    lua(qq{dejavm.load("$path"):save("$path.again")});
    ok slurp($path) eq slurp("$path.again"), 'saving what was loaded gives the same bytes';
}

# The pages are further apart than zstd looks back.
srand 1;
my $noise = scratch('noise', pack 'L*', map { rand 2**32 } 1 .. 1 << 20);
is lua(<<~"LUA"), "0\n", 'loading twice adds no page to the store';
    local puppet = dofile "t/lib/puppet.lua"
    local vm = puppet.start{ with = { "$noise" } }
    for copies = 1, 4 do
      local buffer = puppet.map(vm, 1024)
      vm:write(buffer, "$noise\\0")
      assert(puppet.call(vm, "read", puppet.call(vm, "open", buffer, 0), buffer, 4 << 20) == 4 << 20)
      vm:snapshot():save("$path." .. copies)
    end
    local first, before = dejavm.load("$path.4"), dejavm.store_stats().pages
    local second = dejavm.load("$path.4")
    print(dejavm.store_stats().pages - before + #first:diff(second).pages)
    LUA
cmp_ok -s "$path.1", '>', 4 << 20, 'noise takes its room';
cmp_ok -s "$path.4", '<', (-s "$path.1") + (64 << 10), 'and its copies take none';

subtest 'damage' => sub {
    lua(qq{dejavm.machine{ program = "build/guest/bank" }:snapshot():save("$path")});
    my $whole = slurp($path);
    my $flipped = sub ($at) { $whole ^. "\0" x $at . chr(1 << rand 8) };
    my @cases = (
        ['', 'is not a DejaVM snapshot'], ["text\n" x 100, 'is not a DejaVM snapshot'],
        [$flipped->(0), 'is not a DejaVM snapshot'], [$flipped->(8), 'format version'],
        [$flipped->(12), 'machine version'], ["$whole\0", 'is damaged'], [$whole x 2, 'is damaged'],
        map({ [substr($whole, 0, $_), 'is damaged'] } 8, 16, 31, 32, length($whole) / 2, -16, -1),
        map({ [$flipped->($_), 'is damaged'] } 16, length($whole) - 1, map { 16 + int rand length($whole) - 16 } 1 .. 20),
    );
    for my $i (keys @cases) {
        my $file = scratch('damaged', $cases[$i][0]);
        fails_with dejavm('run', script(qq{dejavm.load "$file"})), 125, qr/\Q$file\E .*$cases[$i][1]/, "case $i";
    }
    like lua(qq{dejavm.load "$path.none"}), qr/\Q$path.none\E.*No such file/, 'no file';
    like lua('dejavm.load "t"'), qr/directory|regular file/, 'a directory';
};

subtest 'a write that fails' => sub {
    my ($before, $save) = (slurp($path), script(qq{dejavm.load("$path.4"):save(arg[1])}));
    local $SIG{XFSZ} = 'IGNORE';
    fails_with capture(qw(prlimit --fsize=100000), command('run', $save, $path)), 125,
        qr/cannot write \Q$path\E: File too large/, 'no room';
    ok slurp($path) eq $before, 'leaves the old file';
    is_deeply [glob qq{"$path*.part"}], [], 'and no new one';
    fails_with dejavm('run', $save, scratch('none/file')), 125, qr/cannot write .*No such file/, 'no directory';
    fails_with dejavm('run', $save, scratch('')), 125, qr/not a regular file/, 'a directory';
};

done_testing;
