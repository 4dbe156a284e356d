# What the tests of the explorer share.
package Exploring;
use v5.36;
use DejaVM;
use Exporter 'import';
use Recording;
use Test::More;

our @EXPORT = qw(explore findings bug shrinks_to_window);

# As Recording's tool, in a new directory.
sub explore (@arguments) {
    state $count = 0;
    my $options = ref $arguments[0] ? shift @arguments : {};
    return tool($options, 'explore', '--out', scratch('campaign' . ++$count), @arguments);
}

# The number of runs and then the failures, without their directory.
sub findings ($result) {
    my $report = $result->{report} // die "no report from the explorer: $result->{err}";
    return [ $report->{runs}, map { +{ %$_, recording => $_->{recording} =~ s{.*/}{}r } } @{ $report->{failures} } ];
}

sub bug (@arguments) {
    return ('--', 'build/guest/bugs', @arguments);
}

# Tests that a bug of guest/bugs.c shrinks to one preemption, at the line of its window. Shrinking only drops what a
# plan can do without, and about one plan in twenty needs a second preemption to reach the window. So if $failure is
# such a one, the search of @arguments is made again with other seeds.
sub shrinks_to_window ($bug, $failure, @arguments) {
    my $window = 'guest/bugs.c:' . line_of('guest/bugs.c', "window: $bug");
    my $places = sub ($found) {
        join ' ', map { $_->{file} ? "$_->{file}:$_->{line}" : $_->{rip} } @{ $found->{preemptions} };
    };
    for my $seed (1 .. 3) {
        last if $places->($failure) eq $window;
        $failure = explore('--seed', $seed, @arguments)->{report}{failures}[0];
    }
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return is $places->($failure), $window, "$bug shrinks to one preemption, at its line";
}

1;
