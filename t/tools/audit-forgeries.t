# `dejavm audit` rejects what is false, though every checksum holds.
use v5.36;
use lib 't/lib';
use Audit;
use DejaVM;
use Recording;
use Test::More;

# The word and the limit are made at run time, so keyframes hold them and the image does not. On kvm a keyframe is
# at a system call, which srand() makes.
my $PROGRAM = <<'END';
BEGIN { getline given < ENVIRON["GIVEN"]; word = toupper("wordly"); limit = toupper("limit") "000000000001"; for (i = 0; i < 300; i++); srand() }
{ for (i = 0; i < substr(limit, 6) + 0; i++); print word, $1; print "to stderr" > "/dev/stderr" }
END
my @AWK = ('--with', scratch('given', 'given content'), '--env', 'GIVEN=' . scratch('given'), qw(-- busybox awk), $PROGRAM);
my $honest = traced({ stdin => "request\n" }, qw(--keyframes 100000), @AWK);

# Gives every interval the hash that a replay from the latest keyframe finds.
my $MEND_HASHES = <<'END';
local cursor = require("dejavm.recording.cursor").new(recording.history(rec))
cursor:follow()
for _, interval in ipairs(intervals) do
  if interval.state then
    cursor:restore(interval.state, interval)
  end
  cursor:verify(interval)
  interval.hash = cursor.handle:hashes()
end
END

is $honest->{out}, "WORDLY request\n", 'the guest answers';
accepts($honest, 'the honest recording');

subtest 'a changed trace' => sub {
    my @changes = (
        [ 'after 7 bytes of stdout', sub ($run, $) { $run->{outputs}{stdout} =~ s/req/Req/ } ],
        [ 'stdout, re-execution gives nothing', sub ($run, $) { $run->{outputs}{stdout} .= 'more' } ],
        [ 'stdout.* the trace has nothing', sub ($run, $) { chop $run->{outputs}{stdout} } ],
        [ 'of stderr', sub ($run, $) { $run->{outputs}{stderr} = '' } ],
        [ 'trace has exit with status 1', sub ($run, $) { $run->{outputs}{status} = 1 } ],
        [ 'trace has deadlock', sub ($run, $) { @{ $run->{outputs} }{qw(ending status)} = ('deadlock', 137) } ],
        [ 'inputs.stdin', sub ($run, $) { $run->{inputs}{stdin} = "request other\n" } ],
        [ 'inputs.by_lines', sub ($run, $) { $run->{inputs}{by_lines} = \1 } ],
        [ 'the image', sub ($run, $) { $run->{image} =~ tr/0-9a-f/1-9a-f0/ } ],
        [ 'length.instructions', sub ($run, $) { $run->{length}{instructions}++ } ],
        [ 'labels.seed', sub ($, $trace) { $trace->{labels}{seed} = 1 } ],
        [ 'the trace has 0', sub ($, $trace) { $trace->{runs} = [] } ],
    );
    rejects(with_trace($honest, $_->[1]), $_->[0], $_->[0]) for @changes;
};

subtest 'a changed image' => sub {
    rejects(with_bytes($honest, 'given content', 'other content'), 'the image', 'a file whose content shows in no output');
    rejects(with_bytes($honest, 'multi-call binary', 'multi-call BINARY'), 'the image', 'the executable');
    rejects(with_bytes($honest, 'wordly', 'worldy'), 'the image', 'an argument');
    my $other = traced({ stdin => "request\n" }, qw(--seed 1), @AWK);
    rejects({ %{ with_intervals($other, 'rec.seed = 0') }, trace => $honest->{trace} }, 'the image', 'another seed under the same label');
    rejects(with_intervals($honest, 'table.remove(intervals, 1); for _, interval in ipairs(intervals) do interval.parent = interval.parent > 1 and interval.parent - 1 or nil end'),
        'the image', 'a keyframe as the origin');
};

subtest 'a changed input' => sub {
    my $changed = with_bytes($honest, "request\n", "bequest\n");
    rejects($changed, 'inputs.stdin', 'in the recording');
    rejects(with_trace(with_intervals($changed, $MEND_HASHES), sub ($run, $) { $run->{inputs}{stdin} = "bequest\n" }),
        '(stdout|keyframe)', 'in both, with the old output');
    rejects(with_intervals($honest, <<'END'), 'other files or input', 'under one keyframe only');
for _, interval in ipairs(intervals) do
  if interval.is_before_input then
    local handle = interval.state:branch { engine = "soft" }
    handle:vary { input = "bequest\n" }
    interval.state = handle:snapshot()
  end
end
END
};

subtest 'a changed keyframe' => sub {
    my $cheat = with_intervals(with_bytes($honest, 'WORDLY', 'WOOLLY'), $MEND_HASHES);
    rejects($cheat, 'the keyframe at', 'with the true output');
    $cheat = with_trace($cheat, sub ($run, $) { $run->{outputs}{stdout} = "WOOLLY request\n" });
    rejects($cheat, 'the keyframe at', "with the output that it leads to, on $_ jobs", '--jobs', $_) for 1, 4;
    is_deeply [ map { $_->{verdict} } @{ audit($cheat, $honest, $cheat)->{report}{recordings} } ],
        [qw(rejected accepted rejected)], 'and in a batch with the honest one';
    rejects(with_intervals($honest, 'intervals[2].state = intervals[3].state'), 'the keyframe at', 'from another place');
    rejects(with_intervals($honest, 'intervals[2].instructions = 1 << 60'), 'within the trace', 'beyond the end');
    my $plain = traced({ stdin => "x\n" }, qw(-- busybox awk), 'BEGIN { print 6 * 7111; fflush() } { print }');
    rejects(with_bytes($plain, pack('Q/a', "42666\n"), pack 'Q/a', "42667\n"), 'output kept', 'the output that one keeps');
    rejects(with_intervals($plain, 'intervals[2].state, intervals[2].is_before_input, intervals[2].hash = nil, nil, last.hash'), 'departs', 'a checkpoint');
    accepts(with_intervals($honest, 'for i = 2, #intervals do intervals[i].state, intervals[i].is_before_input = nil end'), 'no keyframes at all');
};

subtest 'a changed journal' => sub {
    rejects(with_intervals($honest, <<'END'), 'inputs.actions', 'a smuggled write');
last.entries = string.pack("<s8", string.pack("<i8i8i8i8", last.time_ns, last.instructions, 0, 0x400000) .. "x")
last.entry_count, last.state = 1, nil
END
    my $leaky = traced(qw(--leak tsc -- build/guest/sources tsc));
    my $changed = with_bytes($leaky, pack('Q', $leaky->{out} =~ /(\d+)/), pack 'Q', 1);
    rejects($changed, 'inputs.journal', 'a leaked value');
    my $script = traced(script('local vm = dejavm.machine { program = "build/guest/bank" }; vm:reseed(1); vm:run()'));
    rejects(with_intervals($script, 'for _, interval in ipairs(intervals) do interval.entries, interval.entry_count = "", 0 end'),
        'inputs.actions', 'a dropped action');
};

subtest 'a run cut short' => sub {
    my $cut = with_intervals($honest, 'intervals[#intervals] = nil');
    rejects($cut, 'length', 'against the whole trace');
    my $length = tool('info', $cut->{path})->{report};
    my $exits = capture($DejaVM::executable, 'run',
        script('local intervals = require("dejavm.recording").open(arg[1]).intervals; print(intervals[#intervals].exits)'), $cut->{path})->{out};
    $cut = with_trace($cut, sub ($run, $) {
        $run->{length} = { %$length{qw(time_ns instructions)}, exits => 0 + $exits };
        @{ $run->{outputs} }{qw(stdout stderr)} = ('', '');
    });
    rejects($cut, '(unfinished|stdout|stderr)', 'that is said to have ended');
    rejects({ %$honest, path => scratch('half', substr slurp($honest->{path}), 0, 5000) }, 'damaged', 'half a file');
    rejects({ %$honest, path => $honest->{trace} }, 'not a DejaVM', 'another kind of file');
};

subtest 'a keyframe that spins, in a run with no counts' => sub {
    plan skip_all => kvm_problem() if kvm_problem();
    my $spinning = with_bytes(traced({ stdin => "request\n" }, qw(--engine kvm), @AWK), 'LIMIT0', 'LIMIT9');
    rejects($spinning, 'the keyframe at', "on $_ jobs", '--jobs', $_) for 1, 2;
    is audit($spinning, $spinning, qw(--jobs 1))->{status}, 1, 'and twice in a batch';
};

done_testing;
