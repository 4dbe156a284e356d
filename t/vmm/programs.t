# Unmodified programs from each toolchain, and what they see of the host.
use v5.36;
use lib 't/lib';
use DejaVM;
use Test::More;

need_engine();

my $input = join '', map { "line $_\n" } 1 .. 30000;
my @arguments = ('two words', '', '--seed', "caf\xc3\xa9");
for my $program (map({ "build/t/portable$_" } '', qw(.pie .stripped .musl .musl-pie)), 'build/t/exceptions') {
    my $native = capture({ stdin => $input, env => { GREETING => 'a=b' } }, $program, @arguments);
    my $guest = dejavm({ stdin => $input }, 'run', '--env', 'GREETING=a=b', '--', $program, @arguments);
    like $guest->{out}, qr/locals 7 42|thrown and caught/, "$program gets to its end";
    is_deeply $guest, $native, "$program matches native";
}

like dejavm({ env => { GREETING => 'host' } }, qw(run -- build/t/portable))->{out}, qr/variable unset/,
    'the environment is not inherited';

subtest 'the report' => sub {
    my $report = reported(qw(run --seed 5 -- build/t/portable))->{report};
    is_deeply [@$report{qw(engine seed status)}], [$DejaVM::engine, 5, 3], 'engine, seed and status';
    ok exists $report->{instructions} && $report->{time_ns} > 0, 'instructions and time';
    like $report->{hash}{$_}, qr/^[0-9a-f]{32}$/, "the $_ hash" for qw(state memory registers);
};

subtest 'randomness follows the seed' => sub {
    my @outputs = map { dejavm('run', '--seed', $_, '--', 'build/guest/sources')->{out} } 1, 1, 2;
    is $outputs[0], $outputs[1], 'one seed, one output';
    for my $source (qw(rdrand getrandom)) {
        my ($first, $other) = map { /^$source (\d+)/m ? $1 : die "no $source in: $_" } @outputs[0, 2];
        isnt $first, $other, $source;
    }
};

subtest 'how a pipe delivers its bytes does not show' => sub {
    my $path = scratch('piecemeal.json');
    capture('sh', '-c', '(echo one; sleep 0.2; echo two) | "$@"', 'sh', command('run', '--report', $path, qw(-- busybox cat)));
    my $hash = reported({ stdin => "one\ntwo\n" }, qw(run -- busybox cat))->{report}{hash}{state};
    like slurp($path), qr/$hash/, 'the same hash';
};

subtest 'files' => sub {
    mkdir my $directory = scratch('some files');
    my @files = map { scratch("some files/$_", "$_\n") } qw(b c a);
    utime 2e9, 2e9, @files;
    my @list = ('run', '--with', $directory, qw(-- busybox ls -lni), $directory);
    my $before = reported(@list);
    like $before->{out}, qr/ a\n.* b\n.* c\n$/, 'a directory is listed';
    unlink @files;
    utime 1, 1, map { scratch("some files/$_", "$_\n") } qw(a c b);
    is_deeply reported(@list), $before, 'times, inodes and order on the host do not show';
    is dejavm(qw(run -- busybox cat), $files[0])->{out}, "b\n", 'a file that an argument names';
    fails_with dejavm(qw(run -- busybox ls), $directory), 1, qr/add --with '\Q$directory\E'/, 'a directory not given';
    fails_with dejavm(qw(run --clock exits --with), $directory, qw(-- busybox tee), $files[0]), 125, qr/to write a file/,
        'no writing';
    my @users = (qw(-- busybox sh -c), 'for f in passwd group; do while read -r l; do echo $l; done </etc/$f; done');
    is dejavm('run', @users)->{out}, capture($DejaVM::executable, qw(run --linux), @users)->{out}, "Linux's users";
    is dejavm(qw(run -- busybox cat /etc/group))->{out}, slurp('/etc/group'), "or the host's, if they are named";
};

subtest 'an unsupported system call' => sub {
    my $result = dejavm(qw(run --clock exits -- build/t/endings unsupported));
    fails_with $result, 125, qr/needs a whole kernel: it calls socket/, 'is named';
    is $result->{out}, '', 'and the program gets no answer';
};

for (
    [wild_write => 11, qr/SIGSEGV .* in wild_write \(\S*endings.c:\d+\).*cannot write address 0x1234/],
    [wild_jump => 11, qr/SIGSEGV at 0x1234.*cannot execute/],
    [kernel_read => 11, qr/SIGSEGV .* in kernel_read/],
    [overflow => 11, qr/SIGSEGV .* in overflow/],
    [privileged => 11, qr/privileged instruction.*hlt/],
    [divide => 8, qr/SIGFPE .* in divide/],
    [illegal => 4, qr/SIGILL .* in illegal.*ud2/],
    [breakpoint => 5, qr/SIGTRAP .* in breakpoint/],
    [aborts => 6, qr/SIGABRT/],
    [asserts => 6, qr/in asserts .*assertion failed: zero is not one/],
) {
    my ($mode, $signal, $message) = @$_;
    fails_with dejavm(qw(run -- build/t/endings), $mode), 128 + $signal, $message, $mode;
}
my $crash = reported(qw(run -- build/t/endings wild_write))->{report}{crash};
is_deeply [@$crash{qw(signal address symbol line)}],
    [11, '0x1234', 'wild_write', line_of('t/guests/endings.c', '*nowhere = 1')], 'a crash is in the report';

like capture('build/guest/bank', 1)->{out}, qr/balance 1400, expected 1400/, 'a guest with the SDK runs natively';

done_testing;
