# The real gdb on recordings of program guests.
use v5.36;
use lib 't/lib';
use DejaVM;
use File::Copy 'cp';
use Forge;
use Gdb;
use IO::Socket::INET;
use Test::More;

my $GUEST = 'build/t/corrupt.unoptimised';

cp($GUEST, my $copy = scratch('gone'));
my $crash = recorded('crash', '--', $copy, 'overflow');
unlink $copy;
my $healthy = recorded('healthy', '--', $GUEST);

subtest 'from the crash back to the guilty line, with the executable gone' => sub {
    my $run = debug($crash, 'continue', '--', 'watch -l bank.account', 'reverse-continue', 'print i', '--',
        'delete', 'reverse-continue', '--', 'continue', 'continue', '--', 'monitor where');
    like $run->{after}[0], qr/received signal SIGSEGV.*${\at_line('crashes')}/s, 'the crash is a signal';
    like $run->{after}[1], qr/New value = .*<balance>.*${\at_line('guilty')}.*= 4$/s, 'the guilty line';
    like $run->{after}[2], qr/$NO_HISTORY.*in _start/s, 'the beginning';
    like $run->{after}[3], qr/SIGSEGV, Segmentation.*$NO_HISTORY/s, 'the end';
    like $run->{after}[4], qr/ (\d+) of \1 checkpoints verified/, 'every hash was checked';
    is $run->{out}, "started 49\n", 'output is shown once';
    is $run->{status}, 0, 'status';
};

subtest 'stepping, registers and every kind of point' => sub {
    my $run = debug($healthy, 'hbreak square', 'continue', '--', 'delete', 'finish', 'next', '--', 'reverse-next',
        'reverse-next', '--', 'tbreak square', 'continue', 'reverse-finish', '--',
        'set $before = $pc', 'stepi 300', 'reverse-stepi 300', 'print $pc == $before', '--',
        'print $st7', 'print $fs_base == *(long *)$fs_base', 'print $mxcsr', 'print own_number', '--',
        'rwatch -l bank.account', 'continue', '--', 'delete', 'awatch progress', 'reverse-continue', '--',
        'delete', 'continue');
    like $run->{after}[0], at_line('in square'), 'hbreak';
    like $run->{after}[1], at_line('after square'), 'finish and next';
    like $run->{after}[2], qr/errno = EDOM;\n\z/, 'reverse-next passes over calls';
    like $run->{after}[3], qr/in main .*${\at_line('calls square')}/s, 'reverse-finish';
    like $run->{after}[4], qr/= 1\n\z/, 'reverse-stepi undoes stepi';
    like $run->{after}[5], qr/= 0\.5\n.*= 1\n.*= \[ IM DM ZM OM UM PM \].*= 5\n/s, 'x87, fs_base, SSE and TLS';
    like $run->{after}[6], qr/read watchpoint.*${\at_line('crashes')}/s, 'rwatch';
    like $run->{after}[7], at_line('in work'), 'awatch';
    like $run->{after}[8], qr/exits with status 3.*$NO_HISTORY/s, 'an exit is the end of the history';
};

subtest 'threads' => sub {
    my $run = debug(recorded('threads', qw(--clock instructions --), $GUEST, 'threads'),
        'break helper', 'continue', 'continue', 'info threads', '--', 'continue', 'watch -l bank.account',
        'reverse-continue', 'print own_number', '--', 'delete 2', ('reverse-continue') x 3);
    like $run->{after}[0], qr/Thread 1\.1 .*Thread 1\.2 .*Thread 1\.3 /s, 'all are listed';
    like $run->{after}[1], qr/Switching to Thread 1\.3.*${\at_line('guilty')}.*= 2$/s, 'the guilty one';
    is_deeply [$run->{after}[2] =~ /helper \(number=(\w+)/g], [reverse $run->{after}[0] =~ /Breakpoint 1, helper \(number=(\w+)/g],
        'backwards, the same hits come in the other order';
};

subtest 'breakpoints on the system calls by which threads sleep and end' => sub {
    # Which function makes a call depends on the C library, so the calls are told apart by their numbers.
    my ($sleep, $exit) = (230, 60);
    my @calls = capture(qw(objdump -d), $GUEST)->{out} =~ /^ *(\w+):.*\tsyscall/mg;
    my $run = debug(scratch('threads'), (map {"break *0x$_ if \$rax == $sleep || \$rax == $exit"} @calls),
        'break fill if count == 5', ('continue', 'print $rax') x 6);
    is scalar(() = $run->{all} =~ /= $sleep$/mg), 2, 'each sleep once';
    is scalar(() = $run->{all} =~ /= $exit$/mg), 2, 'each end once';
    like $run->{all}, qr/ fill \(count=5\).*SIGSEGV/s, 'no hit is lost, and the run goes on to its end';
};

subtest 'a static PIE, and a write by a system call' => sub {
    my $run = debug({ file => 'build/t/corrupt.pie' }, recorded('pie', { stdin => '0' x 40 }, qw(-- build/t/corrupt.pie read)),
        'continue', 'watch -l bank.account', 'reverse-continue', 'x/i $pc', 'backtrace');
    like $run->{all}, qr/=> [^\n]*\tsyscall.*${\called_from('reads too much')}/s, 'the guilty call';
};

subtest 'monitor commands and branches' => sub {
    my $before = slurp($crash);
    my $run = debug($crash, 'monitor help', 'monitor go', 'monitor goto far', '--',
        'monitor goto 1000000', @REFRESH, 'frame', 'monitor goto -10', '--',
        'set var progress = -5', 'stepi', 'reverse-stepi', 'print progress', '--',
        'break fill', 'continue', 'set var count = 4', 'delete', 'continue', '--',
        'monitor goto 2000000', 'monitor branch 7', @REFRESH, 'tbreak fill', 'continue', 'set var count = 4',
        'print square(12)', 'continue', '--', 'monitor return', @REFRESH, 'continue');
    like $run->{after}[0], qr/monitor return.*no monitor command 'go'.*goto takes a count/s, 'help and complaints';
    like $run->{after}[1], qr/instruction 1000000,.* work \(.*instruction 999990,/s, 'goto';
    like $run->{after}[2], qr/= -5$/m, 'a change is there on coming back to it';
    like $run->{after}[3], qr/exits with status 3/, 'a changed value avoids the crash';
    like $run->{after}[4], qr/leaves the recording at instruction 999990.*= 144/s, 'a second branch, and a call';
    my @drawn = $run->{out} =~ /left 100, drew (\d+)/g;
    ok @drawn == 2 && $drawn[0] ne $drawn[1], 'another seed draws another number';
    like $run->{after}[5], qr/instruction 999990, .* in the recording.*SIGSEGV/s, 'the recording is as it was';
    ok slurp($crash) eq $before, 'and so is the file';
};

subtest 'Ctrl-C' => sub {
    my $run = debug($healthy, 'tbreak work', 'continue', 'set var rounds = 1L << 60',
        'shell (sleep 1; kill -INT $PPID) &', 'continue', 'reverse-stepi', 'print i > 0');
    like $run->{all}, qr/received signal SIGINT.*\bwork \(.*= 1\n/s, 'stops a run that would not end';
};

subtest 'a script, made of several intervals with an action' => sub {
    my $run = debug(recorded('script', script(<<"END")), 'continue', 'watch -l bank.account', 'reverse-continue', 'monitor where');
local vm = dejavm.machine { program = "$GUEST", clock = "instructions" }
vm:run { instructions = 50000 }
local base = vm:snapshot()
vm:run()
vm:restore(base)
vm:run { instructions = 50000 }
vm:write(vm:symbol "bank" + 32, string.pack("<i8", 8))
vm:run()
END
    like $run->{all}, qr/SIGSEGV.*Old value = .* 0x8\n.*instruction 99999,/s, "back to the script's own write";
};

subtest 'a recording that does not match' => sub {
    my $run = debug(rewritten($crash, 'last.hash = ("1"):rep(32)'), 'continue');
    like $run->{all}, qr/does not match/, 'gdb is told';
    fails_with $run, 125, 'does not match', 'the server';
};

subtest 'bad requests' => sub {
    fails_with capture($DejaVM::executable, qw(replay --gdb 0 --gdb-kernel), $crash), 125, 'program guest', 'no kernel';
    fails_with capture($DejaVM::executable, qw(replay --gdb 0 --engine kvm), $crash), 125, 'counts', 'kvm';
    my $server = serve($crash);
    fails_with capture($DejaVM::executable, 'replay', '--gdb', $server->{address} =~ s/.*://r, $crash), 125,
        'cannot listen on port', 'a port in use';
    my $socket = IO::Socket::INET->new($server->{address}) or die "cannot connect: $!";
    my $ask = sub ($packet) {
        printf $socket '$%s#%02x', $packet, unpack '%8C*', $packet;
        local $/ = '#';
        return <$socket> =~ /\$(.*)#/s ? $1 : undef;
    };
    is $ask->($_), 'E01', "$_ is refused" for 'm0,8', 'm1,ffffffffffffffff', 'M0,1:00', 'Pffff=00', 'Tp1.9';
    is $ask->($_), '', "$_ is unknown" for 'm', 'Z9,0,1', 'qNothing', 'vFile:rename:00';
    is $ask->('vFile:open:' . unpack('H*', $crash) . ',0,0'), 'F-1,2', 'no file of the host is served';
    close $socket;
    is finish($server)->{status}, 0, 'the server ends with the connection';
};

done_testing;
