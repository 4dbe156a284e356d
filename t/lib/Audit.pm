# What the tests of audits share. A case is a hash with the `path` of a recording and that of its `trace`.
package Audit;
use v5.36;
use DejaVM;
use Exporter 'import';
use Forge;
use JSON::PP;
use Recording;
use Test::More;

our @EXPORT = qw(traced trace_of audit accepts rejects with_trace with_intervals with_bytes);

sub fresh_path () {
    state $count = 0;
    return scratch('audited' . ++$count);
}

sub traced (@arguments) {
    my $options = ref $arguments[0] ? shift @arguments : {};
    my $trace = fresh_path();
    return { %{ record($options, '--trace', $trace, @arguments) }, trace => $trace };
}

sub trace_of ($case) {
    return decode_json(slurp($case->{trace}));
}

# Takes cases and options, in any order.
sub audit (@arguments) {
    return tool({ env => { DEJAVM_CACHE => scratch('no cache') } },
        'audit', map { ref $_ ? ($_->{path}, '--trace', $_->{trace}) : $_ } @arguments);
}

sub accepts ($case, $name, @options) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my $result = audit($case, @options);
    return like "$result->{status} $result->{out}$result->{err}", qr/^0 \S+: accepted/, "accepts $name";
}

sub rejects ($case, $reason, $name, @options) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my $result = audit($case, @options);
    return like "$result->{status} $result->{out}$result->{err}", qr/^1 \S+: rejected: .*$reason/, "rejects $name";
}

# $change gets the trace's first run, and the whole trace.
sub with_trace ($case, $change) {
    my ($trace, $path) = (trace_of($case), fresh_path());
    $change->($trace->{runs}[0], $trace);
    return { %$case, trace => scratch($path =~ s{.*/}{}r, encode_json($trace)) };
}

# $lua is as for Forge's rewritten.
sub with_intervals ($case, $lua) {
    return { %$case, path => rewritten($case->{path}, $lua) };
}

# Replaces bytes wherever the recording's content has them.
sub with_bytes ($case, $old, $new) {
    my $content = content_of($case->{path});
    $content =~ s/\Q$old\E/$new/g or die "the recording does not hold '$old'";
    return { %$case, path => forge($case->{path}, $content) };
}

1;
