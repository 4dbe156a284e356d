# A guest sees the input that it polls for, and DejaVM does not wait for input in silence.
use v5.36;
use lib 't/lib';
use DejaVM;
use LinuxGuest;
use POSIX ();
use Test::More;

my @POLLS = qw(poll busy select epoll count);
my @POLLING = qw(--linux -- build/t/polling);

# As `capture`. The input is a pipe that holds $text and stays open until standard error matches $awaited,
# if that is given, or else until the command has ended. What is left in it is `unread`.
sub on_open_pipe ($text, $awaited, @command) {
    pipe my $reader, my $writer or die $!;
    syswrite $writer, $text;
    my ($out, $err) = (scratch('open.out', ''), scratch('open.err', ''));
    my $child = fork // die $!;
    if (!$child) {
        alarm $DejaVM::patience_seconds;
        open STDIN, '<&', $reader and open STDOUT, '>', $out and open STDERR, '>', $err and exec @command;
        POSIX::_exit(127);
    }
    if ($awaited) {
        wait_until('the notice', sub { slurp($err) =~ $awaited });
        close $writer;
    }
    waitpid $child, 0;
    my $status = exit_status();
    close $writer;
    return { status => $status, out => slurp($out), err => slurp($err), unread => join '', readline $reader };
}

is dejavm({ stdin => "hi\n" }, 'run', @POLLING, $_)->{out}, "3\n", "$_ sees the input at the first try"
    for @POLLS, qw(fcntl ioctl);
is dejavm({ stdin => 'x' x 200000 }, 'run', @POLLING, $_, 'duplicate')->{out}, "200000\n",
    "$_ sees every block, on another descriptor" for @POLLS;

my $polls_others = join '; ', map { "build/t/polling $_ own" } @POLLS, qw(fcntl ioctl);
my $untouched = on_open_pipe("kept\n", undef,
    command(qw(run --timeout 100 --with build/t/polling -- sh -c), "$polls_others; echo a | build/t/polling fcntl > /dev/null"));
is_deeply $untouched, { status => 0, out => "0\n" x 7, err => '', unread => "kept\n" },
    'a guest that polls other pipes neither waits for the input nor takes it';

my $NOTICE = qr/^dejavm: waiting for more standard input.*--tty/m;
my $report = scratch('late.json');
my $late = on_open_pipe("hi\n", $NOTICE, command('run', '--report', $report, @POLLING, 'poll'));
my $hash = reported({ stdin => "hi\n" }, 'run', @POLLING, 'poll')->{report}{hash}{state};
is $late->{out}, "3\n", 'a long wait is announced, and the run goes on';
like slurp($report), qr/$hash/, 'to the state that it has without a wait';

done_testing;
