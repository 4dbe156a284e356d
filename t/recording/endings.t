# A run that is ended at an awkward moment is still saved, and no command loses a file to a slip.
use v5.36;
use lib 't/lib';
use DejaVM;
use JSON::PP;
use POSIX 'mkfifo';
use Recording;
use Test::More;
use Time::HiRes 'sleep';

# Starts `record`, and gives its process, its standard output and its recording once it has printed.
sub start_recording (@arguments) {
    state $count = 0;
    my $path = scratch('started' . ++$count . '.rec');
    my $child = open(my $output, '-|') // die "cannot fork: $!";
    if (!$child) {
        open STDERR, '>', "$path.err" and exec $DejaVM::executable, 'record', '-o', $path, '--report', "$path.json", @arguments;
        POSIX::_exit(127);
    }
    sysread $output, my $byte, 1;
    return ($child, $output, $path);
}

sub status_of ($child) {
    local $SIG{ALRM} = sub { kill 'KILL', $child };
    alarm 60;
    waitpid $child, 0;
    alarm 0;
    return exit_status();
}

sub replays_with_output ($path, $status, $message) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my $replayed = tool('replay', $path);
    fails_with($replayed, $status, $message, 'its replay');
    like $replayed->{out}, qr/\Ay\ny\n/, 'has the output';
}

subtest 'the reader of the output goes away' => sub {
    my ($child, $output, $path) = start_recording(qw(-- busybox yes));
    close $output;
    is $? >> 8, 141, 'the status is that of SIGPIPE';
    replays_with_output($path, 141, 'was interrupted');
};

subtest 'the guest is in a long REP' => sub {
    my $endings = 'build/t/endings';
    for my $options (qw(--clock=exits --clock=instructions --engine=interp --linux)) {
        my ($child, $output, $path) = start_recording($options, '--', $endings, 'endless_fills');
        sleep 0.3;
        kill 'TERM', $child;
        is status_of($child), 143, "a loop of them, with $options";
        replays_with_output($path, 143, 'was interrupted');
    }
    my ($child, $output, $path) = start_recording(qw(--timeout 1s --memory 100G --), $endings, 'endless_scan');
    is status_of($child), 124, 'a single one';
    replays_with_output($path, 124, 'timed out');
};

subtest 'the reader of the output stalls' => sub {
    my ($child, $output, $path) = start_recording(qw(--timeout 1s -- busybox yes));
    is status_of($child), 124, 'a time-out';
    replays_with_output($path, 124, 'timed out');
};

subtest 'one request to end arrives as many signals' => sub {
    my ($child, $output, $path) = start_recording(qw(-- busybox yes));
    for (1 .. 3) {
        kill 'TERM', $child;
        sleep 0.001;
    }
    is status_of($child), 143, 'the status';
    is decode_json(slurp("$path.json"))->{reason}, 'interrupt', 'the report';
    replays_with_output($path, 143, 'was interrupted');
};

subtest 'a script that cannot be interrupted' => sub {
    my $stuck = script('print "x"; coroutine.wrap(function() while true do end end)()');
    my ($child, $output, $path) = start_recording($stuck);
    sleep 0.3;
    kill 'TERM', $child;
    sleep 1;
    kill 'TERM', $child;
    is status_of($child), -15, 'ends at a second signal';
    fails_with(record('--timeout', '0.3s', $stuck), 124, 'nothing is saved', 'or by force, and says so');
};

subtest 'a time-out among many checkpoints' => sub {
    my $stepper = script(<<'END');
local vm = dejavm.machine { program = "busybox", args = { "sh", "-c", "while :; do echo $((i += 1)); done" }, echo = true }
while true do vm:run { exits = 1 } end
END
    for my $attempt (1 .. 4) {
        my $recorded = record('--timeout', '0.2s', $stepper);
        my $replayed = tool('replay', $recorded->{path});
        ok $replayed->{status} == 124 && $replayed->{out} eq $recorded->{out}, "attempt $attempt replays as it ran";
    }
};

subtest 'the report is of the machine that came last, even if it stood still' => sub {
    my $prelude = 'local a, b = dejavm.machine { program = "build/guest/bank" }, '
        . 'dejavm.machine { program = "build/guest/bank", seed = 2 }; ';
    replays_as(record(script($prelude . 'local early = a:snapshot(); a:run(); early:branch()')), 'a branch');
    replays_as(record(script($prelude . 'a:run(); b:run(); a:run()')), 'one that had ended');
};

subtest 'no file is lost' => sub {
    my $path = record(qw(-- busybox echo ran))->{path};
    my $content = slurp($path);
    for my $command (['info', $path], ['replay', $path], ['diff', $path, $path]) {
        my $result = capture($DejaVM::executable, @$command, '--report', $path);
        fails_with($result, $command->[0] eq 'diff' ? 2 : 125, 'cannot be both', "$command->[0] with it as the report");
    }
    ok slurp($path) eq $content, 'the recording is as it was';
    my $new = scratch('new.rec');
    fails_with(tool('record', '-o', $new, '--trace', $new =~ s{/new}{/./new}r, qw(-- busybox true)),
        125, 'cannot be both', 'two names of a file that is not there yet');

    mkfifo(scratch('pipe'), 0600) or die $!;
    my $result = tool('record', '-o', scratch('pipe'), qw(-- busybox echo ran));
    fails_with($result, 125, 'not a regular file', 'what cannot hold a recording');
    is $result->{out}, '', 'is refused before the run';

    symlink scratch('target'), scratch('link') or die $!;
    capture($DejaVM::executable, 'info', $path, '--report', scratch('link'));
    ok -l scratch('link') && -s scratch('target'), 'a report goes through a link to a new file';

    fails_with(capture('sh', '-c', '"$0" replay "$1" --input /dev/null >/dev/full', $DejaVM::executable, $path),
        125, 'No space left', 'new input with a full disk');
};

done_testing;
