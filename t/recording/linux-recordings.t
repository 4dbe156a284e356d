# Recordings of Linux guests.
use v5.36;
use lib 't/lib';
use DejaVM;
use File::Copy 'copy';
use LinuxGuest;
use Recording;
use Test::More;

subtest 'a process in Linux' => sub {
    my $program = scratch('sort');
    copy('/usr/bin/sort', $program) and chmod 0755, $program or die $!;
    my ($first, $second) = map { record({ stdin => $_ }, '--', $program) } "b\na\n", "b\nc\n";
    my $fresh = tool({ stdin => "z\ny\nx\n" }, 'run', '--', $program);
    is_deeply record({ stdin => "z\ny\nx\n" }, '--cold', '--', $program)->{report}, $fresh->{report}, 'is recorded as it runs';
    unlink $program;
    is $first->{out}, "a\nb\n", 'the output';
    replays_as($first, 'replays with the program gone and no cache');
    ok !-e scratch('no cache'), 'and makes none';
    like tool('diff', $first->{path}, $second->{path})->{out}, qr/standard input.* after 2 bytes/, 'diff finds the input';
    my $replayed = tool('replay', $first->{path}, '--input', scratch('input', "z\ny\nx\n"));
    is_deeply [ $replayed->{out}, $replayed->{report}{hash} ], [ "x\ny\nz\n", $fresh->{report}{hash} ], 'on new input';
    cmp_ok $replayed->{report}{start}{instruction}, '>', 0.99 * $fresh->{report}{instructions}, 'which skips the boot';
};

subtest 'with leaks' => sub {
    my $racy = 'for i in 1 2 3; do (for j in 1 2 3 4 5; do echo $i; done) & done; wait; cat /proc/uptime';
    my @runs = map { record(qw(--leak tsc --leak preempt -- sh -c), $racy) } 1, 2;
    replays_as($runs[0], 'replays exactly');
    my $found = tool({ env => { DEJAVM_CACHE => scratch('no cache') } }, 'diff', map { $_->{path} } @runs)->{report}{divergence};
    is_deeply [ @$found{qw(text object)} ], [qw(rdtsc kernel)], 'diff names the first RDTSC';
    like $found->{symbol}, qr/calibrate/, 'by the symbols of the recorded kernel';
};

subtest 'a script' => sub {
    replays_as(record(script(<<'END')), 'that branches a Linux guest');
local vm = dejavm.machine { program = "sh", args = { "-c", "echo up; sleep 5; date; head -c 8 /dev/urandom | od" } }
vm:run { output = "up" }
local base = vm:snapshot()
for seed = 1, 3 do
  local child = base:branch { seed = seed, echo = true }
  child:run { time = "1s" }
  child:inject { kind = "clock_jump", by = seed .. "h" }
  child:run()
end
END
};

done_testing;
