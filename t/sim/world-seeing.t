# A world's log, history, packet capture and timeline.
use v5.36;
use lib 't/lib';
use DejaVM;
use LinuxGuest;
use Test::More;

my $base = scratch('world');
my $result = dejavm('run', script(<<~'LUA'), $base);
    local world <close> = dejavm.world {
      echo = true,
      nodes = { a = { commands = { { name = "half", "sh", "-c", "printf unfinished; sleep 99" } } }, b = {}, c = {} },
      faults = {
        { at = "3s", kind = "partition", node = "c", duration = "1s" },
        { at = "5s", kind = "power_cut", node = "a", duration = "1s" },
      },
    }
    local b, c = world.nodes.b, world.nodes.c
    b:start { name = "slow", "sh", "-c", [[printf one; sleep 1; printf ' two\r\n\033[2J\377é\n'; printf end >&2; exit 3]] }
    c:start { name = "</text>&", "sh", "-c", "sleep 0.5; echo between; ping -c 4 b > /dev/null" }
    world:run { at = "2s" }
    local snapshot <close> = world:snapshot()
    world:note "a <note>\nof \1 two lines"
    world:run { at = "5500ms" }
    world:save_log(arg[1] .. ".log")
    world:save_pcap(arg[1] .. ".pcap")
    world:save_timeline(arg[1] .. ".svg")

    local facts, times = assert(io.open(arg[1] .. ".facts", "w")), {}
    local function fact(name, value) facts:write(name, "=", tostring(value), "\n") end
    fact("is_saved", world:log() == io.open(arg[1] .. ".log"):read "a")
    for i, entry in ipairs(world:history()) do
      times[i] = entry.time_ns
      assert(not entry.earlier and times[i] >= (times[i - 1] or 0))
    end
    fact("frames", #world:history "frame")
    world:history("fault")[1].fault.node[1] = "changed"
    fact("fault_node", world:history("fault")[1].fault.node[1])
    fact("unwritable", select(2, pcall(world.save_pcap, world, arg[1] .. "/no/such")))
    fact("full", select(2, pcall(world.save_log, world, "/dev/full")))
    local branch <close> = snapshot:branch { echo = false }
    branch:save_log(arg[1] .. ".branch")
    facts:close()
    LUA
is $result->{status}, 0, 'the script runs, and its history is in order' or diag $result->{err};

my $log = slurp("$base.log");
my %facts = slurp("$base.facts") =~ /^(\w+)=(.*)$/mg;
is $facts{is_saved}, 'true', 'save_log writes the log';
is $result->{out}, $log, 'echo prints the same';
my @times = $log =~ /^ *(\d+\.\d{6}) /mg;
is_deeply \@times, [ sort { $a <=> $b } @times ], 'it is in order of time';
is scalar @times, $log =~ tr/\n//, 'each line has a time';
like $log, qr/^   0\.5\d+ c \S+ between\n   1\.0\d+ b slow\[2\]: one two\n/m, 'a line is whole, and has the time of its end';
like $log, qr/: \\x1b\[2J\\xffé$/m, 'control characters and bad bytes are spelled out';
like $log, qr/slow\[2\]! end\n.* b slow\[2\] ends with status 3$/m, 'the last line comes before the end';
like $log, qr/^   2\.000000 \* note: a <note>\\nof \\x01 two lines$/m, 'a note is one line';
like $log, qr/^   3\.000000 \* fault: partition c for 1 s\n.*^   4\.000000 \* healed: partition c$/ms, 'faults and healings';
like $log, qr/^   5\.000000 a half\[1\]: unfinished\n   5\.000000 a power off$/m, 'a power cut ends a line';
like slurp("$base.branch"), qr/one two(?!.*note).*^   2\.000000 a half\[1\]: unfinished\n\z/ms, 'a branch has its own past';
is $facts{fault_node}, 'c', 'the history is a copy';
like $facts{unwritable}, qr/cannot write the frames to \S+: No such file/, 'a bad path is named';
like $facts{full}, qr/cannot write the log to \S+: No space/, 'and so is a full disk';

sub tshark ($filter, @fields) {
    my $read = capture(qw(tshark -N n -T fields -r), "$base.pcap", '-Y', $filter, map { ('-e', $_) } @fields);
    return $read->{status} == 0 ? $read->{out} : die $read->{err};
}

my @frames = split /\n/, tshark('frame', qw(frame.time_epoch frame.interface_name ip.dst_host eth.dst frame.comment));
is @frames + grep({ /ff:ff:ff/ } @frames), $facts{frames}, 'the capture has each frame, and a broadcast once';
like join("\n", @frames), qr/^1\.5\d{8}\tc\tb\t\S+\t$/m, 'with virtual times and names';
like tshark('icmp && frame.comment', qw(frame.time_epoch frame.comment)),
    qr/\A3\.5\d+\tlost to partition on the way to b\n\z/, 'the lost one is marked';

my $svg = slurp("$base.svg");
is capture(qw(xmllint --noout), "$base.svg")->{status}, 0, 'the timeline is well formed';
like $svg, qr/>\Q$_\E</, "it shows $_" for qw(a b c half slow &lt;/text&gt;&amp;), 'partition c';
like $svg, qr/class="$_->[0]"[^>]*><title>$_->[1]/, "and a shape for '$_->[0]'"
    for [ fault => '3 s to 4 s' ], [ off => '5 s to 5.5 s' ], [ lost => '0 ns to 5 s' ], [ failed => '.*status 3' ],
    [ mark => '2 s: note: a &lt;note' ], [ dropped => 'frames sent: 1, lost: 1' ];

done_testing;
