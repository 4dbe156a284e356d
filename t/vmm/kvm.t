# What only the kvm engine has: code made at run time leaks, and there are two ways to track writes.
use v5.36;
use lib 't/lib';
use DejaVM;
use Test::More;
use Time::HiRes ();

$DejaVM::engine = 'kvm';
need_engine();

sub is_located ($address, $result, $name) {
    my $found = $result->{report}{divergence};
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    is_deeply [$result->{status}, $found->{rip}], [1, $address], "$name: the exact address" or diag $result->{out};
    like "$found->{text}: $found->{cause}", qr/^rdrand r.x: .*made at run time/, "$name: the cause";
}

SKIP: {
    skip 'the host has no RDRAND to leak', 1 unless host_has('rdrand');
    my ($address) = dejavm(qw(run -- build/guest/jit 1))->{out} =~ /at (0x\w+)/;
    is_located($address, reported(qw(check -- build/guest/jit)), 'after 10^9 instructions');
    for my $mode (qw(loop_inside rewritten write_xor_execute compute_after in_thread)) {
        ($address) = dejavm(qw(run -- build/t/generated), $mode)->{out} =~ /at (0x\w+)/;
        is_located($address, reported(qw(check -- build/t/generated), $mode), $mode);
    }
    like dejavm(qw(check -- build/t/generated heals))->{out}, qr/^identical.*heals/s, 'a leak that heals is owned up to';
}
is dejavm(qw(check -- build/t/generated clean))->{status}, 0, 'clean generated code is not reported';

my $doctor = capture($DejaVM::executable, 'doctor');
is $doctor->{status}, 0, 'the doctor is content' or diag $doctor->{out};

subtest 'a storm of host signals changes no hash' => sub {
    my $script = script(<<~'LUA');
        print "ready"
        for _ = 1, 25 do
          local vm <close>, hashes = dejavm.machine{ program = "build/guest/bank", args = { "1" } }, {}
          repeat hashes[#hashes + 1] = vm:hash().state until vm:run{ exits = 1 }.reason ~= "exits"
          print(table.concat(hashes))
        end
        LUA
    my $child = open my $output, '-|', command('run', $script) or die "cannot start dejavm: $!";
    is scalar <$output>, "ready\n", 'the script starts';
    my $parent = $$;
    my $storm = fork // die "cannot fork: $!";
    if (!$storm) {
        Time::HiRes::usleep(50) while getppid == $parent && kill 'ALRM', $child;
        POSIX::_exit(0);
    }
    my %histories;
    $histories{$_}++ while <$output>;
    kill 'KILL', $storm;
    waitpid $storm, 0;
    is_deeply [values %histories], [25], 'all runs agree at every exit';
};

my $script = script(<<~'LUA');
    local vm = dejavm.machine{ program = "build/guest/bank" }
    repeat print(vm:hash().state) until vm:run{ exits = 20 }.reason ~= "exits"
    LUA
my $usual = dejavm('run', $script);
{
    local $ENV{DEJAVM_KVM_DIRTY} = 'bitmap';
    like capture($DejaVM::executable, 'doctor')->{out}, qr/dirty bitmap/, 'the bitmap can be chosen';
    is_deeply dejavm('run', $script), { %$usual, status => 0 }, 'it gives the same hashes';
    lua_passes('t/vmm/snapshots.lua', 'and passes the snapshot tests');
}

done_testing;
