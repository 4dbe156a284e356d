# A sample of the leak matrix, and whether its judge can tell a wrong verdict.
use v5.36;
use lib 't/lib';
use DejaVM;
use Test::More;

$DejaVM::engine = 'soft';

my $out = scratch('matrix');
my $run = capture($DejaVM::executable, qw(run experiments/leak-matrix/main.lua --quick --out), $out);
is $run->{status}, 0, 'it runs' or diag $run->{err};
is_deeply [ $run->{out} =~ /^met +(\S+) shows/mg ], [qw(flags tsc dirty pairs)], 'each leak is located';
like $run->{out}, qr/^met +0 of \d+ replays diverged/m, 'the soak is clean';
like slurp("$out/leaky-boat.csv"), qr/^ls,0,1,0,.*\nls,\d\d,1,1,/m, 'the boat floats once it is plugged';

# The leak lets a value in at all three sites. It cannot change the first result, which is exactly zero.
my $estimates = compile('estimates', '-static', scratch('estimates.c', <<'END'));
#define ESTIMATE(label, x) __asm__ volatile(#label ": rcpps %0, %0" : "+x"(x))
typedef float vector __attribute__((vector_size(16)));
int main(void) {
    vector a = {0}, b = {3, 5, 7, 9}, c = b;
    a += __builtin_inff();
    ESTIMATE(harmless, a);
    ESTIMATE(first, b);
    ESTIMATE(later, c);
    return 0;
}
END

# Each call has the VMM write to a page that the guest leaves alone.
my $answers = compile('answers', '-static', scratch('answers.c', <<'END'));
#include <sys/utsname.h>
_Alignas(4096) union { struct utsname system; char page[4096]; } first, later;
int main(void) { return uname(&first.system) + uname(&later.system); }
END

# Gives the judge a verdict for each symbol, and returns the symbols that it accepts.
sub accepted ($program, $leak, @symbols) {
    my $judged = dejavm('run', script(<<~'END'), $program, $leak, @symbols);
        local judge = dofile "experiments/leak-matrix/truth.lua" ({ words = { arg[1] } }, arg[2])
        local vm = dejavm.machine { program = arg[1] }
        for i = 3, #arg do
          local address = ("0x%x"):format(vm:symbol(arg[i]))
          print(judge({ rip = address, memory = { { address = address } } }, "soft") and arg[i] or "")
        end
        END
    diag $judged->{err} if $judged->{status};
    return [ split ' ', $judged->{out} ];
}

is_deeply accepted($estimates, qw(rcpps main harmless first later)), ['first'], 'only the first site that changes the run counts';
is_deeply accepted($answers, qw(dirty first later)), ['first'], 'and only the first page that is lost';

done_testing;
