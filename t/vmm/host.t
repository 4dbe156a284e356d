# The settings that DejaVM inherits from the host change no run.
use v5.36;
use lib 't/lib';
use DejaVM;
use File::Path qw(make_path remove_tree);
use LinuxGuest;
use Test::More;

# A time zone file (RFC 8536) for UTC with a leap second in 1972, as those under right/ have.
my $ZONE = scratch('zone', pack 'a20 N6 NCC a4 NN', 'TZif', 0, 0, 1, 0, 1, 4, 0, 0, 0, 'UTC', 78_796_800, 1);
my %VARIABLES = (
    TZ => $ZONE, LC_ALL => 'C.UTF-8', LANG => 'tr_TR.UTF-8', TERM => 'vt52', COLUMNS => 7, USER => 'someone',
    HOME => '/nonexistent', TMPDIR => '/nonexistent', POSIXLY_CORRECT => 1, SOURCE_DATE_EPOCH => 5,
    UNIX_IO_NOZEROOUT => 1, MKE2FS_DEVICE_SECTSIZE => 4096, MALLOC_PERTURB_ => 165, LUA_INIT => 'os.exit(9)',
    GLIBC_TUNABLES => 'glibc.cpu.hwcaps=-AVX2,-FMA,-SSE4_2',
);
my $ODD_PROCESS = <<'PERL';
    umask 0777 & ~0700;
    $SIG{$_} = 'IGNORE' for qw(CHLD PIPE HUP INT);
    sigprocmask(SIG_BLOCK, POSIX::SigSet->new(SIGALRM, SIGUSR1));
    close STDIN;
    exec qw(prlimit --nofile=64 --stack=2000000 --core=0), @ARGV;
PERL
my $DATA = scratch('data');

# The same files each time, but for their order in the directory and their times.
sub make_data ($time, @names) {
    remove_tree $DATA;
    make_path $DATA;
    utime $time, $time, map { scratch("data/$_", "$_\n") } @names;
}

sub is_unmoved ($name, $body) {
    my @run = command('run', script($body));
    make_data(1e9, qw(a B c _d));
    my $usual = capture(@run);
    like "$usual->{status} $usual->{out}", qr/^0 .*\b[0-9a-f]{32}$/s, "$name runs" or diag $usual->{err};
    make_data(2e9, qw(_d c B a));
    is_deeply capture({ env => \%VARIABLES }, $^X, '-MPOSIX', '-e', $ODD_PROCESS, @run), $usual, 'and alike on an odd host';
    return $usual->{out};
}

is_unmoved('a program guest', <<~"LUA");
    local vm = dejavm.machine { program = "busybox", args = { "ls", "-lR", "$DATA" }, with = { "$DATA" } }
    print(vm:run().status, vm:output(), vm:hash().state)
    LUA
like is_unmoved('a boot of Linux', <<~"LUA"), qr/Wed Jan  1 00:00:00 UTC 2020/, "on the guest's own date";
    local vm = dejavm.machine { program = "sh", args = { "-c", "date; env; umask; ulimit -a; ls -lR $DATA" },
      with = { "$DATA" }, linux = true, cold = true }
    print(vm:run().status, vm:output(), vm:hash().state)
    LUA
is_unmoved('a world with a disk', <<~'LUA');
    local world = dejavm.world { nodes = { "store" }, disk = "16M" }
    print(world.nodes.store:run "echo 1 >/data/file; sync; ls -l /data; df /data".stdout, world:hash().state)
    LUA

done_testing;
