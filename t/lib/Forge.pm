# Taking a DejaVM file apart, and putting changed content behind a good checksum. See docs/formats.md.
package Forge;
use v5.36;
use DejaVM;
use Exporter 'import';

our @EXPORT = qw(content_of forge rewritten);

my ($HEADER_BYTES, $CHECKSUM_BYTES) = (16, 16);

sub zstd ($bytes, @options) {
    my $result = capture('zstd', '-c', @options, scratch('zstd input', $bytes));
    return $result->{status} == 0 ? $result->{out} : die "zstd failed: $result->{err}";
}

sub content_of ($path) {
    return zstd(substr(slurp($path), $HEADER_BYTES, -$CHECKSUM_BYTES), '-d');
}

# Writes a file for each content, with the header of the file $like, and gives their paths.
sub forge ($like, @contents) {
    state $count = 0;
    my $header = substr slurp($like), 0, $HEADER_BYTES;
    my @paths = map { scratch('forged' . ++$count, $header . zstd($_, '-1')) } @contents;
    my $result = capture($DejaVM::executable, 'run', 't/lib/checksum.lua', @paths);
    return $result->{status} == 0 ? @paths : die "cannot add checksums: $result->{err}";
}

# Gives a copy of a recording in which $lua has changed `rec`, its `intervals` or the `last` of them.
sub rewritten ($original, $lua) {
    state $count = 0;
    my $path = scratch('rewritten' . ++$count);
    my $result = capture($DejaVM::executable, 'run', script(<<"END"), $original, $path);
local recording = require "dejavm.recording"
local rec = recording.open(arg[1])
local intervals, last = rec.intervals, rec.intervals[#rec.intervals]
$lua
recording.save(rec, arg[2])
END
    return $result->{status} == 0 ? $path : die "cannot forge: $result->{err}";
}

1;
