# A user at a real terminal.
use v5.36;
use lib 't/lib';
use DejaVM;
use LinuxGuest;
use Terminal;
use Test::More;
use Time::HiRes qw(sleep time);

Terminal::need();
my $PROMPT = qr/(?:bash-[\d.]+|dejavm:\/project)# /;

sub shell (@options) {
    my $terminal = Terminal->start(command('run', @options, qw(-- bash)));
    $terminal->await($PROMPT);
    return $terminal;
}

sub ask ($terminal, $line) {
    $terminal->type("$line\r");
    return $terminal->await(qr/\n.*$PROMPT/s);
}

sub shown_by (@command) {
    my $terminal = Terminal->start(@command);
    $terminal->finish;
    return $terminal->{shown};
}

subtest 'a shell' => sub {
    my $shell = shell('--with', '/usr/bin/tput');
    ok !$shell->is_as_found, 'our terminal is raw';
    like ask($shell, 'tty; stty size; tput colors'), qr{/dev/pts/0\r\n30 100\r\n256\r\n},
        'the guest has one of that size, with a description';
    $shell->resize(90, 20);
    like ask($shell, 'stty size'), qr/20 90\r\n/, 'which follows the window';

    $shell->type("sh -c 'echo \$((6 * 7)); while :; do :; done'\r");
    $shell->await(qr/42\r\n/);
    $shell->type("\cZ");
    like $shell->await($PROMPT), qr/Stopped/, 'Ctrl-Z stops a command that computes';
    $shell->type("fg\r");
    $shell->await(qr/done'\r\n/);
    sleep 0.3;
    $shell->type("\cC");
    $shell->await($PROMPT);
    like ask($shell, 'echo status $?'), qr/status 130/, 'and Ctrl-C ends it';

    my $start = time;
    like ask($shell, 'read -t 1; echo status $?'), qr/status 142/, 'a read times out';
    cmp_ok time - $start, '>', 0.95, 'but no sooner than the wall clock says';
    ask($shell, 'SECONDS=0');
    sleep 2;
    like ask($shell, 'echo after $SECONDS'), qr/after [1-9]/, 'time passes while the shell is idle';

    $shell->type("echo \$((6 * 7)); head -n 1 | od -An -tx1\r");
    $shell->await(qr/42\r\n/);
    like ask($shell, "\c]\c]q\c]x"), qr/1d 71 1d 78 0a/, 'the escape key can be typed';
    $shell->type("exit 3\r");
    is $shell->finish, 3, 'the status is the shell\'s';
    ok $shell->is_as_found, 'our terminal is put back';
};

for (
    ['the escape', 130, sub ($shell) { $shell->type("\c]q") }],
    ['a panic', 134, sub ($shell) { $shell->type("echo c >/proc/sysrq-trigger\r") }],
    ['SIGTERM', -15, sub ($shell) { kill 'TERM', $shell->{process} }],
    ['SIGUSR1', -10, sub ($shell) { kill 'USR1', $shell->{process} }],
) {
    my ($name, $status, $end) = @$_;
    my $shell = shell();
    $end->($shell);
    is $shell->finish, $status, "$name ends the run";
    ok $shell->is_as_found, 'and the terminal is put back';
}

my $late = Terminal->start(command(qw(run --timeout 3 -- sleep 100)));
is $late->finish, 124, 'a time-out ends a sleep';
ok $late->is_as_found && $late->{shown} =~ /timed out.*\r\n/, 'and is told on the terminal as it was';

my @probe = (qw(-- sh -c), 'test -t 0 && echo terminal || echo pipe');
is shown_by(command('run', @probe)), "terminal\r\n", 'a terminal is the default at a terminal';
is shown_by(command('run', '--no-tty', @probe)), "pipe\r\n", 'but not with --no-tty';
is shown_by(qw(sh -c), '"$@" | cat', 'sh', command('run', @probe)), "pipe\r\n", 'or in a pipeline';
is shown_by(qw(sh -mc), '"$@" & wait', 'sh', command('run', @probe)) =~ s/\n.*//sr, "pipe\r", 'or in the background';

my $piped = dejavm({ stdin => "one\ntwo\n" }, qw(run --tty -- busybox wc -l));
is $piped->{out}, "one\r\ntwo\r\n2\r\n", '--tty types piped input, and then its end';
fails_with dejavm(qw(check --tty -- sh)), 2, qr/--tty is an option of/, 'check takes no terminal';
fails_with dejavm(qw(run --tty --no-tty -- sh)), 125, qr/--tty and --no-tty/, 'a contradiction';

done_testing;
