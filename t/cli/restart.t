# A static program that needs a kernel is started again inside Linux, and the user sees one run.
use v5.36;
use lib 't/lib';
use DejaVM;
use LinuxGuest;
use Recording;
use Terminal;
use Test::More;

my $GUEST = 'build/t/restarts';

sub shell ($line) {
    return capture('bash', '-c', $line =~ s/DEJAVM/$DejaVM::executable/r);
}

subtest 'output is shown once' => sub {
    my ($early, $asked) = map { tool('run', @$_, '--', $GUEST, 'early') } [], ['--linux'];
    like $early->{out}, qr/\A(process \d+\n)pipe 0\n\1\z/, 'early output is that of the second attempt';
    is_deeply $early, $asked, 'which is the run that --linux gives';
    my $late = record('--', $GUEST, 'late');
    is_deeply [ @$late{qw(status out err)} ], [ 0, "before\npipe 0\n", "complaint\n" ], 'late output is not repeated';
    replays_as($late, 'and the recording has it all');
    my $once = qr/\Auser    0\npipe 0\n\z/;
    my ($command, $path) = ("DEJAVM run -- $GUEST late_and_unlike", scratch('log', "earlier\n"));
    like shell($command)->{out}, $once, 'late output that Linux does not repeat is taken back from a file';
    shell("DEJAVM run -- $GUEST late >> '$path' 2>&1");
    is slurp($path), "earlier\nbefore\ncomplaint\npipe 0\n", 'which keeps what it had before';
    my $unlike = shell("set -o pipefail; $command | cat");
    fails_with $unlike, 125, qr/begins with other output; give --linux/, 'in a pipe it cannot be';
    is $unlike->{out}, "user 1000\n", 'so the output of another run does not follow it';
    is shell("DEJAVM run -- $GUEST late 2>&1 | cat")->{out}, "before\ncomplaint\npipe 0\n", 'but a pipe gets like output once';
    like shell("DEJAVM run -- $GUEST fails_early 2>&1 | cat")->{out}, qr/\Auser    0\n[^\n]*always 'it holds' failed.*\npipe 0\n\z/,
        'a failed assertion is told once, and releases nothing';
};

subtest 'at a terminal, output that differs begins anew' => sub {
    Terminal::need();
    my $terminal = Terminal->start($DejaVM::executable, 'run', '--', $GUEST, 'late_and_unlike');
    is $terminal->finish, 0, 'the program runs to its end';
    like $terminal->{shown}, qr/\Auser 1000\s+dejavm: .*started again inside Linux.*\s+user    0\s+pipe 0\s+\z/, 'after a notice';
};

subtest 'output that is held is not lost' => sub {
    is shell("sleep 3 | DEJAVM run --timeout 500ms -- $GUEST endless")->{out}, "started\n", 'at a time-out';
    for my $command ('run', 'record -o ' . scratch('ended.rec')) {
        is shell("sleep 3 | timeout 1 DEJAVM $command -- $GUEST endless")->{out}, "started\n", "at a signal to $command";
    }
};

subtest 'input is read again' => sub {
    my $path = scratch('input', 'x' x 300000);
    is shell("cat '$path' | DEJAVM run -- $GUEST after_input")->{out}, "pipe 0\n300000 bytes\n", 'from a pipe';
    is shell("{ head -c 1000 > /dev/null; DEJAVM run -- $GUEST after_input; } < '$path'")->{out}, "pipe 0\n299000 bytes\n",
        'from where a file stood';
    fails_with shell("head -c 300M /dev/zero | DEJAVM run -- $GUEST after_input"), 125, qr/more than the 256 MiB.*--linux/,
        'too much to keep';
    my @hashes = map { shell($_)->{out} =~ /last state is (\w+)/ } "cat '$path' | DEJAVM check -- $GUEST after_input",
        "DEJAVM check -- $GUEST after_input < '$path'";
    my $wanted = tool({ stdin => slurp($path) }, 'run', '--', $GUEST, 'after_input')->{report}{hash}{state};
    is_deeply \@hashes, [ $wanted, $wanted ], 'by the checker too';
};

subtest 'explore' => sub {
    my @command = ('--out', scratch('campaign'), qw(-- build/t/native privileges));
    my $result = tool(qw(explore --runs 5), @command);
    is_deeply [ @$result{qw(status err)}, $result->{report}{runs} ], [ 0, '', 5 ], 'finds nothing wrong with a correct program';
    is tool(qw(explore --runs 8 --resume), @command)->{report}{runs}, 8, 'and resumes';
};

subtest 'where Linux cannot be used, the error says what to do' => sub {
    fails_with tool(qw(run --clock exits --), $GUEST, 'early'), 125, qr/calls pipe2; leave out --clock exits/, 'clock exits';
    fails_with tool('run', script(qq{dejavm.machine { program = "$GUEST", args = { "early" } }:run()})), 125,
        qr/script\d+\.lua:2: .*calls pipe2; .*linux = true/, 'a script';
};

subtest 'an Antithesis SDK is recognised beforehand' => sub {
    my $program = compile('reports', '-static', scratch('reports.c', <<~'C'));
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) {
            const char *path = getenv("ANTITHESIS_SDK_LOCAL_OUTPUT");
            return path && fputs("{\"antithesis_assert\": {\"hit\": true, \"must_hit\": true, \"assert_type\": \"always\", "
                                 "\"display_type\": \"Always\", \"message\": \"it holds\", \"id\": \"it holds\", "
                                 "\"condition\": false}}\n", fopen(path, "a")) < 0;
        }
        C
    like tool('run', '--', $program)->{err}, qr/it holds/, 'its failed assertion is told';
};

done_testing;
