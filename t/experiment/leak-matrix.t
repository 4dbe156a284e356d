# A sample of the leak matrix, and whether its judge can tell a wrong verdict.
use v5.36;
use lib 't/lib';
use Checker;
use DejaVM;
use Test::More;

$DejaVM::engine = 'soft';

my $out = scratch('matrix');
my $run = capture($DejaVM::executable, qw(run experiments/leak-matrix/main.lua --quick --out), $out);
is $run->{status}, 0, 'it runs' or diag $run->{err};
is_deeply [ $run->{out} =~ /^met +(\S+) shows/mg ], [qw(flags tsc dirty pairs)], 'each leak is located';
like $run->{out}, qr/^met +0 of \d+ replays diverged/m, 'the soak is clean';
like slurp("$out/leaky-boat.csv"), qr/^ls,0,1,0,.*\nls,\d\d,1,1,/m, 'the boat floats once it is plugged';

my $verdict = divergence(qw(--leak tsc -- build/lab/tsc))->{rip};
my $judged = dejavm('run', script(<<'END'), $verdict);
local judge = dofile "experiments/leak-matrix/truth.lua" ({ words = { "build/lab/tsc" } }, "tsc")
print(judge { rip = arg[1] }, judge { rip = ("0x%x"):format(tonumber(arg[1]) + 2) })
END
is $judged->{out}, "true\tfalse\n", 'the instruction after the planted one is a miss' or diag $judged->{err};

done_testing;
