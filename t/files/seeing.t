# What a guest sees of the host, and what it does not.
use v5.36;
use lib 't/lib';
use DejaVM;
use Project;
use Test::More;

my $home = project('home', secret => "secret\n", '.ssh/key' => "key\n", 'bin/own' => "#!/bin/sh\necho own\n",
    '.tool/bin/tool' => qq{#!/bin/sh\ncat "\$(dirname "\$0")/../share/data"\n}, '.tool/share/data' => "data\n",
    '.tool/credentials' => "token\n", '.tool/share/private' => "private\n", '.local/share/diary' => "diary\n",
    'apps/linked/bin/linked' => "#!/bin/sh\necho linked\n", 'work/other/file' => "other\n", 'work/project/file' => "file\n");
my $folder = "$home/work/project";
chmod 0600, "$home/.tool/share/private";
mkdir "$home/.local/bin" and symlink "$home/apps/linked/bin/linked", "$home/.local/bin/linked" or die $!;
symlink "$home/secret", "$folder/absolute" and symlink '../other', "$folder/relative" or die $!;
my $user = { env => { HOME => $home, PATH => "$home/bin:$home/.tool/bin:$home/.local/bin:/usr/bin:/bin" } };

# Gives the output of a shell line in Linux, with BusyBox's cat, and that of the same cat without a kernel.
sub seen (@arguments) {
    my $path = pop @arguments;
    my $linux = run_in($folder, $user, 'run', @arguments, qw(-- sh -c), "cat $path")->{out};
    my $alone = run_in($folder, $user, qw(run --clock exits), @arguments, qw(-- busybox sh -c), "read x < $path && echo \$x")->{out};
    return $linux eq $alone ? $linux : "Linux saw '$linux', and a program guest '$alone'";
}

subtest 'by default' => sub {
    is run_in($folder, $user, qw(run -- sh -c), 'pwd; own; tool; linked')->{out}, "/project\nown\ndata\nlinked\n", 'the commands on PATH run';
    is seen($_), "file\n", "the project, as $_" for 'file', '/project/file', "$folder/file";
    is seen("$home/.tool/share/data"), "data\n", 'an installation';
    is seen('/etc/debian_version'), slurp('/etc/debian_version'), 'public settings' if -e '/etc/debian_version';
    my @hidden = (map({ "$home/$_" } qw(secret .ssh/key .tool/credentials .tool/share/private .local/share/diary work/other/file)),
        qw(absolute relative/file ../other/file /etc/shadow /etc/machine-id));
    is run_in($folder, $user, qw(run -- sh -c), "cat @hidden")->{out}, '', 'nothing else';
    is seen($_), '', "nor without a kernel: $_" for "$home/secret", 'absolute', 'relative/file';
    is run_in($folder, $user, qw(run -- cat absolute))->{out}, '', 'a link does not lead out when it is an argument';
    is run_in($home, $user, qw(run -- sh -c), 'cat secret; tool')->{out}, "secret\ndata\n", 'home can be the project';
    is run_in(scratch(''), $user, qw(run -- sh -c), 'cat home/secret')->{out}, '', 'but is left out of a project above it';
};

subtest 'what is given' => sub {
    is seen('--with', "$home/secret", 'absolute'), "secret\n", '--with';
    is seen(qw(--with ../other), $_), "other\n", "a folder beside the project, as $_" for '../other/file', 'relative/file', "$home/work/other/file";
    is seen('--mount', "$home/.ssh=/data/keys", '/data/keys/key'), "key\n", '--mount';
    is seen('--mount', "$home/secret=file", 'file'), "secret\n", 'over a file of the project';
    is run_in($folder, $user, qw(run -- cat ../other/file))->{out}, "other\n", 'a file that is an argument';
    is run_in($folder, $user, qw(run --with .. -- sh -c), "echo new > $folder/file; cat file ../other/file")->{out}, "new\nother\n",
        'the folder above';
    fails_with run_in($folder, qw(run --mount), $_->[0], qw(-- true)), 125, $_->[1], "--mount $_->[0]"
        for ['file', qr/SOURCE=TARGET/], ['none=/x', qr/none: No such file/], ['file=/', qr/--root/], ['file=/proc/x', qr/its own/];
};

subtest 'a missed path is named' => sub {
    my %named = ("cat $home/.ssh/key" => "$home/.ssh/key", 'cat absolute 2>&1' => "$home/secret", 'cat ../other/file' => '../other/file');
    like run_in($folder, $user, qw(run -- sh -c), $_)->{err}, qr/^dejavm: .*add --with \Q$named{$_}\E$/m, $_ for sort keys %named;
    is run_in($folder, $user, qw(run -- sh -c), "cat $home/secret 2>&1; true")->{err}, '', 'not if the command succeeds';
    is run_in($folder, $user, qw(run -- sh -c), "cat $home/none 2>&1")->{err}, '', 'nor if the host lacks it too';
};

subtest '--user, --date and --env' => sub {
    my $who = 'echo $(id -u) $(id -g) $(id -un); touch new ~/new; echo out > /dev/stdout; touch /etc/new || echo refused';
    is run_in($folder, qw(run --user), $_->[0], qw(-- sh -c), $who)->{out}, "$_->[1]\nout\nrefused\n", "--user $_->[0]"
        for [nobody => '65534 65534 nobody'], [1234 => '1234 1234 user1234'], ['1234:77' => '1234 77 user1234'], [daemon => '1 1 daemon'];
    fails_with run_in($folder, qw(run --user no-such-user -- true)), 125, qr/no user 'no-such-user'/, 'an unknown user';
    fails_with run_in($folder, qw(run --user 1:2:3 -- true)), 125, qr/UID:GID/, 'a malformed one';
    for my $guest ('busybox', 'env') {
        my @date = ($guest, qw(date +%FT%R));
        is run_in($folder, qw(run --date), $_->[0], '--', @date)->{out}, "$_->[1]\n", "--date $_->[0] for $guest"
            for ['2026-01-31', '2026-01-31T00:00'], ['2000-02-29 23:59', '2000-02-29T23:59'];
    }
    fails_with run_in($folder, qw(run --date), $_, qw(-- true)), 125, qr/--date must/, "--date $_" for qw(2026-02-30 31.01.2026 1960-01-01);
    is run_in($folder, qw(run --date 1975-01-01 -- sh -c), 'touch new; [ new -nt file ] && echo later')->{out}, "later\n", 'files lie in the past';
    is run_in($folder, qw(check --date now -- busybox date))->{status}, 0, 'now is one date for all replays';
    is run_in($folder, { env => { WORD => 'a=b' } }, qw(run --env WORD -- printenv WORD))->{out}, "a=b\n", '--env NAME';
    fails_with run_in($folder, qw(run --env NOT_SET_HERE -- true)), 125, qr/NOT_SET_HERE is not set/, 'a variable that is not set';
    is run_in($folder, 'run', script(<<~'LUA'))->{out}, "65534 2030 other\n0\n1\n", 'a world has them too';
        local world = dejavm.world { date = "2030-01-01", user = "nobody", mounts = { ["/m"] = "../other" },
          nodes = { a = { commands = { { "true", user = "daemon" } } } } }
        for _, command in ipairs { "echo $(id -u) $(date +%Y) $(cat /m/file)", { "id", "-u", user = "0" }, { "id", "-u", user = "daemon" } } do
          io.write(world.nodes.a:start(command):wait().stdout)
        end
        LUA
};

done_testing;
