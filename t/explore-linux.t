# dejavm explore, inside Linux and on a world.
use v5.36;
use lib 't/lib';
use DejaVM;
use LinuxGuest;
use Recording;
use Test::More;

sub explore (@arguments) {
    return tool('explore', '--out', scratch('campaign'), @arguments)->{report}{failures};
}

my $program = scratch('bugs');
system(qw(cc -O2 -g -pthread guest/bugs.c -o), $program) == 0 or die 'cannot build the bugs';
for my $bug (qw(lost_update between_processes)) {
    my ($failure) = @{ explore(qw(--runs 1000 --first), '--', $program, $bug) };
    is_deeply [ map { $_->{line} } @{ $failure->{preemptions} } ], [ line_of('guest/bugs.c', "window: $bug") ],
        "$bug: one hold, at its line";
    like tool('replay', $failure->{recording})->{err}, qr/^an update was/, 'and it replays';
}
is_deeply explore('--runs', 40, '--', $program, 'lost_update', 'fixed'), [], 'a fixed twin is clean';

is explore(qw(--runs 1 --linux -- sh -c), 'dejavm always "it holds" false')->[0]{kind}, 'assertion', 'an assertion';

my ($failure, @others) = @{ explore(qw(--runs 20 examples/unsynced.lua)) };
is_deeply [ $failure->{kind}, (map { $_->{kind} } @{ $failure->{faults} }), @others ], [qw(test power_cut)],
    'a world: one power cut is enough';
fails_with(tool('replay', $failure->{recording}), 1, 'a saved file is gone', 'its replay');
is_deeply explore(qw(--runs 20 examples/unsynced.lua fixed)), [], 'and mended, it is clean';

is explore('--runs', 1, script(<<'END'))->[0]{kind}, 'hang', 'a test that hangs';
return {
  setup = function() return dejavm.world { nodes = { "a" } } end, limit = "1m",
  test = function(world) world.nodes.a:run "sleep 1d" end,
}
END

done_testing;
