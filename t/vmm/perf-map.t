# The map that tells perf what translated code stands for.
use v5.36;
use lib 't/lib';
use DejaVM;
use LinuxGuest;
use Test::More;

# The shell keeps its process id through exec, and perf finds a map by that.
sub map_of (@arguments) {
    my $result = capture({ env => { DEJAVM_PERF_MAP => 1 } }, qw(sh -c), 'echo $$; exec "$@"', 'sh', command('run', @arguments));
    my $path = '/tmp/perf-' . ($result->{out} =~ /\A(\d+)/)[0] . '.map';
    my $map = slurp($path);
    unlink $path;
    return $map;
}

my $place = qr/^[0-9a-f]+ [0-9a-f]+/m;
like map_of(qw(-- build/guest/jit 100000)), qr/$place main$/m, 'a function of a program';

my $linux = map_of(qw(--linux -- build/guest/jit 100000));
like $linux, qr/$place main \[.*build\/guest\/jit\]$/m, 'of a process in Linux';
like $linux, qr/$place handle_mm_fault \[kernel\]$/m, 'and of the kernel';

done_testing;
