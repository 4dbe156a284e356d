# Audits of Linux guests.
use v5.36;
use lib 't/lib';
use Audit;
use DejaVM;
use LinuxGuest;
use Test::More;

my @SORT = (qw(-- sort), scratch('given', 'given content'), '-');
my @cases = map { traced({ stdin => $_ }, @SORT) } "b\na\n", "d\nc\n";
my $result = audit(@cases);
is_deeply [ $result->{status}, @{ $result->{report} }{qw(segments executed)} ], [ 0, 4, 3 ], 'two requests share their boot';
ok !-e scratch('no cache'), 'and need no cache';
is capture($DejaVM::executable, 'digest', @SORT)->{out}, trace_of($cases[0])->{runs}[0]{image} . "\n", '`digest` gives the image';

rejects(with_bytes($cases[0], 'given content', 'other content'), 'the image', 'a changed file');
rejects(with_bytes($cases[0], 'OUTPUT_DIR=/run', 'OUTPUT_DIR=/fun'), 'the image', 'a changed job');

accepts(traced(qw(--leak tsc --leak preempt --keyframes 1e8 -- sh -c), 'echo a & echo b; wait; kill -SEGV $$'),
    'leaks, keyframes and a crash');
accepts(traced(script(<<'END')), 'keys typed at a terminal');
local vm = dejavm.machine { program = "sh", args = { "-c", "echo ready; read -r a; echo $a$a" }, tty = true }
vm:run { output = "ready" }
vm:type "x\n"
vm:run()
END

done_testing;
