# record, replay and info, for program guests and scripts.
use v5.36;
use lib 't/lib';
use DejaVM;
use File::Copy 'cp';
use Forge;
use Recording;
use Test::More;

my @RACY = qw(--clock instructions -- build/t/races racy);

subtest 'a recording holds all that its run needs' => sub {
    my ($program, $data) = (scratch('busybox'), scratch('data é.txt', "from a file\n"));
    cp(on_path('busybox'), $program) or die $!;
    my @command = ('--seed', 5, '--with', $data, '--', $program, 'cat', $data, '-');
    my $plain = tool({ stdin => "piped\n" }, 'run', @command);
    my $recorded = record({ stdin => "piped\n" }, @command);
    is $recorded->{out}, "from a file\npiped\n", 'the output';
    is_deeply $recorded->{report}{hash}, $plain->{report}{hash}, 'recording does not change the run';
    unlink $program, $data;
    replays_as($recorded, 'it replays with the files gone');
    replays_as($recorded, 'and on the interpreter', qw(--engine interp));
    my $info = tool('info', $recorded->{path});
    is_deeply [ @{ $info->{report} }{qw(guest seed status input_bytes journal_bytes keyframes state)} ],
        [ 'program', 5, 0, 6, 0, 1, $plain->{report}{hash}{state} ], 'info reports it';
    like $info->{out}, qr/^command +\Q$program\E cat/m, 'and prints the command';
};

subtest 'every ending is replayed' => sub {
    my %endings = (1 => [qw(busybox false)], 139 => [qw(build/t/endings wild_write)], 137 => [qw(build/t/threads deadlock)]);
    for my $status (sort keys %endings) {
        my $recorded = record('--', @{ $endings{$status} });
        is $recorded->{status}, $status, "status $status";
        replays_as($recorded, 'with its message');
    }
};

subtest 'opened leaks replay exactly' => sub {
    my @leaks = map { ('--leak', $_) } qw(tsc rdrand cpuid clock getrandom);
    my @runs = map { record(@leaks, '--', 'build/guest/sources') } 1, 2;
    isnt $runs[0]{out}, $runs[1]{out}, 'two recordings differ';
    replays_as($_, 'each replays') for @runs;
    replays_as(record(qw(--leak tsc --leak preempt), @RACY), 'so does the host\'s preemption') for 1 .. 3;
    replays_as(record(qw(--leak preempt -- build/guest/bank)), 'also on clock exits');
};

subtest 'engines' => sub {
    plan skip_all => kvm_problem() if kvm_problem();
    my @command = qw(--leak clock --leak tsc -- build/guest/sources);
    replays_as(record(qw(--engine kvm), @command), 'from kvm to soft');
    replays_as(record(qw(--clock exits), @command), 'from soft to kvm', qw(--engine kvm));
    my $leaky = record(qw(--engine kvm -- build/guest/jit));
    fails_with(tool('replay', $leaky->{path}), 125, qr/does not match .*kvm engine can show/, 'a leak that kvm let through')
        if host_has('rdrand');
};

subtest 'only what is not deterministic is logged' => sub {
    my ($short, $long) = map { record('--', qw(busybox awk), "BEGIN { for (i = 0; i < $_; i++) s += i }") } 1e4, 1e6;
    is tool('info', $long->{path})->{report}{journal_bytes}, 0, 'a computation has no journal';
    cmp_ok abs((-s $long->{path}) - -s $short->{path}), '<', 1000, 'and its file hardly grows';
    my $framed = record(qw(--keyframes 1e5), @RACY);
    is tool('info', $framed->{path})->{report}{keyframes}, int($framed->{report}{instructions} / 1e5), '--keyframes';
    replays_as($framed, 'which are checked too');
};

subtest 'a script' => sub {
    my $script = script(<<'END');
local vm = dejavm.machine { program = "build/guest/bank", echo = true, leaks = { "preempt" } }
vm:run { output = "ready\n" }
local base = vm:snapshot()
for round = 1, 4 do
  local child <close> = base:branch { seed = os.time() + round, faults = dejavm.random_faults { seed = round } }
  child:run { instructions = 1000 * round }
  child:write("balance", string.pack("<i8", round))
  child:set_register("r11", round)
  print(round, child:run().reason, child:hash().state)
end
vm:restore(base)
vm:run { time = "1ms" }
io.write(1.5, " ", dejavm.machine { program = "busybox", args = { "rev" }, stdin = "abc\n" }:run().status, "\n")
vm:run()
io.stdout:write "done\n"
os.exit(3)
END
    my $recorded = record($script);
    unlink $script;
    is $recorded->{status}, 3, 'has its status';
    like $recorded->{out}, qr/^4\t.*^1\.5 0$(?:.*)^done$/ms, 'and its output';
    replays_as($recorded, 'and replays without the script');
    is_deeply [ @{ tool('info', $recorded->{path})->{report}{entries} }{qw(seed write register)} ], [ 4, 4, 4 ], 'its actions';

    my $failed = record(script('dejavm.machine { program = "build/guest/bank" }:run() print "so far" error "oops"'));
    my $replayed = tool('replay', $failed->{path});
    fails_with($replayed, 125, qr/ended with an error: .*oops/, 'one that fails is kept');
    is $replayed->{out}, "so far\n", 'with its output';
    is tool('replay', record(script('print "no machine"'))->{path})->{out}, "no machine\n", 'one without machines';
};

subtest 'a run that is cut short is kept' => sub {
    my $timed = record(qw(--timeout 2s -- busybox awk), 'BEGIN { print "begun"; fflush(); for (;;); }');
    is $timed->{status}, 124, 'a time-out';
    my $replayed = tool('replay', $timed->{path});
    fails_with($replayed, 124, 'where its run timed out', 'its replay');
    is $replayed->{out}, "begun\n", 'has the output';

    my ($path, $out) = (scratch('interrupted.rec'), scratch('interrupted.out', ''));
    my $child = open my $input, '|-', "exec build/dejavm record -o $path -- busybox cat >$out 2>/dev/null" or die $!;
    syswrite $input, 'x' x 200_000;
    wait_until 'output', sub { -s $out };
    kill 'TERM', $child;
    waitpid $child, 0;
    is $? >> 8, 143, 'a signal during a wait for input';
    $replayed = tool('replay', $path);
    fails_with($replayed, 143, 'was interrupted', 'its replay');
    ok $replayed->{out} eq slurp($out), 'has the output';
};

subtest 'replay stops at the first mismatch' => sub {
    my $recorded = record(qw(--keyframes 1e5 --leak preempt), @RACY);
    my %changes = (
        'state is not the recorded one' => 'intervals[3].hash = intervals[2].hash',
        'does not end as recorded' => 'rec.status = 1',
    );
    $changes{'does not fit'} = <<'END';
local index = 2
while intervals[index].entries == "" do index = index + 1 end -- nothing is preempted during the C library's start-up
intervals[index].entries = intervals[index].entries:sub(1, 8) .. "\255" .. intervals[index].entries:sub(10)
END
    $changes{'keyframe is not the state'} = <<'END';
local handle = intervals[2].state:branch {}
handle:run { instruction_limit = intervals[2].instructions + 1 }
intervals[2].state = handle:snapshot()
END
    fails_with(tool('replay', rewritten($recorded->{path}, $changes{$_})), 125, qr/does not match .*$_/, $_) for sort keys %changes;
};

subtest 'the journal repeats a leak for a script too' => sub {
    my $result = tool('run', script(<<'END'));
local recipe = { program = "build/guest/sources", leaks = { "tsc", "getrandom" }, engine = "soft" }
local first = dejavm.machine(recipe)
first:run { output = "tsc" }
first:reseed(3)
first:run()
recipe.journal = first:journal()
local second = dejavm.machine(recipe)
second:run()
print(first:hash().state == second:hash().state)
END
    is $result->{out}, "true\n", 'the same hash';
};

subtest 'mistakes' => sub {
    my $kept = scratch('kept.rec', 'precious');
    fails_with(tool(qw(record -- busybox true)), 125, 'needs -o FILE', 'no file');
    fails_with(tool(qw(record -o /nonexistent/a.rec -- busybox echo ran)), 125, 'cannot write the recording', 'no folder');
    fails_with(tool('record', '-o', $kept, '--', 'no-such-program'), 125, 'not found', 'no program');
    fails_with(tool('record', '-o', $kept, $kept), 125, 'cannot be both', 'the script as the output');
    is slurp($kept), 'precious', 'none of which touches the earlier file';
    fails_with(tool('replay', $kept), 125, 'is not a DejaVM', 'another kind of file');
    fails_with(tool('replay', scratch('absent')), 125, 'absent', 'no such file');
    fails_with(tool('replay'), 125, 'takes one recording', 'no recording');
    fails_with(tool('replay', $kept, '--seed', 1), 125, '--seed is an option of', 'an option of another command');
    tool('run', script('dejavm.machine { program = "build/guest/bank" }:snapshot():save(arg[1])'), $kept);
    fails_with(tool('replay', $kept), 125, 'is a snapshot, not a recording', 'a snapshot');
};

done_testing;
