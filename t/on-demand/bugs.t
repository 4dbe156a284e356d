# Every bug of guest/bugs.c, as a program guest and in Linux: found, replayed 100 times, and its twin left alone.
use v5.36;
use lib 't/lib';
use DejaVM;
use Exploring;
use Test::More;

for my $guest ([], ['--linux']) {
    for my $bug (grep { @$guest || $_ ne 'between_processes' } split ' ', capture('build/guest/bugs')->{out}) {
        my @search = (@$guest, qw(--branches 0), $bug eq 'three_levels' ? qw(--strategy guided) : ());
        my ($failure) = @{ explore(@search, qw(--first --runs 15000), bug($bug))->{report}{failures} };
        ok $failure, "@$guest $bug is found, in run $failure->{first}" or next;
        my $replays = capture('sh', '-c', q{seq 100 | xargs -P "$(nproc)" -I N sh -c '"$@" 2>/dev/null; echo $?' sh "$@"},
            'sh', $DejaVM::executable, 'replay', $failure->{recording});
        is $replays->{out}, "$failure->{status}\n" x 100, 'it replays 100 times';
        my $runs = $failure->{first} + (@$guest ? 1000 : 5000);
        is_deeply findings(explore(@search, '--runs', $runs, bug($bug, 'fixed'))), [$runs], "its twin passes $runs runs";
    }
}

done_testing;
