# The leak lab: each lesson's leak is found where it was planted, and is gone when it is plugged.
use v5.36;
use lib 't/lib';
use DejaVM;
use JSON::PP ();
use Recording;
use Test::More;

sub leaks (@arguments) {
    return capture($DejaVM::executable, 'leaks', @arguments);
}

my $cores = capture('nproc')->{out};
my @names = leaks()->{out} =~ /^([a-z]\S*) /mg;

# An instruction, a system call, a field, a variable or a function of the script.
my %planted = (
    rdrand => { text => 'rdrand' }, cpuid => { text => 'cpuid' }, rdpid => { text => 'lsl' },
    fxsave => { text => 'fxsave' }, x87 => { text => 'fnstenv' }, rcpps => { text => 'rcpps' },
    flags => { text => 'div' }, 'trap-flag' => { text => 'pushf' }, tsc => { text => 'rdtsc' },
    rep => { text => 'rep stosb' }, clock => { call => 'clock_gettime' }, getrandom => { call => 'getrandom' },
    mtime => { call => 'stat' }, preempt => { field => 'current' }, interrupt => { field => 'apic.deadline_ns' },
    disk => { field => 'fs.deadline_ns' }, mxcsr => { field => 'threads[1].mxcsr' },
    shadow => { field => 'interrupt_shadow' }, deadline => { field => 'threads[1].wait.deadline_ns' },
    'in-flight' => { field => 'fs.deadline_ns' }, dirty => { variable => 'answer' }, pairs => { function => 'pairs' },
    'math-random' => { function => 'math.random' }, address => { function => 'tostring' },
);
my %causes = (
    rdrand => 'random number', cpuid => "host's processor", rdpid => 'which host core', fxsave => 'processor state',
    x87 => 'processor state', rcpps => 'an estimate', flags => 'does not define', 'trap-flag' => 'single-stepped',
    tsc => 'time-stamp counter', rep => 'a different time', clock => "host's clock", getrandom => 'random bytes',
    mtime => "file's times", preempt => 'The scheduler', interrupt => "timer's interrupt", disk => "disk's answer",
);
is_deeply [ sort @names ], [ sort keys %planted ], 'dejavm leaks lists them';
is_deeply [ sort grep { $_ ne 'real' } map { m{lab/(.*)/} } glob 'lab/*/README.md' ], [ sort @names ], 'each has a page';
my @sources = split ' ', dejavm('run', script('print(table.concat(require("dejavm.util.names").source.list, " "))'))->{out};
is_deeply +{ map { m{(\w+)\.md} => [ slurp($_) =~ /^## (.*)/mg ] } grep { !/README/ } glob 'lab/real/*.md' },
    { map { $_ => [ 'What varies', 'Asking why', 'The cure', 'Exercise' ] } @sources }, 'each source has a lesson on a real program';
is_deeply [ sort(slurp('lab/solutions.md') =~ /^### .*: (\w+)$/mg) ], [ sort @sources ], 'and a solution';
my $of_machines = dejavm('run', script('print(table.concat(require("dejavm.util.names").leak.list, " "))'))->{out};
is_deeply [ grep { !$planted{$_} } split ' ', $of_machines ], [], 'and no leak of the VMM is left out';

sub subject_of ($name) {
    return split ' ', (leaks($name)->{out} =~ /^Try .* --leak \S+ (.*)/m)[0];
}

sub is_at_planted ($name, $found) {
    my ($wanted, $guest, $script) = ($planted{$name}, "lab/$name/guest.c", "lab/$name/run.lua");
    if (my $text = $wanted->{text}) {
        like $found->{text}, qr/^$text/, 'the instruction';
        is "$found->{file}:$found->{line}", "$guest:" . line_of($guest, qq{volatile("$text}), 'its line';
    } elsif ($wanted->{call}) {
        like "$found->{text}: $found->{cause}", qr/^syscall: .* call $wanted->{call} differs/, 'the system call';
    } elsif ($wanted->{field}) {
        ok scalar(grep { $_->{name} eq $wanted->{field} } @{ $found->{fields} }), 'the field';
    } elsif ($wanted->{variable}) {
        my ($address) = capture('nm', "build/lab/$name")->{out} =~ /^0*(\w+) . $wanted->{variable}$/m;
        is $found->{memory}[0]{address}, "0x$address", 'the bytes';
    } else {
        my $line = line_of($script, " $wanted->{function}");
        is_deeply $found->{source}, { name => $wanted->{function}, file => $script, line => $line }, 'the line of the script';
    }
}

for my $name (@names) {
    subtest $name => sub {
        plan skip_all => 'needs two host cores' if $cores < 2 && $name =~ /pid$|cpuid/;
        my @subject = subject_of($name);
        my $checked = tool('check', '--leak', $name, @subject);
        is $checked->{status}, 1, 'is found' or return diag $checked->{out}, $checked->{err};
        is_at_planted($name, $checked->{report}{divergence});
        like $checked->{report}{divergence}{cause}, qr/$causes{$name}/, 'the cause' if $causes{$name};
        is tool('check', @subject)->{status}, 0, 'plugged, the runs agree';
        my $page = slurp("lab/$name/README.md");
        is_deeply [ $page =~ /^## (.*)/mg ], [ 'What leaks', 'Who was bitten', 'How it is plugged', 'Exercise' ], 'its page';
        is !!($page =~ /\*\*Simulated/), !!(leaks($name)->{out} =~ /\(simulated\)/), 'which says if it is simulated';
    };
}

subtest 'a snapshot that is spoilt changes what the guest prints' => sub {
    for my $name (qw(mxcsr deadline dirty)) {
        my @outputs = map { [ tool('run', @$_, subject_of($name))->{out} =~ /: (.*)/g ] } [], [ '--leak', $name ];
        is_deeply $outputs[0], [ ($outputs[1][0]) x 2 ], "$name: plugged, the branch is as the straight run";
        isnt $outputs[1][1], $outputs[1][0], 'and open it is not';
    }
};

is tool('check', '--leak', $_, '--', "build/lab/$_")->{report}{divergence}{kind}, 'restore',
    "$_ is found with no script to take a snapshot" for qw(mxcsr deadline dirty);

# Only the last call writes to a page that the guest leaves alone. Without --exact the tests' time is used up by then.
my $late = compile('late', '-static', scratch('late.c', <<'END'));
#include <sys/utsname.h>
#include <unistd.h>
static _Alignas(4096) union { struct utsname system; char page[4096]; } answer;
int main(void) {
    for (int i = 0; i < 2000; i++)
        getppid();
    return uname(&answer.system);
}
END
is tool(qw(check --exact --leak dirty --), $late)->{report}{divergence}{kind}, 'restore',
    '--exact tests snapshots to the end of the run';

subtest "the script's own restore is tested too" => sub {
    my ($path, $machine) = (scratch('rounding.snapshot'), 'local vm = dejavm.machine { program = "build/lab/mxcsr" }');
    tool(qw(run --leak mxcsr), script("$machine vm:run { mark = true } vm:snapshot():save(arg[1])"), $path);
    my $found = tool('check', script("$machine\nvm:restore(dejavm.load(arg[1]))"), $path)->{report}{divergence};
    is_deeply [ @$found{qw(kind line)}, $found->{fields}[0]{name} ], [ 'restore', 3, 'threads[1].mxcsr' ], 'at its line';
};

subtest 'recordings' => sub {
    for my $name (qw(rdpid fxsave x87 rcpps flags trap-flag rep mtime disk pairs)) {
        replays_as(record('--leak', $name, subject_of($name)), "$name replays");
    }
    my @pair = map { record(qw(--leak flags -- build/lab/flags))->{path} } 1, 2;
    like tool('diff', @pair)->{report}{divergence}{text}, qr/^div/, 'diff names a stepped instruction';
    fails_with tool('record', '-o', scratch('spoilt.rec'), qw(--leak dirty -- build/lab/dirty)), 125,
        qr/made of snapshots/, 'a leak of snapshots';
};

subtest 'the mystery' => sub {
    my %seed_of;
    my $secrets = script('for n = 0, 200 do print(require("dejavm.image.leaks").mystery(n).name) end');
    my @secrets = split ' ', tool('run', $secrets)->{out};
    $seed_of{ $secrets[$_] } //= $_ for 0 .. $#secrets;
    is keys %seed_of, @names, 'can be any leak';
    for my $name ($ENV{TEST_FULL} ? @names : qw(x87 mxcsr address)) {
        my $task = leaks('--mystery', $seed_of{$name})->{out};
        my @check = split ' ', ($task =~ /dejavm (check .*)/)[0];
        my ($checked, $revealed) = (tool(@check), tool('check', '--reveal', @check[ 1 .. $#check ]));
        is $checked->{status}, 1, "$name is found";
        my $shown = $checked->{out} . $checked->{err} . JSON::PP::encode_json($checked->{report});
        unlike $task . $shown, qr{lab/(?!mystery)}, 'and no path gives it away';
        my $answer = join '|', map {quotemeta} $causes{$name} // (), $name eq 'dirty' ? $name : values %{ $planted{$name} };
        like $revealed->{out}, qr/$answer/, '--reveal has the checker name it';
        unlike $shown, qr/\b(?:$answer)\b/, 'and otherwise it does not';
        like $checked->{out}, qr/^  \S.* (?:0x)?\p{AHex}+ +(?:0x)?\p{AHex}+$|gave this call a different \w/m, 'but gives a clue';
        is leaks('--mystery', $seed_of{$name}, $name)->{status}, 0, 'the right answer';
    }
    my @run = split ' ', (leaks('--mystery', $seed_of{tsc})->{out} =~ /dejavm (run .*)/)[0];
    my @outputs = map { tool(@run)->{out} } 1, 2;
    like $outputs[0], qr/\A(?:\p{AHex}{32}  .*\n){3}\z/, 'its run prints only hashes';
    isnt $outputs[0], $outputs[1], 'which show that something leaks';
    is leaks('--mystery', $seed_of{tsc}, 'clock')->{status}, 1, 'a wrong answer';
    like leaks('--mystery', $seed_of{tsc}, '--reveal')->{out}, qr/^tsc /, '--reveal';
    is tool(qw(check lab/mystery/run.lua build/lab/mystery))->{status}, 0, 'with no leak its runs agree';
};

like tool(qw(run --leak disk -- build/lab/disk))->{err}, qr/--leak disk does nothing here: it needs --linux/, 'a leak that cannot show';
fails_with leaks('rdtsc'), 2, qr/did you mean 'tsc'/, 'an unknown lesson';
fails_with leaks('--reveal'), 2, qr/needs --mystery/, 'nothing to reveal';
fails_with tool(qw(check --reveal -- build/lab/tsc)), 2, qr/needs --mystery/, 'nor for the checker';
fails_with tool('run', script('dejavm.machine { program = "true", leaks = { "pairs" } }')), 125, qr/open it with --leak/,
    'a leak of the script for one machine';

done_testing;
