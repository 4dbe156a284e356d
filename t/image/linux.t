# What a user sees of a Linux guest.
use v5.36;
use lib 't/lib';
use DejaVM;
use File::Path 'make_path';
use LinuxGuest;
use List::Util 'uniq';
use Test::More;

subtest 'streams and status' => sub {
    srand 1;
    my $bytes = pack 'C*', map { rand 256 } 1 .. 300000;
    my $result = linux({ stdin => $bytes }, 'tee /dev/stderr; exit 42');
    ok $result->{out} eq $bytes && $result->{err} eq $bytes, 'any bytes go in, and come out of both';
    is_deeply [$result->{status}, $result->{report}{status}], [42, 42], 'the status';
    is linux('kill -TERM $$')->{status}, 143, 'a signal';
    is linux('sleep 1000 & echo left')->{out}, "left\n", 'the run ends with the command';
    my @command = command(qw(run --linux -- sh -c), 'for i in 1 2; do echo out; echo err >&2; done');
    is capture(qw(sh -c), '"$@" 2>&1', 'sh', @command)->{out}, "out\nerr\n" x 2, 'the two outputs keep their order';
    my $report = scratch('piecemeal.json');
    capture(qw(sh -c), '(echo one; sleep 1; echo two) | "$@"', 'sh', command('run', '--report', $report, qw(--linux -- sh -c cat)));
    my $hash = linux({ stdin => "one\ntwo\n" }, 'cat')->{report}{hash}{state};
    like slurp($report), qr/$hash/, 'how a pipe delivers its bytes does not show';
};

subtest 'the seed' => sub {
    my @runs = map { [split /\n/, linux('--seed', $_, 'head -c 16 /dev/urandom | md5sum; grep -F [stack] /proc/$$/maps;'
        . 'grep -m1 libc /proc/$$/maps')->{out}] } 1, 1, 2, 3;
    is_deeply $runs[0], $runs[1], 'one seed, one output';
    my @names = ('/dev/urandom', 'the stack', 'the libraries');
    for my $i (keys @names) {
        is scalar(uniq map { $_->[$i] } @runs), 3, "drives $names[$i]";
    }
};

subtest '--root' => sub {
    make_path(map { scratch("root/$_") } qw(bin etc));
    capture(qw(sh -c), 'cp "$(command -v busybox)" "$0" && ln -s busybox "$0/sh"', scratch('root/bin'));
    scratch('root/etc/motd', "hello\n");
    capture(qw(tar -czf), scratch('root.tar.gz'), '-C', scratch('root'), '.');
    my @runs = map { linux('--root', scratch($_), 'echo again >> /etc/motd; busybox cat /etc/motd') } qw(root root.tar.gz);
    is_deeply [map { $_->{out} } @runs], [("hello\nagain\n") x 2], 'a directory and a tar';
    is $runs[0]{report}{hash}{state}, $runs[1]{report}{hash}{state}, 'are the same machine';
    is slurp(scratch('root/etc/motd')), "hello\n", 'and the host is not written';
};

my $panic = linux('echo before; sleep 1; echo c > /proc/sysrq-trigger');
is_deeply [@{ $panic->{report} }{qw(reason status)}, $panic->{out}], ['crash', $panic->{status}, "before\n"], 'a panic is a result';
like $panic->{err}, qr/^dejavm: .*kernel panic.*console:\n.*sysrq_handle_crash/s, 'shown with the end of the console';

fails_with dejavm(qw(run --linux --cpu x86-64-v2 -- build/t/vectors avx)), 132, qr/SIGILL at 0x\w+: vmovdqu ymm9.* not in this CPU/, 'AVX';
my $illegal = dejavm(qw(run --linux -- build/t/endings illegal));
like "$illegal->{status} $illegal->{err}", qr/^132 (?!.*not in this CPU)/s, 'UD2 is no such instruction';

my $sleep = linux('date +%s; sleep 3600; date +%s');
my ($before, $after) = split ' ', $sleep->{out};
is $after - $before, 3600, 'an hour passes';
cmp_ok $sleep->{report}{instructions} - linux('true')->{report}{instructions}, '<', 3600e9 / 10000, 'and is skipped';

# Linux itself writes 64 bytes for each page, which is 512 MiB here.
my ($total_kib, $peak_kib, $stored) = split ' ', dejavm('run', script(<<~'LUA'))->{out};
    local vm = dejavm.machine{ program = "busybox", args = { "head", "-1", "/proc/meminfo" }, linux = true, memory = "32G" }
    vm:run()
    vm:hash()
    print(vm:output():match "%d+", io.open "/proc/self/status":read "a":match "VmHWM:%s*(%d+)", dejavm.store_stats().bytes)
    LUA
cmp_ok $total_kib, '>', 31 << 20, 'a guest has 32 GiB';
cmp_ok $peak_kib, '<', 2 << 20, 'and the host holds only what it touches';
note "peak $peak_kib KiB, stored $stored bytes";

subtest 'as an ordinary user' => sub {
    my @as_nobody = $> == 0 ? qw(setpriv --reuid=65534 --regid=65534 --clear-groups) : ();
    my $cache = fresh_cache('nobody');
    capture('cp', $DejaVM::executable, $cache);
    capture(qw(chmod -R a+rwX), $cache);
    chmod 0711, scratch('');
    plan skip_all => 'cannot become a user who reaches the temporary files' if capture(@as_nobody, qw(test -x), "$cache/dejavm")->{status};
    my @command = (qw(env -C /), "$cache/dejavm", qw(run --linux -- /bin/sh -c), 'id -u; head -c 9 /dev/urandom | md5sum; ls -lR /etc');
    my $result = capture({ env => { DEJAVM_CACHE => $cache } }, @as_nobody, @command);
    like $result->{out}, qr/^0\n/, 'the guest runs' or diag $result->{err};
    is_deeply $result, capture(@command), 'as it does for anyone';
};

done_testing;
