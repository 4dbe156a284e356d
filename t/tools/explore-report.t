# When a failure became inevitable, and the page that shows it.
use v5.36;
use lib 't/lib';
use DejaVM;
use Exploring;
use Test::More;

sub query ($result, $path) {
    my ($page) = $result->{out} =~ /^The report is (.*)$/m;
    return capture(qw(xmllint --html --xpath), $path, $page)->{out} =~ s/\n\z//r;
}

subtest 'a race' => sub {
    my $result = explore(qw(--runs 200 --branches 10 --strategy sites), bug('lost_update'));
    my ($failure) = @{ $result->{report}{failures} };
    my @chances = @{ $failure->{chances} };
    cmp_ok $chances[0]{failed}, '<', $chances[0]{branches} / 2, 'is unlikely at the start';
    is $chances[-1]{failed}, $chances[-1]{branches}, 'and certain at the end';
    cmp_ok $failure->{inevitable_from}, '>', $failure->{preemptions}[0]{instruction}, 'but only after its hold';
    is query($result, 'count(//svg[@aria-label="Chance of failure"]//circle)'), @chances, 'the page has each point';
    cmp_ok query($result, 'count(//svg[@aria-label="Tree of histories"]//path[@class="passed"])'), '>', 50, 'and the runs';
};

subtest 'a failure that needs nothing' => sub {
    my $text = '<script>alert("&amp;")</script><img src=x>';
    my $result = explore(qw(--runs 2 --branches 2 -- busybox sh -c), q{echo "$0"; exit 3}, $text);
    is $result->{report}{failures}[0]{inevitable_from}, 0, 'is inevitable from the start';
    is query($result, 'count(//script | //img)'), 0, "the guest's markup makes no elements";
    is query($result, 'string(//pre[@class="bad"])'), "status 3: $text", 'but stays text';
};

done_testing;
