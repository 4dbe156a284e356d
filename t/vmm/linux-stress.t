# stress-ng checks its own results inside Linux.
use v5.36;
use lib 't/lib';
use DejaVM;
use LinuxGuest;
use Test::More;

# The method "all" takes the methods in turn, one for each operation.
sub methods_of ($stressor) {
    my ($list) = capture('stress-ng', "--$stressor-method", 'which')->{err} =~ /(?:one of|choices are): all (.*)/;
    return split ' ', $list // die "stress-ng lists no methods for $stressor";
}

sub passes ($stressor, $operations, @options) {
    my $result = dejavm(qw(run -- stress-ng --verify --metrics-brief --temp-path /tmp), "--$stressor", 1,
        "--$stressor-ops", $operations, @options);
    my $log = $result->{out} . $result->{err};
    my ($done) = $log =~ /\] $stressor +(\d+) /;
    my $least = grep({ $_ eq '--timeout' } @options) ? 1 : $operations;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    ok $result->{status} == 0 && $log =~ /\] successful run/ && $log !~ /fail:|error:/ && $done >= $least,
        "$stressor, $operations operations @options" or diag $log;
}

passes(cpu => scalar(() = methods_of('cpu')), qw(--cpu-method all));
passes(matrix => amount(1, 10) * (() = methods_of('matrix')), qw(--matrix-method all --matrix-size 32));
passes(vm => amount(2000, 20000), qw(--vm-bytes 256K --vm-method all));
if (amount(0, 1)) {
    passes(cpu => 3, '--cpu-method', $_) for methods_of('cpu');
    for my $method (methods_of('vm')) {
        # These two do not reach a bound on operations natively either, so virtual time ends them.
        my @bound = $method =~ /^(cache-lines|prime-incdec)$/ ? (1e6, qw(--timeout 2)) : 1000;
        passes(vm => @bound, qw(--vm-bytes 256K --vm-method), $method);
    }
}
passes(signal => amount(1000, 50000));
passes(fork => amount(50, 2000));
passes(mmap => amount(3, 100), qw(--mmap-bytes 1M));

done_testing;
