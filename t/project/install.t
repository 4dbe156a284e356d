# An installed DejaVM needs nothing from the checkout, and can be removed again.
use v5.36;
use lib 't/lib';
use DejaVM;
use Installed;
use Test::More;

sub files_under ($top) {
    return [map { substr $_, 1 + length $top } grep { -l || !-d } paths_under($top)];
}

# A second checkout, which is gone by the time the installation is used.
my $checkout = scratch('mon dépôt');
mkdir $checkout;
capture(qw(cp -a), (grep { $_ ne 'build' } glob '*'), $checkout);
capture(qw(cp -a --parents), (map {"build/$_"} qw(dejavm guest lab packaging)), $checkout);
capture(qw(chmod -R go=), $checkout);
my @there = ('-C', $checkout, qw(--assume-old build/dejavm));

my $prefix = scratch("Zoë's prefix");
make 'install', @there, "PREFIX=$prefix";
mkdir scratch($_) for qw(clash clash/lib);
symlink $checkout, scratch('clash/lib/dejavm');
like capture(qw(make install), @there, 'PREFIX=' . scratch('clash'))->{err}, qr/is this checkout; choose another PREFIX/,
    'the checkout is not installed over itself';
capture(qw(rm -rf), $checkout);

ok -s "$prefix/$_", "it installs $_" for qw(
    share/man/man1/dejavm.1 share/bash-completion/completions/dejavm share/zsh/site-functions/_dejavm
    lib/dejavm/lua/meta/core.lua
);
is_usable_by_all($prefix);
links_resolve("$prefix/$_") for qw(lib/dejavm share/doc/dejavm);
installation_works($prefix);

my $source = scratch('own.c', qq{#include <dejavm.h>\nint main(void) { dejavm_mark("here"); return 4; }\n});
is capture(qw(cc -static -Wall -Werror -I), "$prefix/include", '-o', scratch('own'), $source)->{status}, 0,
    'a guest builds with its header';
is capture("$prefix/bin/dejavm", qw(run --engine soft --), scratch('own'))->{status}, 4, 'it runs that guest';
is capture("$prefix/bin/dejavm", 'doctor')->{status}, 0, 'the doctor carries its own guest';

my $installed = files_under($prefix);
scratch("Zoë's prefix/lib/dejavm/docs/old.md", 'of another version');
scratch("Zoë's prefix/lib/dejavm/manifest", slurp("$prefix/lib/dejavm/manifest") . "lib/dejavm/docs/old.md\n");
make 'install', "PREFIX=$prefix";
is_deeply files_under($prefix), $installed, 'an upgrade leaves nothing of the old version';

my @own = qw(bin/other lib/dejavm/lab/tsc/notes.txt);
scratch("Zoë's prefix/$_", 'mine') for @own;
like make('uninstall', "PREFIX=$prefix")->{out}, qr/holds files that were not installed/, 'it says what stays';
is_deeply files_under($prefix), \@own, "only the user's files are left";
like capture(qw(make uninstall), "PREFIX=$prefix")->{err}, qr/not installed in \Q$prefix/, 'there is no more to remove';

my $stage = scratch('à part');
{
    local $ENV{HOME} = '/home/someone';
    make 'install', "DESTDIR=$stage", 'PREFIX=~/.local';
}
is_deeply files_under($stage), [map {"home/someone/.local/$_"} @$installed], 'DESTDIR, and a tilde in PREFIX';
make 'uninstall', "DESTDIR=$stage", 'PREFIX=/home/someone/.local';
is_deeply [grep /dejavm/, map { substr $_, length $stage } paths_under($stage)], [], 'no file or folder is left';

done_testing;
