# Every report counts from the origin that gdb's `monitor goto` uses.
use v5.36;
use lib 't/lib';
use DejaVM;
use Exploring;
use Gdb;
use LinuxGuest;
use Recording;
use Test::More;

sub page_of ($result) {
    return slurp($result->{out} =~ /^The report is (.*)$/m);
}

sub directory_of ($result) {
    return $result->{report}{failures}[0]{recording} =~ s{/[^/]*$}{}r;
}

# Merges a campaign after making its file what an earlier release wrote, which did not say where the set-up ends.
sub merged_as_earlier ($result, $version) {
    my $directory = directory_of($result);
    tool('run', script(<<~'LUA'), $directory, $version)->{status} == 0 or die 'cannot rewrite the campaign';
        local core, path = require "dejavm.core", arg[1] .. "/campaign.json"
        local text = io.open(path):read "a":match '"campaign":(.*)}%s*$':gsub('"start":', '"unused":')
        core.replace_file(path,
          ('{"format":"dejavm campaign","version":%s,"checksum":"%s","campaign":%s}'):format(arg[2], core.hash(text), text))
        LUA
    return tool('merge', $directory, '--out', "$directory-$version");
}

for my $options ([qw(--strategy sites)], ['--linux']) {
    subtest "explore @$options" => sub {
        my $result = explore(@$options, qw(--first --branches 4), bug('lost_update'));
        my ($failure) = @{ $result->{report}{failures} };
        my ($hold, $from) = ($failure->{preemptions}[0], $failure->{inevitable_from});
        my @positions = map { $_->{position} } @{ $failure->{chances} };
        my $length = tool('info', $failure->{recording})->{report}{instructions};
        is $positions[0], $failure->{start}, 'the first point is the end of the set-up';
        ok scalar(grep { $_ == $hold->{instruction} } @positions), 'another is the hold';
        like $result->{out}, qr/from instruction $from on/, 'the summary agrees with the report';
        like page_of($result), qr/>$positions[0]<.*>$length<.*<title>instruction $from:.*Tree.*>$positions[0]</s,
            'and so does the page, whose axis ends with the recording';

        my $run = debug($failure->{recording}, "monitor goto $hold->{instruction}", @REFRESH, 'info threads');
        like $run->{all}, qr/instruction $hold->{instruction},.* of $length .*Thread (\d+\.\d+) has the CPU.*Thread \1 [^\n]*bugs\.c:$hold->{line}$/ms,
            'gdb finds the held thread at its line';
        $run = debug({ server => [ $options->[0] eq '--linux' ? '--gdb-kernel' : () ] }, $failure->{recording},
            map {"monitor goto $_"} @positions);
        is_deeply [ $run->{all} =~ /^instruction (\d+),/mg ], \@positions, 'and reaches every point';

        is_deeply findings(merged_as_earlier($result, $_)), findings($result), "a campaign of version $_" for 2, 1;
    };
}

subtest 'explore, on a world' => sub {
    my $result = explore(qw(--runs 1 --branches 1), script(<<~'LUA'));
        return {
          setup = function()
            local world = dejavm.world { nodes = { "a" } }
            world:run { at = "100ms" }
            return world
          end,
          faults = function() return { { kind = "power_cut", node = "a", at = "50ms", duration = "10ms" } } end,
          duration = "100ms",
          test = function(world) assert(not world:log():find "power.*power", "it lost power") end,
        }
        LUA
    my ($failure) = @{ $result->{report}{failures} };
    is_deeply [ $failure->{start}, $failure->{chances}[0]{position}, $failure->{faults}[0]{at} ], [ 1e8, 1e8, 1.5e8 ],
        "times are the world's";
    like $_, qr/fault: at 150 ms/, 'in the summary and on the page' for $result->{out}, page_of($result);
    like debug({ server => [qw(--node a:2 --gdb-kernel)] }, $failure->{recording}, 'monitor where')->{all},
        qr/time 160 ms in the world/, 'as in gdb';
    like merged_as_earlier($result, 1)->{out}, qr/at 50 ms.*count from the end of the set-up/s,
        'an earlier campaign says what it counts from';
};

subtest 'check, diff and replay' => sub {
    my @leaky = qw(--clock instructions --leak tsc -- build/guest/sources);
    my @runs = map { record(@leaky) } 1, 2;
    for my $found (diff(@runs), tool('check', @leaky)->{report}{divergence}) {
        like debug($runs[0]{path}, "monitor goto $found->{instruction}", @REFRESH, 'print/x $pc')->{all},
            qr/= $found->{rip}$/m, 'gdb finds the divergent instruction';
    }
    my $filter = record({ stdin => "a\n" }, qw(-- busybox sort));
    my $replayed = tool({ stdin => "b\nc\n" }, 'replay', $filter->{path}, qw(--input -));
    my ($count, $rip) = $replayed->{err} =~ /stopped fitting the recording after instruction (\d+).*, at (0x\w+)/;
    like debug($filter->{path}, "monitor goto $count", @REFRESH, 'print/x $pc')->{all},
        qr/ of $filter->{report}{instructions} instructions.*= $rip$/ms, 'and the place where new input stops fitting';
};

done_testing;
