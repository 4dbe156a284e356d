# --export copies what the guest wrote, and writes nowhere else.
use v5.36;
use lib 't/lib';
use DejaVM;
use Project;
use Test::More;

sub tree ($folder) {
    return capture(qw(sh -c), 'cd "$0" && find . -mindepth 1 -printf "%P %y %m %l\n" | sort && find . -type f | sort | xargs cat', $folder)->{out};
}

sub export ($folder, $line, @paths) {
    return run_in($folder, 'run', map({ ('--export', $_) } @paths), qw(-- sh -c), $line);
}

umask 022;
my @files = ('out/old' => "old\n", 'out/kept' => "kept\n", 'from/moved' => "moved\n", file => "file\n");
my $line = 'echo new > out/old; mkdir -p out/a/b; seq 99999 > out/a/b/c; chmod 750 out/a/b/c; ln -s old out/link; mv from out/to; touch other';

subtest 'a folder' => sub {
    my ($folder, $native) = map { project($_, @files) } qw(folder native);
    my $inode = (stat "$folder/out/kept")[1];
    is_deeply export($folder, $line, 'out'), { status => 0, out => '', err => '' }, 'is exported in silence';
    within($native, qw(sh -c), $line);
    is tree("$folder/out"), tree("$native/out"), 'as the command would have left it';
    ok !-e "$folder/other" && -e "$folder/from/moved" && $inode == (stat "$folder/out/kept")[1], 'and nothing else is touched';
    is hash_in(project('with', @files), qw(--export out -- sh -c), $line), hash_in(project('without', @files), qw(-- sh -c), $line), 'the run is the same';
};

subtest 'paths' => sub {
    my ($folder, $outside) = (project('paths', @files), scratch('outside/deep/file'));
    export($folder, "mkdir -p a/b $outside; rmdir $outside; echo 1 > a/b/c; echo 2 > d; echo 3 > e; echo 4 > $outside", 'a/b/c', '/project/d', "$folder/e", $outside);
    is join('', map { slurp($_) } map({ "$folder/$_" } qw(a/b/c d e)), $outside), "1\n2\n3\n4\n", 'in each form';
    my $result = export($folder, 'echo x > file; kill -SEGV $$', 'file');
    is_deeply [$result->{status}, slurp("$folder/file")], [139, "x\n"], 'after a crash';
    run_in($folder, qw(run --export copy -- busybox cp file copy));
    is slurp("$folder/copy"), "x\n", 'from a static program';
    fails_with export($folder, 'true', 'none'), 125, qr/cannot export none: .*No such file/, 'a missing one';
    is export($folder, 'exit 3', 'none')->{status}, 3, "which leaves a failed command's status";
    fails_with run_in($folder, qw(run --export file), script('')), 125, qr/vm:get/, 'a script';
};

subtest 'links' => sub {
    my ($folder, $victim) = (project('links', @files), project('victim', file => "safe\n"));
    my $before = tree($victim);
    export($folder, "ln -s $victim made; ln -s $victim/file out/link; ln -s $victim out/folder", qw(made out));
    is readlink "$folder/made", $victim, 'a link is exported as a link';
    fails_with export($folder, 'rm made; mkdir made; echo bad > made/file', 'made/file'), 125, qr/behind a link/, 'a path through it';
    export($folder, 'rm made out/link out/folder; mkdir made out/folder; echo bad | tee made/file out/link out/folder/file', qw(made out));
    is join('', map { slurp("$folder/$_") } qw(made/file out/link out/folder/file)), "bad\n" x 3, 'links are replaced';
    export($folder, "mkdir -p $victim; echo bad > $victim/file; ln -s $victim new", qw(new new/file));
    export($folder, "mkdir -p $victim; echo bad > $victim/file; ln -s $victim newer", qw(newer/file));
    is tree($victim), $before, 'and never followed';
};

subtest 'a failure leaves the old files' => sub {
    my $folder = project('failure', @files, 'out/z/inner' => '');
    my $before = tree($folder);
    fails_with export($folder, 'echo new > out/old; rm -r out/z; touch out/z', 'out'), 125, qr{out/z is a directory on the host}, 'a conflict';
    run_in($folder, qw(run -- true)); # This caches the boot, which is too large to be written below.
    fails_with within($folder, qw(prlimit --fsize=100000), $Project::dejavm, qw(run --export out -- sh -c), $line), 125,
        qr/cannot export out: .*too large/, 'no room';
    is tree($folder), $before, 'all is as before';
};

subtest 'a recording' => sub {
    my ($folder, $empty) = (project('recorded', @files), project('empty'));
    my $result = run_in($folder, qw(record -o), scratch('run.rec'), qw(-- sh -c), 'ls -l out; echo new > out/new');
    like $result->{err}, qr{\Adejavm: the run wrote files in the project, such as out/new,.* --export .*\n\z}, 'one line says what is not kept';
    is run_in($empty, qw(replay --export out), scratch('run.rec'))->{status}, 0, 'a replay exports';
    is tree($empty), "out d 755 \nout/new f 644 \nnew\n", 'what the recording holds';
    is run_in($folder, qw(run -- sh -c), 'touch /tmp/x out/brief; rm out/brief')->{err}, '', 'other writes get no line';
};

done_testing;
