# A run depends only on what its guest read, and a recording holds only that.
use v5.36;
use lib 't/lib';
use DejaVM;
use Digest::SHA 'sha256_hex';
use JSON::PP;
use LinuxGuest;
use Project;
use Test::More;

my @files = (Makefile => "all: out\nout: in\n\tsort in > out\n\tcat out\n", out => "stale\n", in => "b\na\n", 'sub/secret' => "the-unread-secret\n");
my ($folder, @make) = (project('first', @files), qw(-- make -s));
my $hash = hash_in($folder, @make);

subtest 'elsewhere' => sub {
    my $moved = project('some/other/place', @files, 'sub/unread' => 'new');
    is hash_in($moved, @make), $hash, 'another folder, other times, and more files that are not read';
    my $tools = project('tools/bin', unrelated => "#!/bin/sh\n");
    is hash_in($moved, { env => { PATH => "$tools:/usr/bin:/bin", HOME => project('other-home') } }, @make), $hash, 'another PATH and home';
    fill($moved, out => "stale\n");
    isnt hash_in($moved, @make), $hash, 'but not another order of times';
    run_in($folder, qw(record -o earlier.rec --report earlier.json), @make);
    is hash_in($folder, @make), $hash, "DejaVM's own outputs do not change the next run";
    unlink "$folder/earlier.rec", "$folder/earlier.json";
    return if $> != 0;
    my $cache = fresh_cache('nobody');
    capture(qw(sh -c), 'cp "$0" "$1" && cp -a "$2" "$1/copy" && chown -R 65534:65534 "$1"', $Project::dejavm, $cache, $folder);
    chmod 0711, scratch('');
    within("$cache/copy", { env => { DEJAVM_CACHE => $cache } }, qw(setpriv --reuid=65534 --regid=65534 --clear-groups),
        "$cache/dejavm", qw(run --report), "$cache/report.json", @make);
    is decode_json(slurp("$cache/report.json"))->{hash}{state}, $hash, 'another user';
};

my $recording = scratch('make.rec');
subtest 'a recording' => sub {
    my $inputs = report_in($folder, qw(record -o), $recording, qw(-- sh -c), 'ls -lR > /dev/null; make -s')->{report}{inputs};
    my %hashes = map { $_->{path} => $_->{hash} } @{ $inputs->{files} };
    is $hashes{'/project/in'}, sha256_hex("b\na\n"), 'the report has the hash of each file';
    like "@$inputs{qw(dejavm kernel init)}", qr/^[\d.]+ \d\S+ \w{32} \w{32}$/, 'and the other inputs';
    my $info = report_in($folder, 'info', $recording);
    my %bytes = map { $_->{path} => $_->{bytes} } @{ $info->{report}{files} };
    is_deeply [[sort keys %bytes], $bytes{'/project/in'}], [[sort keys %hashes], 4], 'info lists the same files';
    like $info->{out}, qr{/project/Makefile}, 'also for people';
    my $content = capture(qw(sh -c), 'tail -c +17 "$0" | head -c -16 | zstd -d', $recording)->{out};
    is_deeply [map { index($content, $_) >= 0 } 'sort in > out', 'the-unread-secret'], [1, ''], 'it lacks a file that was never opened';
    my $shell = run_in($folder, 'shell', $recording, qw(-- sh -c), 'tac in; cat sub/secret');
    is $shell->{out}, "a\nb\n", "a shell has the host's software, and not its project";
    like $shell->{err}, qr{does not hold /project/sub/secret.*--with}, 'and says so';
    is run_in($folder, 'shell', $recording, qw(--with . -- cat sub/secret))->{out}, "the-unread-secret\n", 'unless it is given';
    is run_in(project('empty'), 'replay', $recording)->{out}, "a\nb\n", 'it replays without the project';
};

subtest 'new input that leads to other files' => sub {
    run_in($folder, { stdin => 'in' }, qw(record -o), scratch('cat.rec'), qw(-- xargs cat));
    my @replay = ({ stdin => 'out' }, 'replay', scratch('cat.rec'), qw(--input -));
    fails_with run_in($folder, @replay), 125, qr{does not hold /project/out}, 'by default';
    is run_in($folder, @replay, qw(--with .))->{out}, "stale\n", 'with --with';
};

subtest 'diff names the file' => sub {
    my %changes = (
        'the content of /project/in' => [in => "c\na\n"], 'the file /project/in: a file of 4 bytes .* 2 bytes' => [in => "c\n"],
        'the listing of the directory /project: only .* has more' => [more => ''], 'the modification time of /project/' => [out => "stale\n"],
    );
    for my $expected (sort keys %changes) {
        run_in(project("changed $expected" =~ tr/a-z//cdr, @files, @{ $changes{$expected} }), qw(record -o), scratch('changed.rec'),
            qw(-- sh -c), 'ls -lR > /dev/null; make -s');
        like run_in($folder, 'diff', $recording, scratch('changed.rec'))->{out}, qr/first input that differs is $expected/, $expected;
    }
};

subtest 'the host changes meanwhile' => sub {
    my $changing = project('changing', data => "first\n", map({ $_ => '' } qw(a b c)));
    is run_in($changing, 'run', script(<<~'LUA'))->{out}, "first\nfirst\ntrue\nchanged\n", 'branches agree, and a new machine sees the change';
        local options = { program = "sh", args = { "-c", "sleep 1; cat data; cat new || ls > /dev/null" } }
        local base = dejavm.machine(options)
        base:run { time = "900ms" }
        local one, two = base:snapshot():branch(), base:snapshot():branch()
        one:run()
        os.execute "echo changed > data; echo new > new"
        two:run()
        io.write(one:output(), two:output(), tostring(one:hash().state == two:hash().state), "\n")
        local later = dejavm.machine { program = "sh", args = { "-c", "cat data" } }
        later:run()
        io.write(later:output())
        LUA
    is run_in($changing, 'run', script(<<~'LUA'))->{out}, "true\n", 'what another branch has looked at makes no difference';
        local function finish(vm) return vm:start "ls -l b c":wait().stdout .. vm:hash().state end
        local function start() local vm = dejavm.machine { program = "sleep", args = { "9" } } vm:run { time = "1s" } return vm end
        local vm = start()
        vm:snapshot():branch():start "ls -l c a b":wait()
        print(finish(vm) == finish(start()))
        LUA
    is run_in($changing, 'run', script(<<~'LUA'))->{out}, "changed\nchanged\n", 'workers agree';
        local base = dejavm.machine { program = "busybox", args = { "sh", "-c", "read x < data; echo $x" } }:snapshot()
        for _ = 1, 2 do
          local pool <close> = require("dejavm.util.workers").pool(1, function()
            local vm = base:branch()
            return vm:run() and vm:output()
          end)
          pool:submit(true)
          io.write((select(2, pool:wait())))
          os.execute "echo once more > data"
        end
        LUA
    fails_with run_in($changing, 'run', script(<<~'LUA')), 125, qr/data has changed on the host/, 'between a look and a read';
        local vm = dejavm.machine { program = "sh", args = { "-c", "ls -l data; cat data" } }
        vm:run { output = "data" }
        os.execute "echo much longer than before > data"
        vm:run()
        LUA
};

subtest 'a snapshot file' => sub {
    my ($outside, $path) = (project('outside', 'deep/file' => "outside\n"), scratch('early.snap'));
    run_in($folder, 'run', script(<<~'LUA'), $path, $outside);
        local vm = dejavm.machine { program = "sh", args = { "-c", "cat $0/deep/file in", arg[2] }, with = { arg[2] } }
        vm:snapshot():save(arg[1])
        LUA
    capture(qw(rm -r), $outside);
    my $go_on = script('local vm = dejavm.load(arg[1]):branch() vm:run() io.write(vm:output())');
    is run_in($folder, 'run', $go_on, $path)->{out}, "outside\nb\na\n", 'holds what was named, and finds the project where it was';
    fails_with run_in(project('empty'), 'run', $go_on, $path), 125, qr{does not hold /project}, 'but takes no other for it';
};

done_testing;
