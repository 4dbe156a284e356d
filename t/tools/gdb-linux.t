# The real gdb on recordings of Linux: the command, and the kernel.
use v5.36;
use lib 't/lib';
use DejaVM;
use Gdb;
use LinuxGuest;
use Test::More;

# The library is found by a relative path, which leads to it from the checkout and from /project alike.
my $library = compile('libextra.so', qw(-g -shared -fPIC), '-Wl,-soname,..' . '/..' x 16 . scratch('libextra.so'),
    scratch('extra.c', "__thread int extra = 42;\n"));
my $guest = compile('corrupt', qw(-g -O0 -pthread -Iguest t/guests/corrupt.c), '-Wl,--no-as-needed', $library);
my $threads = recorded('threads', '--', $guest, 'threads');
my $wrapped = recorded('wrapped', { stdin => '0' x 40 }, '--with', $guest, qw(-- sh -c), "$guest; exec $guest read");
unlink $guest, $library;

subtest 'a dynamically linked process whose files are gone' => sub {
    my $run = debug($threads, '--', 'print untouched[6000]', 'print untouched_zeros[6000]', 'x/x 0x10000', '--',
        'break helper', 'continue', 'info sharedlibrary', 'print extra', 'info threads',
        'thread apply 1 backtrace', '--',
        'delete', 'continue', '--', 'watch -l bank.account', 'reverse-continue', 'print own_number', '--',
        'set var untouched_zeros[6000] = 1', 'print untouched_zeros[10000]',
        'delete', 'continue', '--', 'monitor return', @REFRESH, 'reverse-continue');
    like $run->{after}[0], qr/ in .* from target:.*ld-linux/, 'it starts in the dynamic linker';
    like $run->{after}[1], qr/= 117 'u'.*= 0 .*Cannot access memory/s, 'memory that is not paged in';
    like $run->{after}[2], qr/${\at_line('in helper')}.*Yes.*libc\.so.*= 42\n.*in the kernel.*in run_helpers/s,
        'libraries, their thread-local variables, and a thread that waits';
    like $run->{after}[3], qr/received signal SIGSEGV.*${\at_line('crashes')}/s, 'the crash is a signal';
    like $run->{after}[4], qr/New value = .*<balance>.*${\at_line('guilty')}.*= 2$/s, 'the guilty line and thread';
    like $run->{after}[5], qr/= 0 '.*SIGSEGV/s, 'a change reaches no other page of zeros';
    like $run->{after}[6], qr/$NO_HISTORY.*ld-linux/s, 'the history begins with the command';
    is $run->{out}, "started 49\n", 'output is shown once';
};

subtest 'a shell that runs the program as a child, and then becomes it' => sub {
    my $run = debug($wrapped, 'set breakpoint pending on', 'break square', 'continue', 'up', 'print count', '--',
        'continue', 'watch -l bank.account', 'reverse-continue', 'x/i $pc', 'backtrace');
    like $run->{after}[0], qr/executing new program.*${\at_line('in square')}.*= 2$/s, 'the child is not seen';
    like $run->{after}[1], qr/=> [^\n]*\tsyscall.*${\called_from('reads too much')}/s, "the kernel's write is the system call's";
};

subtest 'the kernel' => sub {
    my $run = debug({ server => ['--gdb-kernel'] }, $threads, 'break force_sig_fault', 'continue', 'print/x $cr2', '--',
        'watch *(long *)&jiffies_64', 'reverse-continue');
    like $run->{after}[0], qr/Breakpoint 1, .* in force_sig_fault .*= 0xc$/s, 'symbols and control registers';
    like $run->{after}[1], qr/Old value.* in \w*(jiffies|timer)/s, 'backwards to a watchpoint';
};

done_testing;
