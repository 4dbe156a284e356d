# Which kernel a host gets. Apt is a stand-in here, whose packages hold a tiny kernel.
use v5.36;
use lib 't/lib';
use DejaVM;
use IO::Compress::Gzip 'gzip';
use Project;
use Test::More;

my $tools = project('tools',
    'apt-cache' => qq{#!/bin/sh\nfor name; do :; done\ncat "\$PACKAGES/\$(echo "\$name" | tr -d '^\$[]')" 2>/dev/null\n},
    'apt-get' => qq{#!/bin/sh\nfor name; do [ ! -e "\$PACKAGES/\$name.deb" ] || cp "\$PACKAGES/\$name.deb" .; done\n});

sub bzimage ($release) {
    gzip \(slurp('build/t/fuzz/kernel') . "Linux version $release (someone)"), \my $payload;
    my $header = "\0" x 1024;
    substr $header, $_->[0], length $_->[1], $_->[1] for [0x1f1, "\1"], [0x202, "HdrS\x0f\2"], [0x248, pack 'VV', 0, length $payload];
    return $header . $payload;
}

sub modules ($release) {
    return map { ("usr/lib/modules/$release/$_.ko" => 'a module') } qw(virtio_mmio virtio_blk virtiofs overlay);
}

sub add_package ($folder, $name, $depends, @files) {
    fill($folder, $name => "Package: $name\nDepends: $depends\nFilename: $name.deb\n");
    within(project("$name.files", @files), qw(sh -c), 'tar -cf ../data.tar . && cd .. && ar rc "$0" data.tar', "$folder/$name.deb");
}

sub add_kernel ($folder, $release) {
    add_package($folder, "linux-image-$release", 'kmod', "boot/vmlinuz-$release" => bzimage($release), modules($release));
}

my $name_it = script('print((require("dejavm.image.kernel").load(arg[1]).name:match "%S+"))');

sub kernel_of ($folder, @release) {
    my %variables = (PACKAGES => $folder, PATH => "$tools:$ENV{PATH}", DEJAVM_CACHE => "$folder/cache");
    return capture({ env => \%variables }, $DejaVM::executable, 'run', $name_it, @release);
}

my ($pinned) = slurp('docs/linux.md') =~ /^\| Debian 13 \|.*`(.*)`/m;
my ($stable, $sid) = (scratch('stable'), scratch('sid'));
add_kernel($stable, $_) for $pinned, '6.99.1-cloud-amd64';
add_package($stable, 'linux-image-cloud-amd64', 'linux-image-6.99.1-cloud-amd64 (= 1)');
is kernel_of($stable)->{out}, "$pinned\n", 'the pinned release is the default, although there is a newer';
is kernel_of($stable, $_)->{out}, "6.99.1-cloud-amd64\n", "the release $_" for qw(6.99.1 6.99.1-cloud-amd64);
is_deeply kernel_of($stable), { status => 0, out => "$pinned\n", err => '' }, 'which leaves the default in the cache';
fails_with kernel_of($stable, '5.0.0-1'), 125, qr/cannot fetch the kernel 5.0.0-1-cloud-amd64/, 'a release that apt lacks';

my $release = '7.2.1+deb14-cloud-amd64';
add_package($sid, 'linux-image-cloud-amd64', "linux-image-$release (= 1)");
add_package($sid, "linux-image-$release", "linux-base-$release (= 1), linux-binary-$release (= 1), linux-modules-$release (= 1)");
add_package($sid, "linux-binary-$release", 'kmod', "usr/lib/modules/$release/vmlinuz" => bzimage($release));
add_package($sid, "linux-modules-$release", 'kmod', modules($release));
is kernel_of($sid)->{out}, "$release\n", 'without it, the newest, which may be in several packages';

SKIP: {
    skip 'a mount namespace cannot be made here', 3 if capture(qw(unshare -rm true))->{status};
    my $without_apt = sub ($boot) {
        capture({ env => { DEJAVM_CACHE => "$boot/cache" } }, qw(unshare -rm sh -ec),
            'mount --bind "$0" /boot; [ ! -d /lib/modules ] || mount -t tmpfs none /lib/modules; PATH=/nonexistent; exec "$@"',
            $boot, $DejaVM::executable, 'run', $name_it);
    };
    fails_with $without_apt->(project('none')), 125, qr/none installed.*install (one with `|your system's kernel)/, 'no apt and no kernel';
    my $boot = project('boot', map({ ("vmlinuz-$_" => bzimage($_)) } qw(6.9.0 6.10.0 6.11.0)), map { s/^usr.//r } map { modules($_) } qw(6.9.0 6.10.0));
    is $without_apt->($boot)->{out}, "6.10.0\n", 'the newest installed kernel that has its modules';
}

done_testing;
