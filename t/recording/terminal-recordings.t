# Sessions at a real terminal, recorded and replayed.
use v5.36;
use lib 't/lib';
use DejaVM;
use JSON::PP;
use LinuxGuest;
use Terminal;
use Test::More;
use Time::HiRes 'sleep';

Terminal::need();
my ($FILE, $REPORT) = (scratch('session.rec'), scratch('session.json'));
my $PROMPT = qr/(?:bash-[\d.]+|dejavm:\/project)# /;

sub record (@arguments) {
    return Terminal->start(command('record', '-o', $FILE, '--report', $REPORT, @arguments));
}

sub information () {
    capture($DejaVM::executable, 'info', '--report', scratch('info.json'), $FILE);
    return decode_json(slurp(scratch('info.json')));
}

sub replays_alike ($session, $status, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    is $session->finish, $status, "$name: the status";
    ok $session->is_as_found, 'the terminal is put back';
    my $replay = reported('replay', $FILE);
    is $replay->{status}, $status, 'the replay has that status' or diag $replay->{err};
    like $session->{shown}, qr/\A\Q$replay->{out}\E((\r\n)?dejavm: .*\n)?\z/, 'the same bytes';
    is $replay->{report}{hash}{state}, information()->{state}, 'and the same hash';
    return $replay;
}

my $bash = record(qw(-- bash));
$bash->await($PROMPT);
$bash->resize(70, 20);
$bash->type("stty size; echo \$RANDOM; echo \$EPOCHREALTIME; while :; do :; done\r");
$bash->await(qr/20 70\r\n\d+\r\n[\d.]+\r\n/);
$bash->type("\cC");
$bash->await($PROMPT);
for (split //, "exit 5\r") {
    sleep 0.3;
    $bash->type($_);
}
is replays_alike($bash, 5, 'bash')->{report}{hash}{state}, decode_json(slurp($REPORT))->{hash}{state}, 'as was reported';
cmp_ok information()->{checkpoints}, '<', 10, 'neither a key nor a wait makes a checkpoint';

my $again = Terminal->start(command('replay', $FILE));
$again->finish;
is $again->{shown}, $bash->{shown}, 'a terminal is shown the same bytes too';
ok $again->is_as_found, 'and is put back';
fails_with dejavm('replay', '--input', '/dev/null', $FILE), 125, qr/at a terminal/, 'keys are not standard input';

my $python = record(qw(--keyframes 50000000 -- python3));
$python->await(qr/>>> /);
$python->type("import random; random.random()\r");
$python->await(qr/0\.\d+\r\n.*>>> /s);
$python->type("\cD");
replays_alike($python, 0, 'python3');
cmp_ok information()->{keyframes}, '>', 0, 'keyframes are kept as asked';

for (
    ['the escape', 130, '', sub ($session) { $session->type("\c]q") }],
    ['SIGTERM while idle', 143, '', sub ($session) { kill 'TERM', $session->{process} }],
    ['SIGHUP while busy', 129, '; while :; do :; done', sub ($session) { kill 'HUP', $session->{process} }],
) {
    my ($name, $status, $work, $end) = @$_;
    my $session = record(qw(-- sh));
    $session->await(qr/# /);
    $session->type("echo \$((6 * 7))$work\r");
    $session->await($work ? qr/42\r\n/ : qr/42\r\n# /);
    sleep 0.1;
    $end->($session);
    like replays_alike($session, $status, $name)->{out}, qr/42/, 'up to where it was ended';
}

done_testing;
