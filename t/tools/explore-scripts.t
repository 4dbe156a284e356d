# dejavm explore, on scripts that catch errors, allow no faults, or make a world.
use v5.36;
use lib 't/lib';
use DejaVM;
use Exploring;
use LinuxGuest;
use Recording;
use Test::More;

my $MACHINE = 'dejavm.machine { program = "busybox", args = { "sleep", "1000" } }';
my $WORLD = 'dejavm.world { nodes = { "a", "b" } }';

sub failures ($subject, $rest) {
    my $script = script("return { setup = function() return $subject end, $rest }");
    return explore(qw(--runs 2 --branches 0 --timeout 120), $script)->{report}{failures};
}

sub kinds ($subject, $test) {
    return [ map { $_->{kind} } @{ failures($subject, "limit = '2s', test = function(it) $test end") } ];
}

is_deeply kinds($MACHINE, 'pcall(it.run, it)'), ['hang'], 'pcall does not hide a hang';
is_deeply kinds($MACHINE, 'repeat until pcall(it.run, it)'), ['hang'], 'nor does trying again';
is_deeply kinds($MACHINE, 'coroutine.resume(coroutine.create(it.run), it)'), ['hang'], 'nor a coroutine';
is_deeply kinds($MACHINE, 'pcall(it.run, it, { time = "1s" })'), [], 'a test that ends in time has none';
is_deeply kinds($WORLD, 'pcall(it.nodes.a.run, it.nodes.a, "sleep 1d")'), ['hang'], 'a world hangs alike';

is_deeply failures($MACHINE, 'faults = { count = 0, kinds = { "kill" } }'), [], 'a count of 0 allows no fault';

my ($failure) = @{ failures($WORLD, 'test = function(world) world.nodes.b:run "true"; error "always" end') };
is_deeply [ map { $_->{name} } @{ tool('info', $failure->{recording})->{report}{nodes} } ], [qw(a b)],
    'the recording of a world names its nodes';

done_testing;
