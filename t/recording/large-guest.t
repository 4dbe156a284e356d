# Checkpoints and hashes keep no second copy of a guest's memory, and `info` describes a file of snapshots.
use v5.36;
use lib 't/lib';
use DejaVM;
use Test::More;

my @GUEST = qw(--engine soft -- build/t/filler 400);
my ($recording, $peak) = (scratch('large.rec'), scratch('peak'));

sub peak_kib (@words) {
    my $run = capture('sh', '-c', 'exec "$@" </dev/null', 'sh', '/usr/bin/time', '-f', '%M', '-o', $peak,
        $DejaVM::executable, @words, @GUEST);
    is $run->{out}, "515 nothing\n", "$words[0] runs the guest";
    return slurp($peak) + 0;
}

my $plain = peak_kib('run');
cmp_ok peak_kib('run', '--report', scratch('report')), '<', 1.2 * $plain, '--report adds little memory';
cmp_ok peak_kib('record', '-o', $recording), '<', 1.25 * $plain, 'so does recording';

# This run reads input, and so its recording must hold the state before that, which no checkpoint has kept.
my @reader = (@GUEST[ 0 .. 3 ], 100, 'reads');
is capture('sh', '-c', 'echo old | "$@"', 'sh', $DejaVM::executable, qw(record -o), $recording, @reader)->{out},
    "515 old\n", 'a guest that has rewritten its memory is recorded';
is capture($DejaVM::executable, 'replay', $recording, '--input', scratch('input', "new\n"))->{out}, "515 new\n",
    'and replayed on new input';

my $file = scratch('two.snapshots');
dejavm('run', script(<<"END"));
local vm = dejavm.machine { program = "build/t/writers" }
vm:run { mark = "before" }
local first = vm:snapshot()
vm:run { mark = "after" }
dejavm.save("$file", { first = first, second = vm:snapshot() })
END
like capture($DejaVM::executable, 'info', $file)->{out},
    qr/^snapshots +2\n +first: program at .*\n +second: program at .*, 1[45]\d{5} bytes of its own, after first$/m,
    'info lists the snapshots of a file';

done_testing;
