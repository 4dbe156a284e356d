# --freeze and --image: one file from which a run gets all that it took from the host.
use v5.36;
use lib 't/lib';
use DejaVM;
use JSON::PP;
use Project;
use Test::More;

my $folder = project('project', 'run.sh' => "#!/bin/sh\nsort data; read name && cat \$name || true\n", data => "b\na\n", late => "late\n",
    unread => "unread\n");
my ($empty, $image) = (project('empty'), scratch('run.image'));

# There is no kernel in this cache, no apt-get to fetch one, and nothing on PATH.
my %bare = (env => { DEJAVM_CACHE => project('cache'), PATH => '/nonexistent' });

my $frozen = report_in($folder, { stdin => "late\n" }, qw(record -o), scratch('run.rec'), '--trace', scratch('trace.json'), '--freeze', $image,
    qw(-- ./run.sh));
my $again = report_in($empty, { %bare, stdin => "late\n" }, qw(run --image), $image, qw(-- ./run.sh));
is $frozen->{out}, "a\nb\nlate\n", 'a run is frozen';
is_deeply $again, $frozen, 'and has the same output, hashes and inputs without the host';
is run_in($empty, { %bare, stdin => "data\n" }, qw(run --seed 5 --image), $image, qw(-- ./run.sh))->{out}, "a\nb\nb\na\n", 'or with other input';
fails_with run_in($folder, { stdin => "unread\n" }, qw(run --image), $image, qw(-- ./run.sh)), 125, qr{lacks /project/unread}, 'a path that it lacks';
fails_with run_in($folder, qw(run --image), $image, qw(-- ls)), 125, qr{lacks the command 'ls'}, 'a command that it lacks';
fails_with run_in($folder, qw(run --image), scratch('run.rec'), qw(-- ls)), 125, qr/not a frozen image/, 'a recording is no image';
fails_with run_in($folder, 'run', script('dejavm.load(arg[1])'), $image), 125, qr/is a frozen image/, 'and an image is no snapshot';
fails_with run_in($folder, qw(run --freeze data -- sort data)), 125, qr/cannot be both/, 'an image replaces no input';

subtest 'digest and audit' => sub {
    my @trace = ('--trace', scratch('trace.json'));
    my $digest = decode_json(slurp($trace[1]))->{runs}[0]{image} . "\n";
    is_deeply [@{ run_in(@$_, @trace, qw(-- ./run.sh)) }{qw(status out)}], [0, $digest], "digest @$_[1 .. $#$_]" =~ s/HASH\S+ |\/\S+//gr
        for [$folder, 'digest'], [$empty, \%bare, qw(digest --image), $image];
    is run_in($empty, \%bare, 'audit', scratch('run.rec'), @trace, '--image', $image)->{status}, 0, 'audit --image';
    like run_in($empty, 'audit', scratch('run.rec'), @trace)->{out}, qr/accepted.*digest --trace/s, 'without it, audit says what is unchecked';
    fill($folder, late => "LATE\n");
    fails_with run_in($folder, 'digest', @trace, qw(-- ./run.sh)), 1, qr{another /project/late}, 'a file that is read late';
    run_in($folder, { stdin => "late\n" }, qw(record -o), scratch('other.rec'), '--trace', scratch('other.json'), qw(-- ./run.sh));
    like run_in($empty, 'audit', scratch('other.rec'), '--trace', scratch('other.json'), '--image', $image)->{out},
        qr{rejected: .*/project/late is not that of the frozen image}, 'is not that of the image';
    like run_in($empty, 'audit', scratch('other.rec'), @trace)->{out}, qr/rejected: .*inputs.files/, 'nor that of the trace';
    fill($folder, data => "B\nA\n");
    isnt run_in($folder, qw(digest -- ./run.sh))->{out}, $digest, 'a file that is read early changes the digest';
};

subtest 'a script' => sub {
    my $script = script(<<~'LUA');
        local experiment = require "dejavm.experiment"
        local lab, rows = experiment.start(arg), {}
        for round = 1, 2 do
          os.execute(("[ -e data ] && echo %d > data"):format(round))
          for _, program in ipairs { "busybox", "env" } do
            local vm <close> = dejavm.machine { program = program, args = { "cat", "data" } }
            vm:run()
            rows[#rows + 1] = { output = tonumber(vm:output()), hash = vm:hash().state }
          end
        end
        local world = dejavm.world { nodes = { "a", "b" }, files = { ["/etc/word"] = "7" } }
        rows[#rows + 1] = { output = world.nodes.a:start "cat /etc/word":wait().stdout, hash = world:hash().state }
        lab:save("rows", rows, { "output", "hash" })
        LUA
    run_in($folder, qw(run --freeze), $image, $script, qw(--out out));
    my $result = run_in($empty, { env => { DEJAVM_CACHE => $bare{env}{DEJAVM_CACHE} } }, qw(run --image), $image, $script, qw(--out out));
    my $rows = slurp("$folder/out/rows.csv");
    like $rows, qr/^output,.*,guest_kernel,inputs\n(1,.*\n){2}(2,.*\n){2}7,.*,\d[^,]+,\w{32}\n$/, 'has results that carry their inputs';
    is slurp("$empty/out/rows.csv"), $rows, 'and the same from its image' or diag $result->{err};
};

done_testing;
