# The kvm engine outlasts the host's passing errors, and names those that stay. t/mocks/kvm_errors.c makes them.
use v5.36;
use lib 't/lib';
use DejaVM;
use Errno qw(EAGAIN EBUSY EIO ENOMEM);
use Test::More;

$DejaVM::engine = 'kvm';
$DejaVM::patience_seconds = 30;
need_engine();

my $mock = compile('kvm_errors.so', qw(-shared -fPIC t/mocks/kvm_errors.c));
my @BANK = qw(run -- build/guest/bank);
my $usual = reported(@BANK);

sub mocked (@setting) {
    return { env => { LD_PRELOAD => $mock, MOCK_KVM => "@setting" } };
}

my %causes = (EAGAIN, 'ulimit -u', EBUSY, 'Another hypervisor', ENOMEM, 'short of memory');
for my $place ([ 'vm', 1 ], [ 'vcpu', 1 ], [ 'run', 1 ], [ 'run', 20 ]) {
    my ($request, $first) = @$place;
    for my $number (sort keys %causes) {
        my $name = "errno $number from call $first of $request";
        is_deeply reported(mocked($request, $number, $first, $first + 3), @BANK), $usual, "$name, four times, changes nothing";
        fails_with dejavm(mocked($request, $number, $first, 1e9), @BANK), 125,
            qr/KVM cannot .*$causes{$number}.*--engine soft/, "$name, without end";
    }
}
fails_with dejavm(mocked('run', EIO, 20, 20), @BANK), 125, qr/KVM cannot run the guest: Input.*doctor/, 'another error';
is_deeply reported(mocked('signal', ENOMEM, 0, 0), @BANK), $usual, 'no signal can meet the first run';

done_testing;
