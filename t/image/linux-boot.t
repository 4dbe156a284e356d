# Cold boots under host load, and the boot cache.
use v5.36;
use lib 't/lib';
use DejaVM;
use JSON::PP;
use LinuxGuest;
use List::Util qw(any uniq);
use Test::More;

my $WORKLOAD = slurp('t/lib/racy.sh');

sub outcome ($report) {
    return "$report->{status} $report->{instructions} $report->{hash}{state}";
}

# Runs the workload in several processes at once, which are each other's load.
sub at_once ($count, @options) {
    my @reports = map { scratch("report$_.json") } 1 .. $count;
    unlink @reports;
    my @pipes = map {
        open my $pipe, '-|', command('run', '--report', $_, '--linux', @options, qw(-- sh -c), $WORKLOAD) or die $!;
        $pipe;
    } @reports;
    close $_ for grep { () = readline $_; 1 } @pipes;
    return map { outcome(decode_json(slurp($_))) } @reports;
}

open STDIN, '<', '/dev/null' or die $!;
my $usual = linux($WORKLOAD);
my $expected = outcome($usual->{report});
like $usual->{out}, qr/\A([abc] \d* \d+\n){12}total \d+\n\z/, 'the workload runs';
ok +(any { linux('--seed', $_, $WORKLOAD)->{out} ne $usual->{out} } 1 .. 20), 'and races differently with some other seed';

my $rounds = amount(1, 5);
is_deeply [uniq map { at_once(4, '--cold') } 1 .. $rounds], [$expected],
    4 * $rounds . ' cold boots under load give the hash of a cached one';
note $expected;

local $ENV{DEJAVM_CACHE} = my $cache = fresh_cache('cache');
is_deeply [at_once(2)], [($expected) x 2], 'first runs at once';
is scalar(my ($entry) = glob qq{"$cache/boot*"}), 1, 'leave one entry';
my ($whole, $inode) = (slurp($entry), (stat $entry)[1]);
is_deeply [at_once(1), (stat $entry)[1]], [$expected, $inode], 'which the next run uses';

my %damaged = (changed => $whole ^. "\0" x 100000 . "\1", amount(0, 1) ? (empty => '', short => substr $whole, 0, -9) : ());
for my $kind (sort keys %damaged) {
    scratch($entry =~ s/.*(?=cache\/boot)//r, $damaged{$kind});
    is_deeply [at_once(1)], [$expected], "an entry that is $kind is harmless";
    ok slurp($entry) eq $whole, 'and is made again';
}

done_testing;
