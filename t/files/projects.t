# A user's own project gives its native result, with no option but --export.
use v5.36;
use lib 't/lib';
use DejaVM;
use Project;
use Test::More;

# Runs a command in DejaVM and then natively, and compares the two.
sub is_native ($folder, $name, @command) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my $options = ref $command[0] ? shift @command : {};
    my ($guest, $host) = (run_in($folder, $options, qw(run --), @command), within($folder, $options, @command));
    is_deeply [@$guest{qw(status out)}], [@$host{qw(status out)}], $name or diag $guest->{err};
    return $host;
}

subtest 'make' => sub {
    my $folder = project('make', Makefile => "test: prog\n\t./prog\nprog: prog.c\n\tcc -MD -o prog prog.c\n-include prog.d\n",
        'prog.c' => qq{#include <stdio.h>\nint main(void) { puts("old"); }\n});
    is is_native($folder, 'a first build', qw(make test))->{out} =~ tr/\n//, 3, 'which compiles';
    is is_native($folder, 'nothing to do', qw(make test))->{out}, "./prog\nold\n", 'which does not';
    utime 1e9, 1e9, "$folder/prog";
    fill($folder, 'prog.c' => qq{#include <stdio.h>\nint main(void) { puts("broken"); return 1; }\n});
    is is_native($folder, 'after an edit', qw(make test))->{status}, 2, 'which fails';
};

subtest 'pytest' => sub {
    my $folder = project('pytest', 'sums.py' => "import numpy\ndef total(n): return int(numpy.arange(n).sum())\n",
        'test_sums.py' => "import sums\ndef test_right(): assert sums.total(4) == 6\ndef test_wrong(): assert sums.total(4) == 7\n");
    my $result = run_in($folder, qw(run --export out/junit.xml -- /usr/bin/python3 -m pytest -q --junitxml out/junit.xml));
    like "$result->{status} $result->{out}", qr/^1 .*1 failed, 1 passed/s, 'with numpy and a local module';
    like slurp("$folder/out/junit.xml"), qr/failures="1".*tests="2".*assert 6 == 7/s, 'and its JUnit file';
};

subtest 'a virtual environment' => sub {
    my $folder = project('venv');
    within($folder, qw(/usr/bin/python3 -m venv --without-pip .venv));
    fill((glob "$folder/.venv/lib/*/site-packages")[0], 'own.py' => "word = 'installed'\n");
    my @print = ('-c', 'import own; print(own.word, own.__cached__[-4:])');
    is is_native($folder, 'by its path', '.venv/bin/python', @print)->{out}, "installed .pyc\n", 'which finds its package';
    my $active = { env => { PATH => "$folder/.venv/bin:/usr/bin:/bin" } };
    is_native($folder, 'activated', $active, 'python', @print);
    is_native($folder, 'activated, and started by a shell', $active, qw(sh -c), 'python "$@"', 'sh', @print);
    is_native(project('beside'), 'outside the project', $active, qw(sh -c), 'python "$@"', 'sh', @print);
    unlike run_in($folder, qw(run -- .venv/bin/python), @print)->{err}, qr/wrote files/, 'a compiled module stays valid';
    fill((glob "$folder/.venv/lib/*/site-packages")[0], 'own.py' => "word = 'rewritten'\n");
    is is_native($folder, 'unless its source has changed', '.venv/bin/python', @print)->{out}, "rewritten .pyc\n", 'as here';
};

subtest 'tools' => sub {
    my $folder = project('tools', 'data.json' => '{"names": ["b", "a"]}', 'main.js' => 'console.log(require("./data.json").names)',
        'script.sh' => "#!/bin/sh\nset -e\necho \$0\ngit status --short\ngit log --format=%s\njq -r '.names[]' data.json | sed -z 's/\\w/\\U&/g'\n");
    within($folder, qw(sh -c), 'git init -q && git add . && git -c user.name=x -c user.email=x@example.org commit -qm first');
    fill($folder, 'data.json' => '{"names": ["c", "d"]}');
    is is_native($folder, 'git, jq and GNU sed', './script.sh')->{out}, "./script.sh\n M data.json\nfirst\nC\nD\n", 'all ran';
    is_native($folder, 'Node', qw(node main.js));
    is run_in($folder, qw(run --env TZ=Asia/Tokyo -- date))->{out}, "Wed Jan  1 09:00:00 JST 2020\n", 'a time zone';
    is_native($folder, 'services, protocols, libraries and a session', qw(/usr/bin/python3 -c), <<~'PYTHON');
        import ctypes.util, os, socket
        print(ctypes.util.find_library("m"), socket.getservbyname("http"), socket.getprotobyname("tcp"), os.setsid())
        PYTHON
    within($folder, qw(openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=test));
    is run_in($folder, qw(run --date now -- openssl verify -CAfile cert.pem cert.pem))->{out}, "cert.pem: OK\n", 'a new certificate';
};

subtest 'files behave as on the host' => sub {
    my $folder = project('behave', map({ $_ => "$_\n" } qw(c a dir/f b key one)));
    chmod 0600, "$folder/key";
    chmod 02750, "$folder/dir";
    link "$folder/one", "$folder/two" and symlink 'a', "$folder/soft" or die $!;
    is_native($folder, 'modes, links and times', qw(sh -c), <<~'SH');
        stat -c '%n %a %h' key one; stat -c %a dir; readlink soft; ls -t a b c; [ one -ef two ] && echo same
        echo more >> one; cat two; touch c; ls -t a b c
        i=$(stat -c %i dir/f); mv dir moved; [ $i = $(stat -c %i moved/f) ] && echo renamed
        SH
    is run_in($folder, qw(run -- /usr/bin/python3 -c), <<~'PYTHON')->{out}, "b'v' 1\n" x 3, 'O_TMPFILE, O_DIRECT and attributes';
        import os
        for folder in ".", "/tmp", "/root":
            file = os.open(folder, os.O_TMPFILE | os.O_RDWR)
            os.link(f"/proc/self/fd/{file}", folder + "/named", src_dir_fd=0, follow_symlinks=True)
            os.setxattr(os.open(folder + "/named", os.O_RDWR | os.O_DIRECT), "user.k", b"v")
            print(os.getxattr(folder + "/named", "user.k"), os.fstat(file).st_nlink)
        PYTHON
    ok !-e "$folder/named", 'and the host is not written';
};

done_testing;
