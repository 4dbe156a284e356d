# The tests that hold for any engine, once more on the interpreter and with no KVM to fall back on.
use v5.36;
use lib 't/lib';
use DejaVM;
use Test::More;

local $ENV{DEJAVM_KVM_DEVICE} = scratch('no-kvm');
local $ENV{TEST_ENGINE} = 'interp';
local $ENV{TEST_RUNS} = $ENV{TEST_RUNS} // 2;

tap_passes(capture('t/run', "t/$_"), "t/$_")
    for qw(sim/api.lua sim/faults.lua checker/check.t cli/errors.t vmm/busybox.t vmm/loader.t vmm/programs.t
        vmm/snapshots.lua vmm/threads.t);

$DejaVM::engine = 'auto';
my $bank = dejavm(qw(run -- build/guest/bank 1));
is_deeply [$bank->{status}, $bank->{err}], [0, ''], 'the default engine does without KVM, and without a word';
is dejavm(qw(check -- build/guest/bank))->{status}, 0, 'and so does the checker';

done_testing;
