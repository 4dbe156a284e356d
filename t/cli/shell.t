# `dejavm shell` and dejavm.recording take a branch from any moment of a recording.
use v5.36;
use lib 't/lib';
use DejaVM;
use LinuxGuest;
use Recording;
use Terminal;
use Test::More;

sub shell (@arguments) {
    my $options = ref $arguments[0] ? shift @arguments : {};
    return capture($options, $DejaVM::executable, 'shell', @arguments);
}

sub run_lua ($body, @arguments) {
    my $result = capture($DejaVM::executable, 'run', script($body), @arguments);
    return $result->{out} . $result->{err};
}

# The file changes every few thousand instructions, so any delay in stopping its writer would show.
my $run = record(qw(-- sh -c), 'sleep 77 & sleep 0.1; i=0; while [ $i -lt 400 ]; do i=$((i + 1)); echo $i >>/tmp/n; echo $i; done; exit 4');
my $bytes = slurp($run->{path});

subtest 'a file is as it was at that instruction' => sub {
    my %after = split ' ', run_lua(<<~'LUA', $run->{path});
        local vm = dejavm.recording(arg[1]):machine { instruction = 0 }
        for _, line in ipairs { 3, 50, 52, 222, 399 } do
          print(line, vm:run { output = "\n" .. line .. "\n" }.instructions)
        end
        LUA
    is scalar(keys %after), 5, 'the moments are found' or diag %after;
    is shell($run->{path}, '--at', $after{$_}, qw(-- tail -n 1 /tmp/n))->{out}, "$_\n", "after line $_" for sort keys %after;
    like shell($run->{path}, '--at', $after{50}, qw(-- ps ax))->{out}, qr/sh -c sleep 77.*\n.* sleep 77\n/s, 'and so are the processes';
    is shell($run->{path}, '--at', $after{50}, qw(-- sh -c), 'sleep 100; wc -l </tmp/n')->{out}, "50\n", 'which stand still';
};

subtest 'positions' => sub {
    is shell($run->{path}, @$_, qw(-- tail -n 1 /tmp/n))->{out}, "400\n", "the end, with (@$_)" for [], [qw(--at end)];
    like shell($run->{path}, '--at', $run->{report}{time_ns} - 5e6 . 'ns', qw(-- tail -n 1 /tmp/n))->{out}, qr/^[123]\d\d$/, 'a time';
    is_deeply [ @{ shell($run->{path}, '--at', $_, qw(-- sh -c), 'sleep 1; cat /tmp/n') }{qw(status out)} ], [ 1, '' ],
        "inside the boot, at $_, the command never starts" for 0, 1e8;
    fails_with shell($run->{path}, qw(--at 1e12 -- true)), 125, 'outside the recorded history, which runs from', 'past the end';
    fails_with shell($run->{path}, qw(--at soon -- true)), 125, 'must be a number of instructions, a time', 'no position';
};

subtest 'the command' => sub {
    my $result = shell($run->{path}, qw(-- sh -c), 'rm /tmp/n; echo out; echo err >&2; exit 9');
    is_deeply $result, { status => 9, out => "out\n", err => "err\n" }, 'has its streams and its status';
    is shell({ stdin => "wc -l </tmp/n\nexit 2\n" }, $run->{path})->{out}, "400\n", 'a shell reads our input';
    is shell({ stdin => "piped\n" }, $run->{path}, qw(-- cat))->{out}, "piped\n", 'and so does a command';
    is shell($run->{path}, qw(-- absent))->{status}, 127, 'one that is not there';
    ok slurp($run->{path}) eq $bytes, 'the recording stays as it was';
    fails_with shell(record(qw(-- build/guest/bank))->{path}), 125, 'record it with --linux', 'a guest without a kernel';
};

subtest 'at a terminal' => sub {
    Terminal::need();
    my $terminal = Terminal->start($DejaVM::executable, 'shell', $run->{path});
    $terminal->await(qr/# /);
    $terminal->type("echo \$(tail -n 1 /tmp/n) \$(stty size); exit 6\r");
    is $terminal->finish, 6, "the shell's status";
    like $terminal->{shown}, qr/400 30 100/, 'it has the files, and the size of the window';
    ok $terminal->is_as_found, 'the terminal is put back';
};

my $world = record(script(<<'LUA'));
local world = dejavm.world {
  nodes = { db = { disk = "16M", commands = { "while :; do date +%S >>/data/log; sync; sleep 1; done" } }, client = {} },
  faults = { { at = "2.5s", kind = "pause", node = "db", duration = "1s" }, { at = "5.5s", kind = "restart", node = "db" } },
}
local start = world:snapshot()
world:run { at = "9s" }
world:restore(start)
world:reseed(8)
world:run { at = "1s" }
world.nodes.client:start "ping db"
world:run { at = "2.2s" }
print(world:hash().state)
world:run { at = "3s" }
world.nodes.client:put("/tmp/note", "hello")
world:inject { kind = "loss", probability = 0.5 }
world:run { at = "8s" }
print(world:hash().state)
LUA

subtest 'a node of a world' => sub {
    is shell($world->{path}, qw(--node db --at 3s -- cat /data/log))->{out}, "00\n01\n02\n", 'although it is paused then';
    like shell($world->{path}, qw(--node db --at 7.9s -- cat /data/log))->{out}, qr/^00\n.*07\n\z/s, 'in its second life';
    is shell($world->{path}, qw(--node client --at 8s -- cat /tmp/note))->{out}, 'hello', 'at the very end';
    fails_with shell($world->{path}, qw(-- true)), 125, 'choose with --node among client, db', 'must be named';
    fails_with shell($world->{path}, qw(--node db:1 -- true)), 125, 'no longer running .*power was cut', 'not after its power cut';
};

subtest 'a machine that restarts' => sub {
    my $restarted = record(script(<<~'LUA'));
        local vm = dejavm.machine {
          program = "sh", args = { "-c", "for i in 1 2 3 4 5 6; do echo $i >>/data/n; sync; sleep 1; done" }, disk = "16M",
          faults = { { at = "3s", kind = "restart" } },
        }
        vm:run { at = "5s" }
        vm:put("/tmp/large", ("x"):rep(1 << 20))
        print(vm:run().time_ns)
        LUA
    my $path = $restarted->{path};
    is_deeply [ map { "$_->{report}{time_ns}\n" } $restarted, tool('replay', $path), tool('info', $path) ], [ ($restarted->{out}) x 3 ],
        'has one clock in every report';
    is shell($path, '--at', $_->[0], qw(-- xargs -a /data/n))->{out}, "$_->[1]\n", "at $_->[0]"
        for [ '2s', '1 2' ], [ '4.5s', '1 2 3 1 2' ], [ 'end', '1 2 3 1 2 3 4 5 6' ];
    is shell($path, qw(--at 5.002s -- wc -c))->{out}, "0\n", 'a file that is half sent is not its input';
    is run_lua(<<~'LUA', $path), "4500000000\t53ef\ttrue\nfalse\n", 'a machine from it has its time, its disk and its symbols';
        local recording = dejavm.recording(arg[1])
        local vm = recording:machine { at = "4.5s" }
        print((vm:time()), ("%x%x"):format(vm:read_disk(1080, 2):byte(1, 2)), vm:symbol "linux_banner" < 0)
        print(recording:machine { node = "machine:1" }:is_up())
        LUA
};

subtest 'from Lua' => sub {
    is run_lua(<<~'LUA', $world->{path}), $world->{out} . "hello\n8000000000\tclient db\ntrue\n", 'a world, at any position';
        local recording = dejavm.recording(arg[1])
        print(recording:world { at = "2.2s" }:hash().state)
        local world = recording:world()
        print(world:hash().state)
        print((world.nodes.client:get "/tmp/note"))
        print(recording.time_ns, table.concat(recording.nodes, " "))
        local node = recording:machine { node = "db", at = "1.003s" }
        local _, _, count = node:time()
        print(recording:world { node = "db", instruction = count }.nodes.db:registers().rip == node:registers().rip)
        LUA
    is run_lua(<<~'LUA', $run->{path}), "true\t4\t$run->{report}{hash}{state}\n400\n", 'a machine, which goes on as the run did';
        local recording = dejavm.recording(arg[1])
        local vm = recording:machine { instruction = recording.instructions - 9000000 }
        print(vm:output():find "^1\n2\n" ~= nil and #vm:output() < 1400, vm:run().status, vm:hash().state)
        io.write(vm:get "/tmp/n":match "%d+\n$")
        LUA
    like run_lua('dejavm.recording(arg[1]):world()', $run->{path}), qr/has no whole world/, 'a program has no world';
    like run_lua('dejavm.recording(arg[1]):world { at = "1h" }', $world->{path}), qr/ends at 8 s/, 'past the end';
};

done_testing;
