# The header, the shell command and the Antithesis interfaces, in Linux guests and worlds.
use v5.36;
use lib 't/lib';
use DejaVM;
use LinuxGuest;
use Test::More;

lua_passes('t/sdk/linux.lua', 'in a Linux guest');
lua_passes('t/sdk/world.lua', 'in a world');

my $result = linux(<<'SHELL');
    echo '{"antithesis_assert": {"assert_type": "sometimes", "message": "odd details", "hit": true, "condition": true,' \
        '"details": {"count": {"n": 900000000}, "list": [], "map": {}, "gaps": [null, 1, null], "none": null,' \
        '"wide": [18446744073709551615, 0.12345678901234568], "odd": [NaN, -inf]}}}' >> $ANTITHESIS_OUTPUT_DIR/sdk.jsonl
    echo 'not JSON' >> $ANTITHESIS_OUTPUT_DIR/sdk.jsonl
    dejavm unreachable "$(printf 'two\nlines')" "$(printf '\033[2J\377')"
SHELL
is $result->{status}, 0, 'neither a malformed message nor a failure changes the status';
like $result->{err}, qr/^dejavm: at .*'unreadable message from the SDK' reached: .*: not JSON$/m, 'the first is a failure too';
like $result->{err}, qr/^dejavm: at .*, unreachable 'two lines' reached:  \[2J/m, "a guest's text is one harmless line";
like slurp(scratch('report.json')), qr/"wide":\[18446744073709551615,0\.12345678901234568\]/, 'numbers keep their digits';
delete $result->{report}{properties}[0]{details}{wide};
is_deeply $result->{report}{properties}[0]{details},
    { count => { n => 900000000 }, list => [], map => {}, gaps => [undef, 1, undef], none => undef, odd => [qw(NaN -Infinity)] },
    'details keep their shape';

my $explored = dejavm(qw(explore --runs 2 --branches 0 --out), scratch('campaign'), qw(-- sh -c),
    'echo {\"antithesis_assert\": >> $ANTITHESIS_OUTPUT_DIR/sdk.jsonl');
like "$explored->{status} $explored->{out}", qr/^1 .*unreadable message/s, 'explore does not say that none failed';

like dejavm('run', script(<<'LUA'))->{err}, qr/^dejavm: at .* on a, unreachable 'unreadable message/m, 'nor does a world';
dejavm.world { nodes = { a = { commands = { [[printf '{"no line feed" 1}' >> $ANTITHESIS_OUTPUT_DIR/sdk.jsonl]] } } } }:run()
LUA

my $script = script(<<'LUA');
local world = dejavm.world { nodes = { a = { commands = { "dejavm mark here", { "dejavm", "always", "even", "[", 1, "=", 2, "]" } } } } }
world:run()
LUA
like dejavm('run', $script)->{err}, qr/^dejavm: at .* on a, always 'even' failed: \[ 1 = 2 \]: status 1$/m,
    "a world's failure names its node";
is dejavm('check', $script)->{status}, 0, 'the world is deterministic';
my $recorded = reported('record', '-o', scratch('recording'), $script);
my $replayed = reported('replay', scratch('recording'));
is_deeply [@$replayed{qw(status err)}, $replayed->{report}{properties}], [0, $recorded->{err}, $recorded->{report}{properties}],
    'and its replay tells of the same failure';

done_testing;
