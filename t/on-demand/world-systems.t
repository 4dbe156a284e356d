# The experiments on Redis, SQLite and etcd: what they find, and that they find it every time.
use v5.36;
use lib 't/lib';
use Cwd 'getcwd';
use DejaVM;
use LinuxGuest;
use List::Util qw(all any);
use Test::More;
use Text::ParseWords 'parse_line';

local $ENV{PATH} = "$ENV{PATH}:" . getcwd() . '/build/servers/usr/bin';    # where run.sh unpacks them
$DejaVM::patience_seconds = 600;

sub rows_of ($text) {
    my ($titles, @lines) = map { [parse_line ',', 0, tr/'\\//dr] } split /\n/, $text;
    return map { my %row; @row{@$titles} = @$_; \%row } @lines;
}

# Runs an experiment under the checker, and then with a snapshot in flight. $judge gets its rows and its folder.
sub experiment ($name, $programs, $has_network, $judge) {
    subtest $name => sub {
        for my $program (@$programs) {
            plan skip_all => "$program is missing; ./run.sh test provides it" unless on_path($program);
        }
        my ($script, $plain, $interrupted) = ("experiments/$name/main.lua", scratch($name), scratch("$name-2"));
        my $check = reported('check', '--runs', 2, $script, '--quick', '--out', $plain);
        ok $check->{status} == 0 && $check->{report}{deterministic}, 'passes dejavm check' or diag $check->{err};

        my $run = dejavm('run', 't/lib/in_flight.lua', $script, '--quick', '--out', $interrupted);
        is $run->{status}, 0, 'runs' or diag $run->{err};
        my ($writes, $frames, $world, $branch) =
            $run->{out} =~ /^in flight: (\d+) writes, (\d+) frames; world (\w+), branch (\w+)$/m;
        ok $writes, 'a snapshot is taken with disk writes in flight';
        ok $frames, 'and frames' if $has_network;
        is $branch, $world, 'its branch comes to the same hash';

        my @rows = rows_of(slurp("$plain/$name.csv"));
        is_deeply [map { $_->{hash} } rows_of(slurp("$interrupted/$name.csv"))], [map { $_->{hash} } @rows],
            'restored, it gives the hashes of a run that was left alone';
        $judge->(\@rows, $plain);
    };
}

experiment 'redis-failover', [qw(redis-server redis-cli)], 1, sub ($rows, $out) {
    my ($calm, $parted) = @$rows;
    is_deeply [@$calm{qw(scenario master acknowledged lost)}], ['no fault', 'redis1', 16, 0], 'no fault, no loss';
    like $parted->{master}, qr/^redis[23]$/, 'the partition makes another the master';
    cmp_ok $parted->{lost}, '>', 0, 'acknowledged writes are lost';
    cmp_ok $parted->{first_lost}, '>', 1, 'but not those from before';
    cmp_ok $parted->{last_lost}, '<', 16, 'nor those from after';
    like join(' ', slurp("$out/redis-failover.log") =~ /(partition|switch-master|convert-to-slave)/g),
        qr/partition.*switch-master.*convert-to-slave/, "the log shows Sentinel's fail-over";
};

experiment 'sqlite-power', ['sqlite3'], 0, sub ($rows, $) {
    my %cuts;
    push @{ $cuts{"$_->{journal} $_->{synchronous}"} }, $_ for @$rows;
    for my $mode ('TRUNCATE FULL', 'WAL FULL', 'DELETE EXTRA') {
        is_deeply [map { $_->{damage} || $_->{lost} } @{ $cuts{$mode} }], [(0) x 4], "$mode: sound, and nothing lost";
    }
    for my $mode ('DELETE FULL', 'WAL NORMAL') {
        is_deeply [map { $_->{damage} } @{ $cuts{$mode} }], [('') x 4], "$mode: sound";
    }
    ok((all { $_->{lost} <= 1 } @{ $cuts{'DELETE FULL'} }), 'DELETE FULL: at most the last commit is lost');
    ok((any { $_->{lost} || $_->{damage} } @{ $cuts{'DELETE OFF'} }), 'OFF: commits are lost, or the whole database');
    ok((all { $_->{acknowledged} >= 10 } @$rows), 'every cut had commits to lose');
    ok((all { $_->{seed} % 2 || $_->{unflushed} } @$rows), 'every other cut falls among unflushed writes');
};

experiment 'etcd-faults', ['etcd'], 1, sub ($rows, $out) {
    my ($calm, $parted, $cut, $dark) = @$rows;
    is_deeply [map { $_->{lost} } @$rows], [0, 0, 0, 0], 'every member has every acknowledged write';
    cmp_ok $parted->{term}, '>', $calm->{term}, 'there is an election when the leader is cut off';
    isnt $cut->{leader}, $parted->{leader}, 'a leader without power is replaced';
    # Split votes can make one election last as long as its fault.
    ok $calm->{meanwhile} && $parted->{meanwhile} + $cut->{meanwhile}, 'writes go on while a majority stands';
    cmp_ok $dark->{term}, '>', $cut->{term}, 'after all have lost their power, there is a new election';
    my @cuts = slurp("$out/etcd-faults.log") =~ /(\d+) unflushed write/g;
    cmp_ok scalar @cuts, '>=', 2, 'the power went among unflushed writes';
};

done_testing;
