# record, replay, info, diff, check and gdb on worlds.
use v5.36;
use lib 't/lib';
use DejaVM;
use Forge;
use Gdb;
use LinuxGuest;
use Recording;
use Test::More;

my $guest = compile('corrupt', qw(-g -O0 -static -pthread -Iguest t/guests/corrupt.c));

my $history = script(<<~'LUA');
    local function given(name, default) return os.getenv(name) or default end
    local world <close> = dejavm.world {
      programs = { arg[1] },
      nodes = {
        a = { disk = true, commands = { { arg[1], "threads" }, "sleep 0.2; while :; do /bin/cat /dev/null; sleep 0.1; done" } },
        b = { commands = { "while :; do ping -c 1 -W 1 a; sleep 0.3; done" } },
      },
      faults = {
        { at = "1s", kind = "power_cut", node = "a", duration = given("OFF", "500ms") },
        { at = given("PARTITION", "3s"), kind = "partition", node = "b", duration = "1s" },
      },
    }
    world.nodes.a:run "echo unsynced > /data/file"
    world:run { at = "2s" }
    local snapshot <close> = world:snapshot()
    world:run { at = "2800ms" }
    world.nodes.b:run(given("COMMAND", "true"))
    world:restore(snapshot)
    world:inject { kind = "restart", node = given("COMMAND") and "a" or "b" }
    world:run { at = "2500ms" }
    local branch <close> = snapshot:branch { seed = 5 }
    branch:run { at = given("END", "4500ms") }
    print(branch:hash().state)
    LUA
my $recorded = record($history, $guest);

subtest 'a recording with power cuts, a restore and a branch' => sub {
    is_deeply [ "$recorded->{report}{hash}{state}\n", $recorded->{report}{time_ns} ], [ $recorded->{out}, 4.5e9 ],
        "the report has the world's hash and time";
    is_deeply tool('run', $history, $guest)->{report}, $recorded->{report}, 'as that of a run does';
    replays_as($recorded, 'it replays');
    my $info = tool('info', $recorded->{path});
    like $info->{out}, qr/^nodes +a, with 2 lives in 4 histories\n +b, with 2 lives in 4 histories$/m, 'info lists the nodes';
    is $info->{report}{state}, $recorded->{report}{hash}{state}, "and has the world's state";
};

subtest 'a life that cannot be' => sub {
    for my $change ('node = "a\27[2J"', 'life = 0', 'offset_ns = math.mininteger') {
        my $forged = rewritten('t/samples/1.1/branches.rec', qq{recording.label(intervals[1], { node = "a", life = 1, offset_ns = 0 }).$change});
        fails_with tool('info', $forged), 125, qr/interval 1 is no life that a node can have/, $change;
    }
};

subtest 'diff' => sub {
    my sub difference (%env) { diff($recorded, record({ env => \%env }, $history, $guest)) }
    is difference(), undef, 'equal runs';
    my $found = difference(OFF => '400ms');
    is_deeply [ @$found{qw(node life time_ns)} ], [ 'a', 2, 1.4e9 ], 'a node that is turned on sooner';
    $found = difference(COMMAND => 'date');
    is_deeply [ @$found{qw(node time_ns)} ], [ 'b', 2.8e9 ], 'what the script did first, though it later went back in time';
    like $found->{cause}, qr/start of a command \(sh -c (true|date)\)/, 'is named';
    $found = difference(PARTITION => '3500ms');
    ok $found->{node} eq 'a' && $found->{time_ns} > 3e9 && $found->{time_ns} < 3.5e9, 'the first frame that is lost';
    like difference(END => '6s')->{cause}, qr/same up to here, where \S+ stops/, 'a longer run is not blamed on the network';
};

subtest 'gdb' => sub {
    my $run = debug({ server => [qw(--node a)] }, $recorded->{path},
        'continue', '--', 'watch -l bank.account', 'reverse-continue', 'monitor where');
    like $run->{after}[0], qr/command ends with SIGSEGV.*received signal SIGSEGV.*${\at_line('crashes')}/s, "the first command's crash";
    like $run->{after}[1], qr/${\at_line('guilty')}.*in the world, on node a:1/s, 'and its cause';
    $run = debug({ server => [qw(--node a:2 --process cat)] }, $recorded->{path},
        'monitor where', 'x/s *(char **)($sp + 16)', '--', 'continue', 'monitor where');
    like $run->{after}[0], qr{time 1\.7\d* s in the world, on node a:2.*"/dev/null"}s, 'a process of a later life';
    like $run->{after}[1], qr/process exits with status 0.*time 1\.7\d* s in/s, 'whose history ends with it, though others get its pages';
    $run = debug({ server => [qw(--node a:1 --process cat)] }, $recorded->{path}, 'continue');
    like $run->{all}, qr/process exits with status 0.*$NO_HISTORY/s, 'a process that exits before a power cut is not killed by it';
    $run = debug({ server => [qw(--node b:2 --gdb-kernel)] }, $recorded->{path}, 'break ip_output', 'continue', 'monitor where');
    like $run->{all}, qr/Breakpoint 1, .* in ip_output.*time 2\.\d+ s in the world, on node b:2/s, 'the kernel';

    my sub refused ($message, @options) { fails_with(tool('replay', @options, $recorded->{path}), 125, $message, "@options") }
    refused(qr/choose with --node among a, b/, qw(--gdb 0));
    refused(qr/unknown node 'c'/, qw(--gdb 0 --node c));
    refused(qr/no life '3'; it has 1 to 2/, qw(--gdb 0 --node a:3));
    refused(qr/no process runs 'nothing'.*can name .*sh/, qw(--gdb 0 --node b:2 --process nothing));
    refused(qr/needs --gdb/, qw(--node a));
};

subtest 'check' => sub {
    my $checked = tool('check', '--runs', 2, $history, $guest);
    like $checked->{out}, qr/^identical: .* the last state is $recorded->{report}{hash}{state}/m, 'a world that repeats';

    my $careless = script(<<~'LUA');
        local world <close> = dejavm.world { nodes = { "a", "b" } }
        world:run { at = "1s" }
        world:inject { kind = "pause", node = "b", duration = os.time() }
        LUA
    my $found = tool('check', '--runs', 2, $careless)->{report}{divergence};
    is_deeply [ @$found{qw(kind line)} ], [ 'script', line_of($careless, 'inject') ], 'a fault from the clock';
    like $found->{cause}, qr/duration of this inject call.*os\.time/, 'is explained';

    # Linux reads the leaking clock as it boots. So that the leak first shows later, each boot gets the first one's values.
    my $leaky = script(<<~'LUA');
        local core = require "dejavm.core"
        local make, entries = core.machine, {}
        for _, interval in ipairs(arg[1] and require("dejavm.recording").open(arg[1]).intervals or {}) do
          if interval.node then break end
          entries[#entries + 1] = interval.entries
        end
        function core.machine(recipe)
          local handle = make(recipe)
          handle:follow(table.concat(entries))
          return handle
        end
        local world <close> = dejavm.world { nodes = {
          a = { commands = { "nc -l -p 1 | cksum" } },
          b = { commands = { "sleep 2; hwclock | nc a 1" } },
        } }
        world:run { at = "5s" }
        LUA
    $found = tool(qw(check --runs 2 --leak clock), $leaky, record(qw(--leak clock), $leaky)->{path})->{report}{divergence};
    is_deeply [ @$found{qw(kind node object)}, int $found->{time_ns} / 1e9 ], [qw(instruction b kernel 2)],
        'a leak after the boot is placed in the node that had it, not the one that heard of it' or diag explain $found;
    like $found->{symbol}, qr/cmos/, 'with its symbol';
};

done_testing;
