# examples/slurm.sh on a Slurm of its own: ./run.sh test-long
# It runs in new namespaces, whose only network is loopback.
use v5.36;
use lib 't/lib';
use DejaVM;
use Exploring;
use JSON::PP;
use Recording;
use Test::More;
use Time::HiRes 'sleep';

exec 'unshare', $> ? '--map-root-user' : (), qw(--net --uts), $^X, $0, 'inside' unless @ARGV;
system(qw(busybox hostname localhost)) == 0 && system(qw(busybox ip link set lo up)) == 0 or die 'no namespaces';

mkdir my $state = scratch('slurm');
$ENV{DEJAVM} = $DejaVM::executable;
$ENV{SLURM_CONF} = scratch('slurm.conf', <<"END");
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=localhost Default=YES
END

my @daemons = map {
    my $child = fork // die $!;
    $child or open STDOUT, '>', "$state/$_.log" and open STDERR, '>&STDOUT' and exec $_, '-D';
    $child or POSIX::_exit(127);
} qw(slurmctld slurmd);
END { local $?; kill 'TERM', @daemons; waitpid $_, 0 for @daemons }

sub await ($what, $condition) {
    for (1 .. 600) {
        return if $condition->();
        sleep 0.2;
    }
    BAIL_OUT "still waiting for $what:\n" . join '', map { slurp($_) } glob "$state/*.log";
}

sub is_drained () {
    my $queue = capture(qw(squeue --noheader));
    return !$queue->{status} && $queue->{out} eq '';
}

await 'the node', sub { capture(qw(sinfo --noheader))->{out} =~ /idle /; };

my @SEARCH = (qw(--runs 20000), bug('torn_pair'));
my $whole = findings(explore(@SEARCH));
my $out = scratch('a campaign');

my ($job) = capture('examples/slurm.sh', 3, $out, @SEARCH)->{out} =~ /^Job (\d+) searches/ or die 'nothing was submitted';
await 'the first shard', sub { -e "$out/1/campaign.json" };
is capture(qw(scancel --full --signal KILL), "${job}_1")->{status}, 0, 'a shard is killed';
await 'the jobs', \&is_drained;
my $runs = decode_json(slurp("$out/report.json"))->{runs};
ok $runs > 20000 * 2 / 3 && $runs < 20000, "what it had done is kept: $runs runs in all";

capture('examples/slurm.sh', 3, $out, @SEARCH);
await 'the jobs', \&is_drained;
my $merged = decode_json(slurp("$out/report.json"));
is_deeply findings({ report => $merged }), $whole, 'submitted again, the merged shards equal one campaign';
is tool('replay', $merged->{failures}[0]{recording})->{status}, 1, 'whose recording replays';
like slurp("$out/summary.txt"), qr/half of a pair/, 'and there is a summary';

fails_with(capture('examples/slurm.sh', 'many', $out, @SEARCH), 2, 'Usage', 'a bad number of shards');

done_testing;
