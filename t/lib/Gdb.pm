# Records a run, and has the real gdb debug it.
package Gdb;
use v5.36;
use DejaVM;
use Exporter 'import';
use Test::More;

our @EXPORT = qw(recorded serve finish debug at_line called_from @REFRESH $NO_HISTORY);
our @REFRESH = ('maintenance flush register-cache', 'maintenance flush dcache');
our $NO_HISTORY = qr/No more reverse-execution history|Reached end of recorded history/;    # by gdb's version

my $SOURCE = 't/guests/corrupt.c';

sub recorded ($name, @arguments) {
    my $options = ref $arguments[0] ? shift @arguments : {};
    my $result = capture($options, $DejaVM::executable, 'record', '-o', scratch($name), @arguments);
    -s scratch($name) or die "cannot record $name: $result->{err}";
    return scratch($name);
}

# Starts `dejavm replay --gdb`, and gives its `address` once it listens.
sub serve (@arguments) {
    my $child = open(my $errors, '-|') // die "cannot fork: $!";
    if (!$child) {
        open STDERR, '>&', STDOUT and open STDOUT, '>', scratch('guest-output')
            and exec $DejaVM::executable, qw(replay --timeout 140s --gdb 0), @arguments;
        POSIX::_exit(127);
    }
    my $said = '';
    while (defined(my $line = <$errors>)) {
        $said .= $line;
        return { errors => $errors, address => $1 } if $line =~ /gdb -ex 'target remote (127\.0\.0\.1:\d+)'/;
    }
    die "the server did not start: $said";
}

# Waits for the server, and gives its { status, out, err }.
sub finish ($server) {
    my $errors = join '', readline $server->{errors};
    close $server->{errors};
    return { status => exit_status(), out => slurp(scratch('guest-output')), err => $errors };
}

# As finish, and adds what gdb said as `all`, and as `after` that cut at each command which is '--'.
# A leading hash may hold the `server`'s options, gdb's `file`, and its kind of `target`.
sub debug (@commands) {
    my %options = ref $commands[0] ? %{ shift @commands } : ();
    my $server = serve(shift @commands, @{ $options{server} // [] });
    my $target = $options{target} // 'remote';
    my $gdb = capture(
        'sh', '-c', 'exec "$@" 2>&1', 'sh', qw(gdb -nx -batch -iex), 'set debuginfod enabled off', $options{file} // (),
        map { ('-ex', $_ eq '--' ? 'echo <cut>' : $_) } "target $target $server->{address}", @commands
    );
    return { %{ finish($server) }, all => $gdb->{out}, after => [split /<cut>/, $gdb->{out}, -1] };
}

# Matches gdb's listing of the line of the guest that has this comment.
sub at_line ($comment) {
    my $line = line_of($SOURCE, "// $comment\n");
    return qr/\b$line\t.*\Q$comment\E$/m;
}

# Matches a caller at that line in a backtrace, however many functions of the C library lie in between.
sub called_from ($comment) {
    my $line = line_of($SOURCE, "// $comment\n");
    return qr/^#[1-9]\d* .* at \Q$SOURCE\E:$line$/m;
}

1;
