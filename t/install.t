# An installed DejaVM needs nothing from the checkout.
use v5.36;
use lib 't/lib';
use Cwd 'getcwd';
use DejaVM;
use Test::More;

my $prefix = scratch('some prefix');
delete @ENV{qw(MAKEFLAGS MAKELEVEL)};
is capture(qw(make install), "PREFIX=$prefix")->{status}, 0, 'make install';

my $checkout = getcwd;
chdir '/' or die "cannot leave the checkout: $!";
$DejaVM::executable = "$prefix/bin/dejavm";
is dejavm('run', script('print(dejavm.size "1K")'))->{out}, "1024\n", 'it runs a script';

my $source = scratch('own.c', qq{#include <dejavm.h>\nint main(void) { dejavm_mark("here"); return 4; }\n});
is capture(qw(cc -static -Wall -Werror -I), "$prefix/include", '-o', scratch('own'), $source)->{status}, 0,
    'a guest builds with its header';
SKIP: {
    skip engine_problem(), 3 if engine_problem();
    is dejavm('run', '--', scratch('own'))->{status}, 4, 'it runs that guest';
    is dejavm('check', '--', scratch('own'))->{status}, 0, 'and checks it';
    is capture($DejaVM::executable, 'doctor')->{status}, 0, 'the doctor carries its own guest';
}
chdir $checkout or die "cannot return to the checkout: $!";

done_testing;
