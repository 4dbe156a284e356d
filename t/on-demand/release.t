# Linux guests and worlds that the release stored open in today's build. t/recording/release.t has the quick cases.
use v5.36;
use lib 't/lib';
use DejaVM;
use LinuxGuest;
use Recording;
use Release;
use Test::More;

need_release();
$DejaVM::patience_seconds = 900;
local $ENV{DEJAVM_CACHE} = fresh_cache('cache');    # so that the release's boots do not displace today's

my $SHELL = 'echo up; for i in 1 2 3; do (sleep 0.$i; date; head -c 8 /dev/urandom | od) & done; wait; free; cat /proc/cpuinfo';
recording_opens('a shell in Linux', 0, qw(--linux --seed 2 -- sh -c), $SHELL);
my @sorts = map { recording_opens('a dynamic program', 0, { stdin => $_ }, qw(-- /usr/bin/sort)) } "b\na\n", "b\nc\n";
is diff(@sorts)->{kind}, 'input', 'diff finds where two differ';
recording_opens('Linux with leaks', 0, qw(--linux --leak tsc --leak preempt -- sh -c), $SHELL);

my $machine = qq{program = "sh", args = { "-c", "$SHELL" }, linux = true};
snapshot_opens('Linux', $machine, 'output = "up"');
snapshot_opens('Linux during its boot', $machine, 'instructions = 1e6');
recording_opens('a script that branches Linux', 0, script(<<~"LUA"));
    local vm = dejavm.machine { $machine }
    vm:run { output = "up" }
    local base = vm:snapshot()
    for seed = 1, 2 do
      local child = base:branch { seed = seed, echo = true }
      child:inject { kind = "clock_jump", by = seed .. "h" }
      child:run()
    end
    LUA

my $world = script(<<~'LUA');
    local world = dejavm.world {
      nodes = { server = { disk = "16M", commands = { "httpd -f -h /data" } }, client = {} },
      faults = { { at = "1s", kind = "partition", node = "server", duration = "2s" },
        { at = "2s", kind = "power_cut", node = "server", duration = "1s" } },
    }
    world.nodes.server:put("/data/index.html", "hello\n")
    world:run { at = "2500ms" }
    assert(world.nodes.client:run "until wget -qO- http://server/; do sleep 1; done".stdout == "hello\n")
    io.write(world:log())
    LUA
recording_opens('a world', 0, $world);

trace_is_accepted('Linux', { stdin => "b\na\n" }, qw(--keyframes 2e8 -- /usr/bin/sort));
trace_is_accepted('a world', $world);
campaign_opens('Linux', qw(--runs 100 --linux --branches 0 --), released_file('build/guest/bugs'), 'between_processes');
campaign_opens('a world', qw(--runs 50 --branches 0), released_file('examples/unsynced.lua'));

done_testing;
