# The seeded scheduler, and waiting in virtual time.
use v5.36;
use lib 't/lib';
use DejaVM;
use List::Util 'uniq';
use Test::More;

need_engine();

for my $program (qw(build/t/threads build/t/threads.musl)) {
    my $run = sub ($mode, @options) { dejavm('run', @options, '--', $program, $mode) };
    my $outputs = sub ($mode) { [map { $run->($mode, '--seed', $_)->{out} } 1 .. 6] };
    subtest $program => sub {
        my $orders = $outputs->('interleave');
        is scalar(uniq @$orders), 6, 'the output varies with the seed';
        is_deeply $outputs->('interleave'), $orders, 'and never within one';
        is_deeply [uniq map { join '', sort split // } @$orders], ['a' x 8 . 'b' x 8 . 'c' x 8], 'all threads finish';
        is_deeply [uniq @{ $outputs->('condition') }], ["total 210\n"], 'a condition variable loses nothing';
        is $run->('timeouts')->{out}, "condition 1 at 3600\nsemaphore 1 at 3660\n", 'futex waits time out';
        is $run->('sleepers')->{out}, "c 100\nb 200\na 300\n", 'sleepers wake in order';
        is $run->('detached')->{out}, "total 1100\n", 'ended threads make room';
        is_deeply $run->('main_leaves'), { status => 0, out => "c 100\n", err => '' }, 'main may leave first';
        fails_with $run->('deadlock'), 137, qr/deadlock: .*thread 4 waits on the futex at \S+ \(lock/, 'a deadlock';
    };
}

my $spin = dejavm(qw(run --clock exits --timeout 1500ms -- build/t/threads spin));
fails_with $spin, 124, qr/warning: thread \d (spins|may be spinning) at .*spin_or_release.*sched_yield/, 'a spin';

my $statuses = dejavm('run', script(<<~'LUA'))->{out};
    for seed = 1, 100 do
      local vm <close> = dejavm.machine{ program = "build/guest/philosophers", seed = seed }
      print(vm:run().reason)
    end
    LUA
is_deeply [sort { $a cmp $b } uniq split ' ', $statuses], [qw(deadlock exit)], 'some seeds deadlock the philosophers';

done_testing;
