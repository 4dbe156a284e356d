# gdb reaches the PostgreSQL backend that served a query: ./run.sh test-long
use v5.36;
use lib 't/lib';
use DejaVM;
use Gdb;
use LinuxGuest;
use Test::More;

my ($server) = map {s{/postgres$}{}r} glob '{build/servers,}/usr/lib/postgresql/*/bin/postgres';
my ($psql) = glob '/usr/lib/postgresql/*/bin/psql';
plan skip_all => 'PostgreSQL is missing; ./run.sh test-long provides it' unless $server && $psql;

my $QUERY = 'select pg_backend_pid(), 6 * 7';
my $recording = scratch('postgresql.rec');
my $recorded = capture($DejaVM::executable, qw(record --user 1234 -o), $recording, qw(-- sh -ec), <<~"END");
    $server/initdb --no-sync --no-locale -A trust -D /tmp/data >/dev/null
    $server/pg_ctl start -s -w -D /tmp/data -l /tmp/log -o '-k /tmp -c listen_addresses='
    $psql -h /tmp -At -c '$QUERY' postgres
    $server/pg_ctl stop -s -D /tmp/data
    END
my ($backend) = $recorded->{out} =~ /^(\d+)\|42$/m or die "the query failed: $recorded->{out}$recorded->{err}";

like capture($DejaVM::executable, qw(replay --list-processes), $recording)->{out}, qr/^ +$backend .*a fork of postgres/m,
    'the backend is listed';

my $run = debug({ server => [ '--process', $backend ] }, $recording,
    'break ExecutorRun', 'continue', 'backtrace', 'print (char *)debug_query_string', '--', 'info proc mappings', '--',
    'delete', 'catch syscall recvfrom', 'reverse-continue', 'x/s $rsi + 5', '--', 'delete', 'continue');
like $run->{after}[0], qr/in ExecutorRun .*PostgresMain .*PostmasterMain .*"\Q$QUERY\E"/s, 'it stops in the executor';
like $run->{after}[1], qr{process $backend\n.*bin/postgres\n.* rw-s }s, 'with its shared memory';
like $run->{after}[2], qr/returned from syscall recvfrom.*"\Q$QUERY\E"/s, 'backwards to where the query arrived';
like $run->{after}[3], qr/process exits with status 0/, 'and it ends by itself';

# The replay to the backend takes longer than gdb would wait for an answer.
$run = debug({ target => 'extended-remote' }, $recording, 'set remotetimeout 1', "attach $backend", 'break ExecutorRun', 'continue');
like $run->{all}, qr/Breakpoint 1, .*ExecutorRun/, 'attach reaches it too';

done_testing;
