# Files that the release stored open in today's build. t/on-demand/release.t has the slow ones: Linux and worlds.
use v5.36;
use lib 't/lib';
use DejaVM;
use Recording;
use Release;
use Test::More;

need_release();
my ($bank, $bugs, $sources, $threads, $endings) =
    map { released_file("build/$_") } qw(guest/bank guest/bugs guest/sources t/threads t/endings);

for my $clock (qw(exits instructions)) {
    my @on = ('--clock', $clock);
    recording_opens("the bank on clock $clock", 0, @on, '--', $bank);
    recording_opens("threads that $_ on clock $clock", 0, @on, qw(--seed 5 --keyframes 30011 --), $threads, $_)
        for qw(interleave timeouts);
    recording_opens("every source of chance on clock $clock", 0, @on, qw(--seed 3 --), $sources);
    snapshot_opens("threads on clock $clock", qq{program = "$threads", args = { "interleave" }, clock = "$clock"}, 'exits = 30');
}
SKIP: {
    skip kvm_problem(), 1 if kvm_problem();
    recording_opens('threads on kvm', 0, qw(--engine kvm --seed 5 --), $threads, 'interleave');
}
recording_opens('calls that got ENOSYS', 0, qw(-- build/t/gaps calls));
recording_opens('signals', 138, qw(-- build/t/gaps signals));
recording_opens('a fault that has a handler', 139, qw(-- build/t/gaps fault));
recording_opens('a crash', 139, '--', $endings, 'wild_write');
recording_opens('a deadlock', 137, '--', $threads, 'deadlock');
recording_opens('a time-out', 124, qw(--timeout 0.3 --), $endings, 'endless_calls');
snapshot_opens("a program before its $_", qq{program = "build/t/gaps", args = { "$_" }}, 'exits = 3') for qw(calls signals);

subtest 'recordings with input' => sub {
    my @runs = map { recording_opens('a filter', 0, { stdin => $_ }, qw(-- busybox sort)) } "b\na\n", "b\nc\n";
    is diff(@runs)->{kind}, 'input', 'diff finds where two differ';
    my @again = ('replay', $runs[0]{path}, '--input', scratch('input', "z\ny\n"));
    my ($now, $then) = (tool(@again), released { tool(@again) });
    is_deeply [ $now->{out}, $now->{report}{hash} ], [ "y\nz\n", $then->{report}{hash} ], 'one replays on new input';
};

subtest 'recordings with leaks' => sub {
    my @runs = map { recording_opens('a leak', 0, qw(--leak tsc --), $sources) } 1, 2;
    like diff(@runs)->{text}, qr/^rdtsc/, 'diff runs both, and names the instruction';
    recording_opens('a leaking scheduler', 0, qw(--leak preempt --), $threads, 'interleave');
};

my $script = script(<<~"LUA");
    local vm = dejavm.machine { program = "$bank", faults = { { at = "1us", kind = "clock_jump", by = "1h" } } }
    vm:run { exits = 20 }
    local base = vm:snapshot()
    for seed = 1, 3 do
      local child = base:branch { seed = seed, echo = true }
      child:run { exits = 5 }
      child:set_register("r11", seed)
      print(child:run().reason, child:hash().state)
    end
    LUA
recording_opens('a script', 0, $script);

trace_is_accepted('a filter', { stdin => "b\na\n" }, qw(--keyframes 20000 -- busybox sort));
trace_is_accepted('calls that got ENOSYS', qw(-- build/t/gaps calls));
trace_is_accepted('a script', $script);
campaign_opens('a program', qw(--runs 200 --branches 0 --), $bugs, 'torn_pair');

done_testing;
