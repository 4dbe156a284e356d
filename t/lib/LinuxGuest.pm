# What the tests of Linux guests share: the default engine, no KVM, and a cache that is not the user's.
package LinuxGuest;
use v5.36;
use Cwd 'getcwd';
use DejaVM;
use Exporter 'import';
use Test::More;

our @EXPORT = qw(amount fresh_cache linux exec_lua);

my $CACHE = getcwd() . '/build/cache';

$DejaVM::engine = 'auto';
@ENV{qw(DEJAVM_CACHE DEJAVM_KVM_DEVICE)} = ($CACHE, '/nonexistent');    ## no critic (RequireLocalizedPunctuationVars)

# How much to do by default, and with TEST_FULL=1.
sub amount ($usual, $full) {
    return $ENV{TEST_FULL} ? $full : $usual;
}

# As `reported`, for a shell command in Linux. Options come before it.
sub linux (@arguments) {
    my $options = ref $arguments[0] ? shift @arguments : {};
    my $command = pop @arguments;
    return reported($options, 'run', '--linux', @arguments, qw(-- sh -c), $command);
}

# A cache that holds nothing but the kernel, which need not be downloaded again.
sub fresh_cache ($name) {
    linux('true') unless -e "$CACHE/kernels/pinned";
    mkdir my $directory = scratch($name);
    system('cp', '-r', "$CACHE/kernels", $directory) == 0 or die "cannot copy the kernel to $directory";
    return $directory;
}

# Leaves the rest of the test to a script.
sub exec_lua ($path) {
    exec command('run', $path) or die "cannot start $path: $!";
}

1;
