# dejavm diff, and replay on new input.
use v5.36;
use lib 't/lib';
use DejaVM;
use Recording;
use Terminal;
use Test::More;

subtest 'the same run' => sub {
    my @bank = qw(--seed 3 -- build/guest/bank);
    is diff(record(@bank), record(qw(--engine interp --keyframes 5000), @bank)), undef, 'whatever the checkpoints';
};

subtest 'the same bytes from a terminal and from a pipe' => sub {
    Terminal::need();
    my $typed = { path => scratch('typed.rec') };
    my $terminal = Terminal->start($DejaVM::executable, 'record', '-o', $typed->{path}, qw(-- busybox cat));
    $terminal->type("a\nb\n\4");
    is $terminal->finish, 0, 'lines are recorded';
    like diff($typed, record({ stdin => "a\nb\n" }, qw(-- busybox cat)))->{cause}, qr/typed\.rec had a terminal/, 'the cause';
};

subtest 'two writes at one position' => sub {
    my $writer = script('local vm = dejavm.machine { program = "build/guest/bank" }; '
            . 'vm:write("balance", string.pack("<i8", arg[1])); vm:run()');
    like diff(record($writer, 1), record($writer, 2))->{cause}, qr/'0100000000000000'.* has a write .*'0200000000000000'/,
        'both are shown';
};

subtest 'on kvm' => sub {
    plan skip_all => kvm_problem() if kvm_problem();
    my @bank = qw(--seed 3 --clock exits -- build/guest/bank);
    is diff(record(@bank), record(qw(--engine kvm), @bank)), undef, 'the same run as on soft';
    my @leaky = qw(--leak tsc -- build/guest/sources);
    is diff(map { record(qw(--engine kvm), @leaky) } 1, 2)->{rip}, diff(map { record(@leaky) } 1, 2)->{rip},
        'and the same first divergent instruction';
    is diff(map { record(qw(--engine kvm -- build/guest/jit)) } 1, 2)->{kind}, 'not located', 'what was not recorded'
        if host_has('rdrand');
    my $recorded = record(qw(--clock exits), script('dejavm.machine { program = "build/guest/bank" }:run { instructions = 1001 }'));
    fails_with(tool(qw(replay --engine kvm), $recorded->{path}), 125, 'replay without --engine kvm', 'no stop at an instruction');
};

subtest 'the first divergent instruction' => sub {
    my @sources = qw(-- build/guest/sources);
    my $found = diff(map { record(qw(--leak tsc), @sources) } 1, 2);
    is $found->{text}, 'rdtsc', 'is the one that leaked';
    is_deeply [ @$found{qw(rip instruction symbol)} ],
        [ @{ tool(qw(check --engine soft --clock instructions --leak tsc), @sources)->{report}{divergence} }{qw(rip instruction symbol)} ],
        'as the checker finds it';
    like diff(record(@sources), record(qw(--leak rdrand), @sources))->{text}, qr/^rdrand/, 'when only one has the leak';
    like diff(map { record(qw(--leak preempt --clock instructions -- build/t/races racy)) } 1, 2)->{cause}, qr/scheduler/,
        'preemption';
};

subtest 'the first input that differs' => sub {
    my $text = "line\n" x 30_000;
    my $found = diff(map { record({ stdin => "$text$_$text" }, qw(-- busybox wc)) } 'a', 'b');
    is_deeply [ @$found{qw(kind text)} ], [qw(input syscall)], 'standard input, at its read';
    like $found->{cause}, qr/after 150000 bytes comes "aline/, 'with the byte';
    like diff(map { record({ stdin => $_ }, qw(-- busybox wc)) } '', 'b')->{cause}, qr/after 0 bytes comes its end/, 'its end';
    my %options = (seed => [ 1, 2 ], environment => [ 'A=1', 'A=2' ], memory => [ '64M', '128M' ]);
    for my $name (sort keys %options) {
        my $flag = $name eq 'environment' ? '--env' : "--$name";
        like diff(map { record($flag, $_, qw(-- busybox true)) } @{ $options{$name} })->{cause}, qr/differs is .*$name/, $name;
    }
    like diff(map { record(qw(-- busybox echo), $_) } 1, 2)->{cause}, qr/the command: busybox echo 1/, 'arguments';
    my @files = map { record('--with', scratch('data', $_), qw(-- busybox true)) } 1, 2;
    like diff(@files)->{cause}, qr/guest's files/, 'a file';
    like diff(map { record('--timeout', $_, qw(-- busybox awk BEGIN{for(;;);})) } '0.2s', '1s')->{cause},
        qr/the same up to here/, 'a run that was cut short';
};

subtest 'scripts' => sub {
    my $script = script(<<'END');
local vm = dejavm.machine { program = "build/guest/bank" }
vm:run { output = "ready\n" }
local base = vm:snapshot()
for round = 1, 3 do
  vm:restore(base)
  vm:run { instructions = 100 }
  vm:write("balance", round == 2 and os.getenv "BYTES" or "x")
  vm:run()
end
print(os.getenv "TEXT")
END
    my $run = sub (%env) { record({ env => { BYTES => 'x', %env } }, $script) };
    is diff($run->(), $run->()), undef, 'alike';
    like diff($run->(), $run->(BYTES => 'y'))->{cause}, qr/an action: .* has a write \(address 0x/, 'an action in one branch';
    like diff($run->(), $run->(TEXT => 'y'))->{cause}, qr/what the script printed/, 'its own output';
};

fails_with(tool('diff', scratch('one', 'text'), scratch('one')), 2, 'is not a DejaVM', 'diff of another kind of file');
fails_with(tool('diff', scratch('one')), 2, 'takes two recordings', 'diff of one file');

subtest 'replay on new input' => sub {
    my @command = (qw(-- busybox awk), 'BEGIN { for (i = 0; i < 1e4; i++) s += i; print s; fflush() } { print $1 * 2 }');
    my $recorded = record({ stdin => "21\n" }, @command);
    my $before = slurp($recorded->{path});
    for my $input ("1\n2\n3\n", '', "21\n") {
        my $fresh = tool({ stdin => $input }, 'run', @command);
        my $replayed = tool('replay', $recorded->{path}, '--input', scratch('input', $input));
        is_deeply [ @$replayed{qw(status out)}, $replayed->{report}{hash} ], [ @$fresh{qw(status out)}, $fresh->{report}{hash} ],
            'is a fresh run on that input';
        cmp_ok $replayed->{report}{start}{instruction}, '>', 1e6, 'without the start-up';
        like $replayed->{err}, $input eq "21\n" ? qr/fitted the recording to its end/ : qr/stopped fitting the recording after instruction \d+.*freely/,
            'and says how far the run fitted';
    }
    is tool({ stdin => "4\n" }, 'replay', $recorded->{path}, qw(--input -))->{out}, "49995000\n8\n", 'from our own input';
    is slurp($recorded->{path}), $before, 'the recording stays as it was';

    my $timed = record({ stdin => "ab\n" }, qw(--leak clock -- busybox awk), '{ print systime() }');
    sleep 1;
    is tool({ stdin => "cd\n" }, 'replay', $timed->{path}, qw(--input -))->{out}, $timed->{out}, 'leaks are followed while they fit';
    cmp_ok tool({ stdin => "longer\n" }, 'replay', $timed->{path}, qw(--input -))->{out}, '>', $timed->{out}, 'and then are live';

    my ($long, $later) = map { 'x' x 2_000_000 . $_ } '', 'more' x 100;
    my $summed = record({ stdin => $long }, qw(-- busybox md5sum));
    my $replayed = tool('replay', $summed->{path}, '--input', scratch('input', $later));
    is $replayed->{out}, capture({ stdin => $later }, qw(busybox md5sum))->{out}, 'input that parts late';
    cmp_ok $replayed->{report}{parting}{instruction}, '>', 0.99 * $summed->{report}{instructions}, 'fits until then';

    fails_with(tool('replay', $recorded->{path}, '--input', scratch('absent')), 125, 'cannot read the new input', 'no input');
    fails_with(tool('replay', record(script(''))->{path}, '--input', '/dev/null'), 125, 'is of a script', 'a script');
};

done_testing;
