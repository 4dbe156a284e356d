# No command destroys what the user has, or claims success when its output is lost.
use v5.36;
use lib 't/lib';
use DejaVM;
use Exploring;
use Recording;
use Test::More;

my $BANK = 'build/guest/bank';

sub plain (@arguments) {
    return capture($DejaVM::executable, @arguments);
}

# Runs DejaVM from a line of the shell, in which "$@" stands for it.
sub in_shell ($line, @arguments) {
    return capture('sh', '-c', $line, 'sh', $DejaVM::executable, @arguments);
}

sub contents ($directory) {
    return { map { (s{.*/}{}r => slurp($_)) } grep { -f } glob "$directory/*" };
}

subtest 'an earlier campaign' => sub {
    my ($out, @search) = (scratch('campaign'), qw(--runs 300 --branches 0), bug('torn_pair'));
    my $first = tool('explore', '--out', $out, @search);
    my $before = contents($out);
    is $first->{status}, 1, 'has found a failure';
    my $second = tool('explore', '--out', $out, qw(--runs 3 --), $BANK);
    is $second->{report}{runs}, 3, 'a second search starts afresh';
    like $second->{err}, qr{kept in \Q$out\E/earlier-1$}m, 'and says where the first is';
    is_deeply contents("$out/earlier-1"), $before, 'which is whole';
    is tool('replay', $first->{report}{failures}[0]{recording})->{status}, 1, 'its printed command still works';
    is_deeply findings(tool('explore', '--out', "$out/earlier-1", '--resume', @search)), findings($first), 'it resumes';
    ok !-e "$out/earlier-1/earlier-1", 'which makes no copy';

    $before = contents("$out/earlier-1");
    is tool('merge', "$out/earlier-1", '--out', scratch('merged'))->{status}, 1, 'a merge';
    my $merged = contents(scratch('merged'));
    tool('merge', $out, '--out', scratch('merged'));
    is_deeply contents(scratch('merged/earlier-1')), $merged, 'is kept by the next';

    $before = contents("$out/earlier-1");
    fails_with(in_shell('ulimit -f 1; "$@"', 'explore', '--out', "$out/earlier-1", @search), 2,
        'cannot keep the earlier campaign', 'with no room for the copy');
    is_deeply contents("$out/earlier-1"), $before, 'nothing changes';
};

subtest 'an input is not an output' => sub {
    mkdir scratch('data') or die $!;
    my $input = scratch('data/in.txt', 'precious');
    link $input, scratch('hard') and symlink $input, scratch('soft') or die $!;
    my $machine = qq{dejavm.machine { program = "$BANK" }:run(); };
    my %readers = (
        'an argument' => [ qw(-- cat), $input ],
        'a line for the shell' => [ qw(-- sh -c), "dd if=$input" ],
        'a hard link' => [ qw(-- cat), scratch('hard') ],
        'a symbolic link' => [ qw(-- cat), scratch('soft') ],
        '--with a file' => [ '--with', $input, '--', $BANK ],
        '--with its directory' => [ '--with', scratch('data'), '--', $BANK ],
        '--root' => [ '--root', scratch('data'), qw(-- true) ],
        '--kernel' => [ '--kernel', $input, qw(-- true) ],
        'a script that reads it' => [ script($machine . qq{pcall(io.lines, "$input")}) ],
        "a script's machine" => [ script($machine . qq{pcall(dejavm.machine, { program = "$BANK", with = { "$input" } })}) ],
    );
    for my $name (sort keys %readers) {
        fails_with(plain('record', '-o', $input, @{ $readers{$name} }), 125, 'cannot be both', $name);
    }
    fails_with(in_shell(qq{"\$@" <"$input"}, 'record', '-o', $input, '--', $BANK), 125, 'cannot be both', 'standard input');
    fails_with(plain('record', '-o', scratch('fine.rec'), '--trace', $input, qw(-- cat), $input), 125, 'cannot be both', 'a trace');
    is plain('check', '--report', $input, @{ $readers{'a script that reads it'} })->{status}, 2, "a report of check";
    ok slurp($input) eq 'precious', 'the file is as it was';

    my $snapshot = scratch('state.snap');
    plain('run', script(qq{dejavm.machine { program = "$BANK" }:snapshot():save "$snapshot"}));
    fails_with(plain('record', '-o', $snapshot, script(qq{dejavm.load "$snapshot":branch():run()})), 125, 'cannot be both',
        'a snapshot that a script loads');

    my @again = ('record', '-o', scratch('data/run.rec'), '--report', scratch('data/run.json'), '--trace',
        scratch('data/run.trace'), '--with', scratch('data'), '--', $BANK);
    is plain(@again)->{status}, 0, "outputs in a directory of the guest, time $_" for 1, 2;
};

subtest 'a full disk leaves the old file' => sub {
    my $old = scratch('old', 'precious');
    for my $method (qw(save_timeline save_pcap save_log)) {
        my $script = script(<<"END");
local world <close> = dejavm.world { nodes = { "a", "b" } }
world.nodes.a:run "ping -c 1 -s 3000 b; seq 200"
os.execute "prlimit --pid \$PPID --fsize=1000"
world:$method "$old"
END
        fails_with(plain('run', $script), 125, 'cannot write the .*File too large', $method);
        ok slurp($old) eq 'precious', 'which keeps it';
    }
    like in_shell('(ulimit -f 0; "$@" 2>&1) | cat', 'run', '--report', $old, '--', $BANK)->{out}, qr/cannot write the report/,
        'a report';
    ok slurp($old) eq 'precious', 'which keeps it';
    like plain('run', '--report', '/dev/stdout', script('print "first"'))->{out}, qr/\Afirst\n\{/,
        'a report on standard output follows what is there';
};

subtest 'standard output is full' => sub {
    my $recording = record(script('print "hello"; dejavm.machine { program = "build/guest/bank" }'))->{path};
    my @commands = (
        [ 125, '--version' ], [ 125, '--help' ], [ 2, 'leaks' ], [ 125, 'info', $recording ], [ 125, 'replay', $recording ],
        [ 2, 'diff', $recording, $recording ], [ 2, 'digest', '--', $BANK ], [ 2, 'check', '--', $BANK ],
        [ 2, qw(explore --runs 1 --out), scratch('full'), '--', $BANK ],
        [ 125, 'run', script('print "hello"') ], [ 125, 'run', script('io.write "hello"; os.exit(0)') ],
    );
    for my $command (@commands) {
        my ($status, @words) = @$command;
        fails_with(in_shell('"$@" >/dev/full', @words), $status, 'No space left', $words[0]);
    }
    is in_shell('"$@" >/dev/full', 'run', script(''))->{status}, 0, 'a script that prints nothing has lost nothing';
};

done_testing;
