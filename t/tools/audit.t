# `dejavm audit` accepts what is honest, shares work across a batch, and names trouble.
use v5.36;
use lib 't/lib';
use Audit;
use DejaVM;
use POSIX 'mkfifo';
use Recording;
use Test::More;

my @SORT = qw(-- busybox sort);

for my $engine (qw(soft interp kvm)) {
    subtest "recorded on $engine" => sub {
        local $DejaVM::engine = $engine;
        need_engine();
        my @on = ('--engine', $engine, $engine eq 'kvm' ? () : qw(--keyframes 20000));
        accepts(traced({ stdin => "b\na\n" }, @on, @SORT), 'a filter');
        is capture(command('digest', @SORT))->{out}, trace_of(traced(@on, @SORT))->{runs}[0]{image} . "\n", 'with the digest of its image';
        accepts(traced(@on, qw(--seed 5 -- build/t/threads interleave)), 'threads');
        accepts(traced(@on, qw(-- build/t/endings wild_write)), 'a crash');
        accepts(traced(@on, qw(-- build/t/threads deadlock)), 'a deadlock');
        accepts(traced(@on, (map { ('--leak', $_) } qw(tsc rdrand cpuid clock getrandom)), qw(-- build/guest/sources)), 'leaks');
        accepts(traced(@on, qw(--leak preempt -- build/t/threads interleave)), 'a leaking scheduler');
        accepts(traced('--engine', $engine, qw(--timeout 0.2 -- build/t/endings), $_), "a time-out of $_")
            for qw(endless endless_calls);
    };
}

subtest 'a time-out may fall between a system call and the next instruction' => sub {
    accepts(traced(qw(--timeout 0.1 -- build/t/endings endless_calls)), "try $_") for 1 .. 6;
};

subtest 'the trace' => sub {
    my $case = traced({ stdin => "\xff\0\n\xc3\xa9\n" }, qw(--seed 3 --env A=b -- busybox sh -c), 'read -r a; echo "é" >&2; printf "\376"; exit 7');
    my $run = trace_of($case)->{runs}[0];
    is_deeply $run->{outputs}, { stdout => { hex => 'fe' }, stderr => "\x{e9}\n", ending => 'exit', status => 7 }, 'has the outputs';
    like $run->{inputs}{stdin}{hex}, qr/^ff000a/, 'and the input';
    accepts($case, 'bytes that are not text');
    accepts($case, 'on the interpreter', qw(--engine interp));
    accepts(with_trace($case, sub ($run, $) { $run->{outputs}{stderr} = { hex => 'C3A90A' } }), 'a trace in other words');
    my @command = ('--env', 'A=b', '--', @{ trace_of($case)->{labels}{command} });
    utf8::encode($_) for @command;
    is capture($DejaVM::executable, qw(digest --linux --seed 3), @command)->{out}, "$run->{image}\n", '`digest` gives its image';
    like capture($DejaVM::executable, qw(digest --linux), @command)->{out}, qr/^(?!$run->{image})[0-9a-f]{64}$/, 'which covers the seed';
};

subtest 'a time-out while waiting for input' => sub {
    my $case = { path => scratch('waiting.rec'), trace => scratch('waiting.json') };
    mkfifo(scratch('endless'), 0600) or die $!;
    # The input never ends, as it is open for writing too.
    my $result = capture('sh', '-c', 'exec <>"$0"; echo one >&0; exec "$@"', scratch('endless'), $DejaVM::executable,
        qw(record --timeout 1 -o), $case->{path}, '--trace', $case->{trace}, qw(-- busybox sh -c), 'read -r a; echo $a; read -r b');
    is $result->{status}, 124, 'times out';
    is trace_of($case)->{runs}[-1]{outputs}{stdout}, $result->{out}, 'the trace has the output so far';
    accepts($case, 'it');
};

subtest 'clock instructions' => sub {
    accepts(traced(qw(--clock instructions --keyframes 30011 -- build/t/threads), $_), $_) for qw(interleave sleepers deadlock);
};

subtest 'scripts' => sub {
    my $tree = script(<<'END');
local vm = dejavm.machine { program = "build/guest/bank", faults = { { at = "1us", kind = "clock_jump", by = "1h" } } }
vm:run { exits = 20 }
local base = vm:snapshot()
for seed = 1, 3 do
  local child = base:branch { seed = seed }
  child:run { exits = 5 }
  child:set_register("r11", seed)
  print(child:run().reason)
end
vm:run { exits = 3 }
vm:restore(base)
vm:inject { kind = "kill" }
vm:run()
dejavm.machine { program = "busybox", args = { "cat" }, stdin = "second", echo = true }:run()
END
    my $case = traced(qw(--keyframes 100000), $tree);
    accepts($case, 'a tree of branches');
    my @runs = @{ trace_of($case)->{runs} };
    is_deeply [ map { $_->{outputs}{ending} } @runs ], [qw(exit exit exit unfinished crash exit)], 'each history is a run';
    is_deeply [ map { $_->{kind} } @{ $runs[1]{inputs}{actions} } ], [qw(fault seed register)], 'with its actions';
    is_deeply [ $runs[5]{inputs}{stdin}, $runs[5]{outputs}{stdout} ], [qw(second second)], 'and its streams';
    accepts(traced(script('print "no machine"')), 'a script with no machine');
    accepts(traced(script('dejavm.machine { program = "build/guest/bank" }; error "early"')), 'a script that fails');
    accepts(traced(script(<<'END'), scratch('saved')), 'a loaded snapshot');
local vm = dejavm.machine { program = "busybox", args = { "sh", "-c", "echo one; echo two" } }
vm:reseed(4)
vm:run { output = "one" }
vm:snapshot():save(arg[1])
dejavm.load(arg[1]):branch { seed = 5 }:run()
END
SKIP: {
        skip kvm_problem(), 2 if kvm_problem();
        accepts(traced(qw(--engine kvm), $tree), 'the same on kvm');
        accepts(traced(qw(--keyframes 1000), script(<<'END')), 'a change of engine');
local vm = dejavm.machine { program = "build/guest/bank" }
vm:run { exits = 10 }
for seed = 1, 2 do vm:snapshot():branch { engine = "kvm", seed = seed }:run() end
END
    }
};

subtest 'a batch' => sub {
    my @cases = map { traced({ stdin => $_ }, @SORT) } "b\na\n", "c\na\n", "d\n", "d\n";
    for my $jobs (1, 3) {
        my $result = audit(@cases, '--jobs', $jobs);
        is_deeply [ $result->{status}, @{ $result->{report} }{qw(segments executed)} ], [ 0, 8, 4 ],
            "with $jobs jobs, the start-up and a repeated request run once";
    }
    my $false = with_trace($cases[2], sub ($run, $) { $run->{outputs}{stdout} = "e\n" });
    my $result = audit($false, @cases[ 0, 3 ]);
    is $result->{status}, 1, 'one rejection is the status';
    is_deeply [ map { $_->{verdict} } @{ $result->{report}{recordings} } ], [qw(rejected accepted accepted)], 'and spoils no other';
    my @mixed = ($cases[0], traced({ stdin => "a\n" }, qw(-- busybox cat)), $cases[1],
        with_bytes($cases[1], 'multi-call binary', 'multi-call BINARY'), $cases[2], traced(qw(-- build/guest/bank)), $cases[3]);
    is_deeply [ map { $_->{verdict} eq 'accepted' ? 1 : 0 } @{ audit(@mixed)->{report}{recordings} } ], [ 1, 1, 1, 0, 1, 1, 1 ],
        'no file is taken for the one before it';
};

subtest 'trouble' => sub {
    my $case = traced({ stdin => "a\n" }, @SORT);
    my $text = slurp($case->{trace});
    my %traces = (
        'cannot read the trace.*No such file' => scratch('absent'),
        'cannot read the trace.*directory' => 't',
        'not JSON' => scratch('cut', substr $text, 0, 100),
        'more after' => scratch('twice', $text x 2),
        'not a trace' => scratch('other', '{}'),
        'version 3' => with_trace($case, sub ($, $trace) { $trace->{version} = 3 })->{trace},
        'outputs has no "stdout"' => with_trace($case, sub ($run, $) { delete $run->{outputs}{stdout} })->{trace},
        'stdin must be a string' => with_trace($case, sub ($run, $) { $run->{inputs}{stdin} = { hex => 'f' } })->{trace},
        'did you mean .stderr' => with_trace($case, sub ($run, $) { $run->{outputs}{stder} = '' })->{trace},
    );
    fails_with(audit({ %$case, trace => $traces{$_} }), 2, $_, $_) for sort keys %traces;
    fails_with(audit($case, $case->{path}), 2, 'one --trace for each', 'too few traces');
    fails_with(audit({ %$case, path => scratch('absent') }), 2, 'no recording', 'a mistyped name');
    fails_with(audit($case, qw(--engine kvm)), 2, 'cannot run on the kvm', 'kvm');
    fails_with(record('--trace', scratch('absent') . '/trace', @SORT), 125, 'cannot write the trace', 'nowhere to write');
    my $long = with_intervals(traced(qw(--engine soft --clock exits --timeout 0.2 -- build/t/endings endless)), 'last.instructions = 1 << 50');
    $long = with_trace($long, sub ($run, $) { $run->{length}{instructions} = 1 << 50 });
    fails_with(audit($long, qw(--timeout 0.3)), 2, 'timed out', 'a time-out');
};

done_testing;
