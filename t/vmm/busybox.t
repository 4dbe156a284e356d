# Debian's busybox-static against itself run natively, and one hash under host load.
# TEST_RUNS=100 repeats each applet that often.
use v5.36;
use lib 't/lib';
use DejaVM;
use Test::More;

need_engine();
my $runs = $ENV{TEST_RUNS} || 8;

srand 1;
my $input = join '', map { int(rand 1e6) . " word$_\n" } 1 .. 10000;
my $file = scratch('a file.txt', $input);
my @exact = (['sha256sum'], ['sort', '-n'], ['awk', '{ sum += $1 / 3 } END { print sum, NR }'], ['gzip', '-9']);

for my $applet (@exact, ['sed', 's/o/0/g'], ['bzip2'], ['wc', $file], ['tail', $file], ['cat', $file], ['false']) {
    my $native = capture({ stdin => $input, env => { LC_ALL => 'C' } }, 'busybox', @$applet);
    my $guest = dejavm({ stdin => $input }, 'run', '--with', $file, '--', 'busybox', @$applet);
    ok eq_hash($guest, $native), "$applet->[0] matches native" or diag $guest->{err};
}

is dejavm(qw(run -- busybox date))->{out}, "Wed Jan  1 00:00:00 UTC 2020\n", 'date shows virtual time';
my $shuffled = dejavm(qw(run -- busybox shuf -i 1-50))->{out};
isnt $shuffled, join('', map { "$_\n" } 1 .. 50), 'shuf shuffles';
is_deeply [sort { $a <=> $b } split ' ', $shuffled], [1 .. 50], 'and loses nothing';

# Each ends by itself if this test dies.
my $parent = $$;
my @load = map {
    fork || do { 1 while getppid == $parent; POSIX::_exit(0) }
} 1 .. 2;
for my $applet (@exact, ['date'], ['shuf']) {
    my %outcomes;
    for (1 .. $runs) {
        my $report = reported({ stdin => $input }, 'run', '--', 'busybox', @$applet)->{report};
        $outcomes{"$report->{status} $report->{hash}{state}"}++;
    }
    like join(',', keys %outcomes), qr/^0 [0-9a-f]{32}$/, "$runs runs of $applet->[0] under load give one hash";
}
kill 'KILL', @load;
waitpid $_, 0 for @load;

done_testing;
