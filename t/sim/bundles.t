# dejavm.save and dejavm.load keep many snapshots, of machines and of worlds, in one file that shares their pages.
use v5.36;
use lib 't/lib';
use DejaVM;
use Forge;
use LinuxGuest;
use Test::More;

my $COUNT = amount(300, 10000);

sub run_lua ($body, @arguments) {
    my $result = capture($DejaVM::executable, 'run', script($body), @arguments);
    return $result->{out} . $result->{err};
}

subtest 'a tree of snapshots of Python' => sub {
    my $path = scratch('tree.snapshots');
    my $go_on = <<~'LUA';
        for _ = 1, 12 do
          local name = math.random(tonumber(arg[2]))
          local vm <close> = all[name]:branch()
          vm:run { instructions = 3000000 }
          print(name, vm:hash().state, #vm:output(), #vm:journal())
        end
        LUA
    my ($store, $first) = split /\n/, run_lua(<<~'LUA' . "math.randomseed(1)\n$go_on", $path, $COUNT), 2;
        local vm = dejavm.machine { program = "/usr/bin/python3", args = { "-uc", "t = {}\nfor i in range(10**9):\n t[i % 999] = str(i); i % 99 or print(i)" } }
        vm:run { output = "99\n" }
        local all = { vm:snapshot() }
        for i = 2, tonumber(arg[2]) do
          vm:restore(all[math.random(math.max(1, i - 50), i - 1)])
          vm:reseed(i)
          vm:run { instructions = math.random(100000) }
          all[i] = vm:snapshot()
        end
        print(dejavm.store_stats().bytes)
        dejavm.save(arg[1], all)
        LUA
    like $first, qr/\A(?:\d+\t[0-9a-f]{32}\t\d+\t\d+\n){12}\z/, 'a sample goes on';
    is run_lua("local all = dejavm.load(arg[1]); math.randomseed(1)\n$go_on", $path, $COUNT), $first, 'alike in another process';
    cmp_ok -s $path, '<=', 1.5 * $store, 'the file is no larger than 1.5 times the store';
    note sprintf '%d snapshots: %.1f MiB in the file, %.1f MiB in the store', $COUNT, (-s $path) / 2**20, $store / 2**20;
};

subtest 'a world with frames and writes in flight, and a machine with a disk' => sub {
    my $path = scratch('world.snapshots');
    my $go_on = <<~'LUA';
        local world = all.flying:branch()
        world:run { at = "4s" }
        world:save_pcap(arg[1] .. ".pcap")
        print(world:hash().state, #io.open(arg[1] .. ".pcap"):read "a", world:properties().sent.details, world:log())
        world:restore(all.first)
        print(world:time(), all.first:diff(all.flying).nodes.a.pages[1], world.nodes.b:run "echo again".stdout)
        local vm = all.machine:branch()
        print(vm:run().status, vm:output(), vm:hash().state, all[7]:branch():run().status, all.same == all.first)
        LUA
    my $first = run_lua(<<~'LUA' . $go_on, $path);
        local world = dejavm.world {
          nodes = {
            a = { disk = "32M", commands = { "nc -l -p 9 -e dd of=/data/in bs=4k oflag=direct iflag=fullblock" } },
            b = { commands = { "dejavm always sent true; sleep 0.1; head -c 900000 /dev/urandom | nc a 9" } },
          },
          faults = { { kind = "delay", by = "5ms", duration = "2s" }, { at = "3s", kind = "restart", node = "a" } },
        }
        local all = { first = world:snapshot(), [7] = dejavm.machine { program = "build/guest/bank" }:snapshot() }
        repeat
          world:run { time = "1ms" }
          assert(world:time() < 2e9, "nothing is ever in flight")
        until world:in_flight().frames > 0 and world:in_flight().writes > 0
        all.flying, all.same = world:snapshot(), all.first
        all.machine = dejavm.machine {
          program = "sh", args = { "-c", "echo 1 >>/data/n; sync; cat /data/n; sleep 2" }, disk = "16M",
          faults = { { at = "2s", kind = "restart" } },
        }:snapshot()
        dejavm.save(arg[1], all)
        all.flying:save(arg[1] .. ".one")
        LUA
    like $first, qr/\A[0-9a-f]{32}\t\d{6,7}\ttrue\t.*healed: delay.*restart.*again\n\n0\t1\n1\n1\n\t\w{32}\t0\ttrue\n\z/s, 'they go on';
    is run_lua("local all = dejavm.load(arg[1])\n$go_on", $path), $first, 'alike in another process';
    is run_lua('local world = dejavm.load(arg[1]):branch(); world:run { at = "4s" }; print(world:hash().state)', "$path.one"),
        substr($first, 0, 32) . "\n", 'snapshot:save writes one world';
};

subtest 'mistakes and damage' => sub {
    my $path = scratch('small.snapshots');
    my $make = 'local vm = dejavm.machine { program = "build/guest/bank" }; local s = vm:snapshot(); ';
    is run_lua($make . 'dejavm.save(arg[1], {}); print(next(dejavm.load(arg[1])))', $path), "nil\n", 'an empty table';
    run_lua($make . 'vm:run(); dejavm.save(arg[1], { a = s, b = vm:snapshot() })', $path);
    my $whole = slurp($path);
    like run_lua($make . 'dejavm.save(arg[1], { a = s, b = vm })', $path), qr/takes snapshots, and 'b' is a machine/, 'a machine';
    like run_lua($make . 's:close(); dejavm.save(arg[1], { s })', $path), qr/the snapshot is closed/, 'a closed snapshot';
    ok slurp($path) eq $whole, 'leave the old file whole';
    like run_lua('dejavm.load(arg[1])', scratch('cut', substr $whole, 0, -100)), qr/cut is damaged|cut short/, 'a cut file';
    fails_with capture($DejaVM::executable, 'replay', $path), 125, 'opens it with dejavm.load', 'it is no recording';

    # With a checksum that holds, so that only the reader's own checks stand in the way.
    my $content = content_of($path);
    srand 1;
    my @paths = map {
        my $forged = $content;
        substr($forged, $_ % 2 ? rand 700 : rand length $forged, 1) = chr rand 256 for 1 .. 3;
        forge($path, $forged);
    } 1 .. 40;
    like run_lua(<<~'LUA', @paths), qr/\A(?:(?:true|false)\n){40}\z/, 'forged content never harms the process';
        for _, path in ipairs(arg) do
          print((pcall(function() dejavm.load(path).a:branch():run { instructions = 100000 } end)))
        end
        LUA
};

done_testing;
