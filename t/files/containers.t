# --root with owners and modes, and with container images as `docker save` and OCI tools write them.
use v5.36;
use lib 't/lib';
use Archive::Tar;
use Archive::Tar::Constant;
use DejaVM;
use Digest::SHA 'sha256_hex';
use IO::Compress::Gzip 'gzip';
use JSON::PP;
use Project;
use Test::More;

sub layer (@members) {
    my $tar = Archive::Tar->new;
    $tar->add_data($_->[0], $_->[1], { mode => 0755, uid => 0, gid => 0, %{ $_->[2] // {} } }) for @members;
    return $tar->write;
}

my @layers = (
    layer(['bin/busybox', slurp(on_path('busybox'))], ['bin/sh', '', { type => HARDLINK, linkname => 'bin/busybox' }],
        ['etc/passwd', "root:x:0:0::/root:/bin/sh\napp:x:70:71::/srv:/bin/sh\n"], ['etc/group', "app:x:71:\nextra:x:72:app\n"],
        ['srv', '', { type => DIR, uid => 70, gid => 71, mode => 0750 }], ['srv/key', "key\n", { uid => 70, mode => 0600 }],
        ['etc/private', "private\n", { mode => 0600 }], map { ["data/$_", ''] } qw(gone kept old/a)),
    layer(['data/old/new', ''], ['data/old/.wh..wh..opq', ''], ['data/.wh.gone', ''], ['start', "#!/bin/sh\necho start\nexec \"\$@\"\n"]),
);
my $look = 'id -u; id -G; pwd; echo $WORD $HOME; stat -c "%u:%g %a" . key; cat key /etc/private; find /data -type f | sort; stat -c %h /bin/sh';
my $config = encode_json { architecture => 'amd64', config => {
    Entrypoint => ['/start'], Cmd => [qw(sh -c), $look], User => 'app', Env => ['PATH=/bin', 'WORD=a=b'], WorkingDir => '/srv' } };
my $expected = "start\n70\n71 72\n/srv\na=b /srv\n70:71 750\n70:0 600\nkey\n/data/kept\n/data/old/new\n2\n";

my $saved = project('saved', 'c.json' => $config, 'a/layer.tar' => $layers[0], 'b/real.tar' => $layers[1],
    'manifest.json' => encode_json [{ Config => 'c.json', Layers => ['a/layer.tar', 'b/layer.tar'] }]);
symlink 'real.tar', "$saved/b/layer.tar" or die $!;

my $layout = project('layout', 'oci-layout' => '{"imageLayoutVersion": "1.0.0"}');
sub blob ($content, %more) {
    fill($layout, 'blobs/sha256/' . sha256_hex($content) => $content);
    return { digest => 'sha256:' . sha256_hex($content), size => length $content, %more };
}
my $manifest = encode_json { config => blob($config), layers => [map { gzip \$_, \my $packed; blob($packed) } @layers] };
fill($layout, 'index.json' => encode_json { manifests => [blob(encode_json { manifests => [
    blob('{}', platform => { os => 'linux', architecture => 'arm64' }), blob($manifest, platform => { os => 'linux', architecture => 'amd64' }),
] })] });
capture(qw(tar -czf), "$_.tar.gz", '-C', $_, '.') for $saved, $layout;

my $folder = project('project', file => "file\n");
is run_in($folder, qw(run --root), $_)->{out}, $expected, 'an image, as ' . s{.*/}{}r for "$saved.tar.gz", $layout, "$layout.tar.gz";
is run_in($folder, qw(run --user 0 --env WORD=c --root), $layout, qw(-- sh -c), 'echo $WORD; cat /etc/private /project/file')->{out},
    "start\nc\nprivate\nfile\n", 'the user gives another command, user and variable';
fails_with run_in($folder, qw(run --user nobody --root), $layout), 125, qr/no user 'nobody' in the root's/, 'a user that it lacks';

scratch('flat.tar', $layers[0]);
is run_in($folder, qw(run --user app --root), scratch('flat.tar'), qw(-- sh -c), 'pwd; cat /srv/key /etc/private; ls /usr/bin')->{out},
    "/project\nkey\n", "a plain archive keeps its owners too, and has none of the host's software";
fails_with run_in($folder, qw(run --root), scratch('flat.tar')), 125, qr/no command of its own/, 'and needs a command';

unlink "$saved/a/layer.tar";
fails_with run_in($folder, qw(run --root), $saved), 125, qr{lacks its part .a/layer.tar}, 'a missing layer';
fill($saved, 'c.json' => '{"architecture": "arm64"}');
fails_with run_in($folder, qw(run --root), $saved), 125, qr/an image for arm64/, 'another CPU';
fill($saved, 'manifest.json' => encode_json [({ Layers => [] }) x 2]);
fails_with run_in($folder, qw(run --root), $saved), 125, qr/holds 2 images/, 'two images';

done_testing;
