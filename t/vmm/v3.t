# A program that was built for x86-64-v3 gives its native output under every command.
use v5.36;
use lib 't/lib';
use DejaVM;
use Gdb;
use LinuxGuest;
use Test::More;

my $has_v3 = !grep { slurp('/proc/cpuinfo') !~ / $_\b/ } qw(avx2 fma bmi2 f16c aes sha_ni);

for my $command ([qw(-- build/t/busy 40)], [qw(--linux -- build/t/busy 40 kernel)]) {
    subtest "@$command" => sub {
        my $run = dejavm('run', @$command);
        like $run->{out}, qr/^\p{AHex}{16} after \d+ faults$/, 'it runs';
        SKIP: {
            skip 'this host lacks a part of x86-64-v3', 1 if !$has_v3;
            is $run->{out}, capture(grep { !/^--/ } @$command)->{out}, 'as it does natively';
        }
        is dejavm(qw(record -o), scratch('busy.rec'), @$command)->{out}, $run->{out}, 'it is recorded';
        is dejavm('replay', scratch('busy.rec'))->{out}, $run->{out}, 'and replayed';
        like capture($DejaVM::executable, 'info', scratch('busy.rec'))->{out}, qr/^cpu:? +x86-64-v3$/m, 'with its model';
        is dejavm('check', @$command)->{status}, 0, 'it is checked';
        is dejavm(qw(explore --runs 3 --out), scratch('explored' . @$command), @$command)->{status}, 0, 'and explored';
        is dejavm(qw(run --cpu x86-64-v2), @$command)->{status}, 132, 'x86-64-v2 lacks its instructions';
    };
}

dejavm(qw(record -o), scratch('vectors.rec'), qw(-- build/t/busy 1));
my $said = debug(scratch('vectors.rec'), 'break printf', 'continue',
    map({ "set var \$ymm5.v4_int64[$_] = $_ + 1" } 0 .. 3), 'print $ymm5.v4_int64');
like $said->{all}, qr/= \{1, 2, 3, 4\}/, 'gdb shows and changes the YMM registers';
fails_with dejavm(qw(run --cpu x86-64-v4 -- true)), 125, qr/x86-64-v3/, 'another model';

done_testing;
