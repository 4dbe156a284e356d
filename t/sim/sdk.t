# Properties and events of program guests, on each engine, and what the command line says of them.
use v5.36;
use lib 't/lib';
use DejaVM;
use JSON::PP;
use Test::More;

my $GUEST = 'build/t/properties';
my $LINE = line_of('t/guests/properties.c', '"small"');
my $FAILURE = qr/^dejavm: at \S+ ?\w+, always 'small' failed \(t\/guests\/properties.c:$LINE\): i is 700, evaluation 2\n\z/;

for my $engine (qw(kvm soft interp)) {
    local $DejaVM::engine = $engine;
SKIP: {
        skip engine_problem(), 1 if engine_problem();
        lua_passes('t/sdk/program.lua', "from Lua, on $engine");
    }
}

$DejaVM::engine = 'soft';
is_deeply capture($_), { status => 3, out => "2 evaluations\n", err => '' }, "$_ runs natively" for $GUEST, "$GUEST.cxx";

my $run = reported('run', '--', $GUEST);
is $run->{status}, 3, "the status is the guest's";
like $run->{err}, $FAILURE, 'the failure is told, once';
my %reported = map { $_->{name} => $_ } @{ $run->{report}{properties} };
is_deeply [sort grep { $reported{$_}{failed} } keys %reported], ['small'], 'the report has the failure';
is $reported{small}{details}, 'i is 700, evaluation 2', 'with its details';
is dejavm('run', script(qq{local vm = dejavm.machine{ program = "$GUEST" } vm:run() print(vm:properties().small.time_ns)}))
    ->{out}, "$reported{small}{time_ns}\n", 'and the time that a script gets';
is_deeply [@{ $reported{'in a function that is not called'} }{qw(holds reached time_ns)}],
    [JSON::PP::false, JSON::PP::false, undef], 'and a site that was not reached';

my $recording = scratch('recording');
like dejavm('record', '-o', $recording, '--', $GUEST)->{err}, $FAILURE, 'record tells of it';
my $replay = reported('replay', $recording);
like $replay->{err}, $FAILURE, 'and so does replay';
is_deeply $replay->{report}, $run->{report}, 'with the same report';
is dejavm('check', '--', $GUEST)->{status}, 0, 'the run is deterministic';

like dejavm('run', script(qq{for seed = 1, 3 do dejavm.machine{ program = "$GUEST", seed = seed }:run() end}))->{err},
    $FAILURE, "a script's machines tell of a property once between them";

done_testing;
