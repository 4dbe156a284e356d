# Each mistake gets a message that names it, and the documented status.
use v5.36;
use lib 't/lib';
use DejaVM;
use Test::More;

my $elf = slurp('build/t/portable.musl');

sub patched ($offset, $bytes) {
    substr(my $copy = $elf, $offset, length $bytes, $bytes);
    return $copy;
}

sub both_fail ($name, $message, @arguments) {
    my $options = ref $arguments[0] ? shift @arguments : {};
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    fails_with dejavm($options, 'run', @arguments), 125, $message, "run, $name";
    fails_with dejavm($options, 'check', @arguments), 2, $message, "check, $name";
}

for (
    (map { ["an ELF cut at $_ bytes", substr($elf, 0, $_), qr/truncated/] } 20, 100, 5000, length($elf) - 1),
    ['a foreign ELF', patched(18, pack 'v', 183), qr/another architecture/],
    ['a 32-bit ELF', patched(4, "\1"), qr/32-bit/],
    ['an object file', patched(16, pack 'v', 1), qr/not an executable/],
    ['an empty file', '', qr/not an ELF/],
) {
    my ($name, $content, $message) = @$_;
    chmod 0755, my $path = scratch('bad program', $content);
    both_fail $name, qr/bad program.*$message/, '--', $path;
}
both_fail 'a missing program', qr/'no-such-program' not found/, qw(-- no-such-program);
both_fail 'a directory', qr/directory/, qw(-- t/guests);
both_fail 'a missing --with', qr/no-such-file.*No such file/, qw(--with no-such-file -- build/t/portable);

both_fail 'a misspelt option', qr/'--sed'; did you mean '--seed'/, qw(--sed 1 -- busybox);
both_fail 'a missing value', qr/--seed needs a value/, qw(--seed -- busybox);
both_fail 'a bad number', qr/--seed must be a whole number/, qw(--seed 1.5 -- busybox);
both_fail 'a bad size', qr/--memory must be a size/, qw(--memory big -- busybox);
both_fail 'a bad duration', qr/--timeout must be/, qw(--timeout 0 -- busybox);
both_fail 'a bad leak', qr/did you mean 'tsc'/, qw(--leak rdtsc -- busybox);
both_fail 'a bad engine', qr/did you mean 'kvm'/, qw(--engine kmv -- busybox);
both_fail 'a report with nowhere to go', qr/cannot write the report/, '--report', scratch('no/report'), qw(-- busybox);
both_fail 'nothing to do', qr/give a script/;
both_fail 'a program without --', qr/put -- before a program/, 'build/t/portable';
both_fail 'a script after --', qr/leave out the --/, '--', script('');
both_fail 'C source', qr/compile it first/, 'guest/bank.c';
both_fail 'a dash from a word processor', qr/typographic dash/, "\xe2\x80\x93seed", qw(1 -- busybox);
fails_with capture($DejaVM::executable, './bank'), 125, qr{dejavm run -- \./bank}, 'no command';
like dejavm('check', script(''), qw(--leak tsc))->{err}, qr/warning: --leak goes to the script/, 'an option that comes late';
is dejavm('run', script('assert(arg[1] == "--seed")'), qw(--seed 1))->{err}, '', 'unless the script knows it';
fails_with dejavm(qw(check --runs 1 -- busybox)), 2, qr/at least 2/, 'too few runs';
fails_with capture($DejaVM::executable, 'chek'), 125, qr/did you mean 'check'/, 'a misspelt command';

both_fail 'a missing script', qr/missing.lua/, scratch('missing.lua');
both_fail 'a syntax error', qr/script\d+.lua:2: /, script('x = = 1');
both_fail 'a Lua error', qr/script\d+.lua:2: broken/, script('error "broken"');
both_fail 'an unknown key', qr/lua:2: .*did you mean 'seed'/, script('dejavm.machine{ sead = 1 }');
both_fail 'a colon', qr/with a dot, not a colon/, script('dejavm:machine{ program = "busybox" }');

my $no_kvm = { env => { DEJAVM_KVM_DEVICE => scratch('no-kvm') } };
both_fail 'a missing KVM', qr/kvm engine needs .*no-kvm.*No such file/, $no_kvm, qw(--engine kvm -- build/t/portable);
like capture($no_kvm, $DejaVM::executable, 'doctor')->{out}, qr/no-kvm.*No such file/, 'the doctor says so too';

my @soon = qw(--timeout 300ms);
fails_with dejavm('run', @soon, script('while true do end')), 124, qr/timed out/, 'an endless script';
fails_with dejavm('run', @soon, script('while true do pcall(coroutine.wrap(function() while true do end end)) end')),
    124, qr/timed out/, 'an endless coroutine';

SKIP: {
    skip engine_problem(), 1 if engine_problem();
    my $machine = 'local vm = dejavm.machine{ program = "build/t/portable" }';
    both_fail 'a closed handle', qr/lua:2: the machine is closed/, script("$machine vm:close() vm:run()");
    both_fail 'a wild address', qr/lua:2: cannot read 8 bytes at address 0x10/, script("$machine vm:read(16, 8)");
    both_fail 'too little memory', qr/raise --memory/, qw(--memory 1M -- busybox);
    fails_with dejavm(qw(run -- build/t/endings wild_write)), 139, qr/0x1234, which is not mapped/, 'a wild pointer';
    for my $mode (qw(endless endless_calls)) {
        my $result = reported('run', @soon, qw(-- build/t/endings), $mode);
        fails_with $result, 124, qr/timed out/, "run, $mode";
        is $result->{report}{status}, 124, "run, $mode: the report";
        fails_with dejavm('check', @soon, qw(-- build/t/endings), $mode), 2, qr/timed out/, "check, $mode";
    }
}

my $help = capture($DejaVM::executable, '--help');
is $help->{status}, 0, '--help succeeds';
like $help->{out}, qr/$_/, "--help has $_" for qw(run check doctor --seed --leak --timeout 124);

done_testing;
