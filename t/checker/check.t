# The checker: planted leaks, scripts, and clean programs.
use v5.36;
use lib 't/lib';
use Checker;
use DejaVM;
use Test::More;

need_engine();
my $cores = capture('nproc')->{out};

for ([tsc => 'rdtsc', '__rdtsc()', qr/time-stamp/], [rdrand => 'rdrand', '_rdrand64_step', qr/random number/]) {
    my ($leak, $mnemonic, $source, $cause) = @$_;
    subtest "--leak $leak" => sub {
        my $found = divergence('--leak', $leak, qw(-- build/guest/sources));
        like $found->{text}, qr/^$mnemonic/, 'the instruction';
        is_deeply [@$found{qw(symbol file line)}],
            ["read_$leak", 'guest/sources.c', line_of('guest/sources.c', $source)], 'its place';
        my ($address) = capture(qw(objdump -d), "--disassemble=read_$leak", 'build/guest/sources')->{out} =~ /(\w+):.*\t$mnemonic/;
        is $found->{rip}, "0x$address", 'its address';
        isnt $found->{registers}[0]{a}, $found->{registers}[0]{b}, 'a register that differs';
        like $found->{cause}, $cause, 'the cause';
        like $found->{out}, qr/$found->{rip} +$mnemonic.*sources.c:\d+.*overwritten in between/s, 'the text';
    };
}

subtest '--leak cpuid' => sub {
    plan skip_all => 'needs two host cores' if $cores < 2;
    my $found = divergence(qw(--leak cpuid -- build/guest/sources));
    is $found->{text}, 'cpuid', 'the instruction';
    like $found->{cause}, qr/core/, 'the cause';
};

for ([clock => 'clock_gettime'], [getrandom => 'getrandom']) {
    my ($leak, $call) = @$_;
    subtest "--leak $leak" => sub {
        my $found = divergence('--leak', $leak, qw(-- build/guest/sources));
        is $found->{text}, 'syscall', 'the instruction';
        like $found->{cause}, qr/system call $call differs/, 'the cause';
        like "$found->{memory}[0]{address} $found->{memory}[0]{a}", qr/^0x[0-9a-f]+ [0-9a-f]+$/, 'bytes that differ';
    };
}

like divergence(qw(--leak clock -- build/t/seconds))->{cause}, qr/system call time differs/, 'a clock in whole seconds';
is divergence(qw(--leak rdrand --interval 1000 -- build/guest/sources))->{symbol}, 'read_rdrand', 'sparse checkpoints';

my $BANK = 'program = "build/guest/bank", args = { "2" }';

subtest 'a script seeded by os.time()' => sub {
    my $found = divergence(script("local seed = os.time()\ndejavm.machine{ $BANK, seed = seed }:run()"));
    like $found->{cause}, qr/from the script.*seed.*os\.time\(\) at line 2/, 'the cause';
    is_deeply [@$found{qw(line rip)}], [3, undef], 'the line, and no instruction';
};

subtest 'a source is not hidden by what comes after it' => sub {
    my $found = divergence('--leak', 'math-random', script(<<~'LUA'));
        local text = math.random(1 << 40)
        local began = dejavm.host_time()
        dejavm.machine{ program = "build/guest/bank", args = { tostring(text) } }
        LUA
    like $found->{cause}, qr/called math\.random\(\) at line 2 and dejavm\.host_time\(\) at line 3, which/, 'the cause';
};

subtest 'a leak of one bit at a time, on which runs agree for a while by chance' => sub {
    my @kinds = map { reported(qw(check --leak x87 -- build/lab/x87))->{report}{divergence}{kind} } 1 .. 20;
    is_deeply [ grep { $_ ne 'instruction' } @kinds ], [], 'is located each time';
};

subtest 'a leak in one branch of a script' => sub {
    my $found = divergence('--leak', 'tsc', script(<<~'LUA'));
        local vm = dejavm.machine{ program = "build/guest/sources" }
        local base = vm:snapshot()
        base:branch{ seed = 1 }:run{ exits = 2 }
        base:branch{ seed = 2 }:run()
        LUA
    is $found->{symbol}, 'read_tsc', 'the symbol';
};

subtest 'a leak that is gone when the checker looks again' => sub {
    my $found = divergence(script(<<~'LUA'), scratch('count', ''));
        local file <close> = assert(io.open(arg[1], "a+"))
        local is_early = #file:read "a" < 2
        file:write("x"):flush()
        dejavm.machine{ program = "build/guest/sources", leaks = { is_early and "tsc" or nil } }:run()
        LUA
    like $found->{cause}, qr/not reproduced/, 'is not reproduced';
    is $found->{rip}, undef, 'and no instruction is guessed';
};

my $clean = is_identical('a script with input, branches and faults', script(<<~"LUA"));
    local vm = dejavm.machine{ $BANK, seed = assert(io.read "n") }
    vm:run{ mark = "open" }
    local base = vm:snapshot()
    for name in pairs{ one = 1, two = 2, three = 3 } do
      base:branch{ seed = math.random(1000) + #name, faults = dejavm.random_faults{ seed = #name } }:run()
    end
    vm:restore(base)
    LUA
like $clean->{out}, qr/identical: 3 runs.*heals between two checkpoints/s, 'the verdict says what it can miss';

is_identical("@$_ is clean", '--', @$_) for
    [qw(busybox sort)], [qw(busybox shuf)], ['build/guest/bank'], ['build/guest/sources'], ['build/t/traps.bare'],
    ['build/t/vectors'], ['build/t/flags'], ['build/t/exceptions'], [qw(build/t/threads deadlock)],
    [qw(build/t/endings divide)];
is_identical('an open leak that the program does not use', qw(--leak rdrand -- build/guest/bank));
is is_identical('--runs', qw(--runs 5 -- build/t/flags))->{report}{runs}, 5, 'is obeyed';

done_testing;
