# Memory does not grow with a guest's output or a world's traffic, and none of either is lost.
use v5.36;
use lib 't/lib';
use DejaVM;
use Test::More;

my $TRAFFIC = 'experiments/memory-growth/traffic.lua';

# Runs DejaVM, and gives the greatest resident size of its processes in MiB.
sub peak (@arguments) {
    my $result = capture('sh', '-c', '"$@" >/dev/null', 'sh', qw(time --format=%M --output), scratch('peak'),
        $DejaVM::executable, @arguments);
    return $result->{status} == 0 ? slurp(scratch('peak')) / 1024 : die "@arguments failed: $result->{err}";
}

# Each command is a name and a function from a size in MiB to arguments. They run in order, at each of the two sizes.
sub stays_flat ($small, $large, @commands) {
    my ($before, $after) = map { my $size = $_; [ map { peak($_->[1]->($size)) } @commands ] } $small, $large;
    cmp_ok $after->[$_] - $before->[$_], '<', ($large - $small) / 2, $commands[$_][0] for keys @commands;
}

my $recording = scratch('run.rec');

subtest 'output' => sub {
    my $dd = sub ($mib) { (qw(dd if=/dev/zero bs=1M status=none), "count=$mib") };
    peak('run', '--', $dd->(1));    # so that the boot is cached
    stays_flat(20, 100,
        [ record => sub ($mib) { ('record', '-o', $recording, '--', $dd->($mib)) } ],
        [ replay => sub ($mib) { ('replay', $recording) } ],
        [ 'a script' => sub ($mib) { ('run', 'experiments/memory-growth/output.lua', $dd->($mib)) } ],
        [ explore => sub ($mib) { (qw(explore --runs 1 --jobs 1 --out), scratch("campaign$mib"), '--', $dd->($mib)) } ]);
};

subtest 'traffic' => sub {
    peak('run', $TRAFFIC, 1, scratch(''));
    stays_flat(10, 40,
        [ record => sub ($mib) { ('record', '-o', $recording, $TRAFFIC, $mib, scratch('')) } ],
        [ replay => sub ($mib) { ('replay', $recording) } ]);
};

subtest 'what has left memory is whole' => sub {
    my $script = script(<<'END');
local function numbers(count)
  local lines = {}
  for i = 1, count do lines[i] = i .. "\n" end
  return table.concat(lines)
end
local expected = numbers(600000)

local vm = dejavm.machine { program = "seq", args = { "600000" } }
vm:run { output = "\n300000\n" }
local middle, so_far = vm:snapshot(), vm:output()
vm:run()
print("output", vm:output() == expected)
vm:restore(middle)
print("restored", vm:output() == so_far)
middle:save(arg[1] .. "middle.snap")
local loaded = dejavm.load(arg[1] .. "middle.snap"):branch()
loaded:run()
print("loaded", loaded:output() == expected)

local function views(world)
  world:save_pcap(arg[1] .. "frames.pcap")
  return io.open(arg[1] .. "frames.pcap"):read "a" .. world:log()
end
local world = dejavm.world { nodes = { "a", "b" } }
local listener = world.nodes.b:start "sleep 9 | nc -l -p 9000"
world:run { time = "1s" }
world.nodes.a:start "seq 600000 | nc b 9000"
world:run { output = "\n300000\n" }
local snapshot, before = world:snapshot(), views(world)
local branch = snapshot:branch()
world:run { time = "5s" }
local after = views(world)
print("received", listener:output() == expected, #after > 2 * #expected)
world:restore(snapshot)
print("world restored", views(world) == before)
world:close()
snapshot:close()
branch:run { time = "5s" }
print("branch", views(branch) == after, branch:process(listener.id):output() == expected)
END
    my $whole = qr/\A(?:[a-z ]+(?:\ttrue)+\n){6}\z/;
    my $result = capture($DejaVM::executable, 'run', $script, scratch(''));
    like $result->{out} . $result->{err}, $whole, 'across snapshots, restores and branches';
    $result = capture({ env => { TMPDIR => scratch('absent') } }, $DejaVM::executable, 'run', $script, scratch(''));
    like $result->{out}, $whole, 'also with no room for temporary files';
    like $result->{err}, qr/\Adejavm: warning: .*absent.*TMPDIR.*\n\z/, 'which is said once';
};

subtest 'kept branches do not use up descriptors' => sub {
    my $result = capture('sh', '-c', 'ulimit -n 100; exec "$@"', 'sh', $DejaVM::executable, 'run', script(<<'END'));
local start, kept = dejavm.machine { program = "busybox", args = { "head", "-c", "1200000", "/dev/zero" } }:snapshot(), {}
for i = 1, 120 do
  kept[i] = start:branch()
  kept[i]:run()
end
print(#kept[1]:output(), #kept[120]:output(), io.type(io.open "/dev/null"))
END
    is $result->{out} . $result->{err}, "1200000\t1200000\tfile\n", 'and each has its output';
};

done_testing;
