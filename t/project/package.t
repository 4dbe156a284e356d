# The Debian package, which is unpacked and never installed.
use v5.36;
use lib 't/lib';
use DejaVM;
use Installed;
use Test::More;

plan skip_all => 'this needs dpkg-dev' if capture(qw(dpkg-shlibdeps --version))->{status};

my ($version) = capture($DejaVM::executable, '--version')->{out} =~ /^dejavm (\S+)$/;
my ($package, $again) = map { scratch("$_/dejavm_${version}_amd64.deb") } 'mes paquets', 'again';
local $ENV{DPKG_DEB_COMPRESSOR_TYPE} = 'none';    # xz would take most of the time
make 'deb', 'DEB_DIRECTORY=' . scratch($_) for 'mes paquets', 'again';
ok slurp($package) eq slurp($again), 'a second build gives the same bytes';

my %field = capture(qw(dpkg-deb --field), $package)->{out} =~ /^(\S+): (.*)/mg;
is "@field{qw(Package Version Architecture)}", "dejavm $version amd64", 'its name';
like $field{Depends}, qr/(^|, )$_\b/, "it depends on $_" for qw(libc6 liblua5.4-0 libzydis[\d.]+ apt busybox);
like $field{'Built-Using'}, qr/^glibc \(= .*, lua-dkjson \(= .*, musl \(= /, 'it names what is linked in';
is_deeply [grep { !m{^\S+ root/root .* \./(usr/.*)?$} } split /\n/, capture(qw(dpkg-deb --contents), $package)->{out}], [],
    "everything is root's, and under /usr";

my $root = scratch('unpacked');
is capture(qw(dpkg-deb --raw-extract), $package, $root)->{status}, 0, 'it unpacks';
is capture(qw(sh -c), 'cd "$0" && md5sum --quiet --check DEBIAN/md5sums', $root)->{status}, 0, 'its checksums hold';
like capture('zcat', "$root/usr/share/man/man1/dejavm.1.gz")->{out}, qr/^\.TH DEJAVM 1 .*\Q$version/m, 'the manual page';
like slurp("$root/usr/share/doc/dejavm/copyright"), qr/dkjson.*musl.*LGPL/s, 'the copyright file';
ok -s "$root/usr/$_", "it has $_"
    for qw(include/dejavm.h share/bash-completion/completions/dejavm share/zsh/vendor-completions/_dejavm);
like capture(qw(readelf --segments), "$root/usr/bin/dejavm")->{out}, qr/GNU_RELRO/, 'stripping keeps its protection';
is_usable_by_all("$root/usr");
links_resolve("$root/usr/share/doc/dejavm");
installation_works("$root/usr");

done_testing;
