# The header, the shell command and the Antithesis interfaces, in Linux guests and worlds.
use v5.36;
use lib 't/lib';
use DejaVM;
use LinuxGuest;
use Test::More;

local $ENV{LUA_PATH} = 't/?.lua';
lua_passes('t/sdk/linux.lua', 'in a Linux guest');
lua_passes('t/sdk/world.lua', 'in a world');

my @malformed = (
    'not JSON', '[1]', '{"cut": ', '{"a": 1} {"b": 2}', '{"a": {"b" [1]}}',
    '{"antithesis_assert": 7}', '{"antithesis_setup": {}}',
    '{"antithesis_assert": {"assert_type": "always", "message": "no condition", "hit": true}}',
);
my $result = linux(join('', map { "echo '$_' >> \$ANTITHESIS_OUTPUT_DIR/sdk.jsonl;" } @malformed) . <<'SHELL');
    { head -c 1100000 /dev/zero | tr '\0' x; echo; } >> $ANTITHESIS_OUTPUT_DIR/sdk.jsonl
    echo '{"antithesis_assert": {"assert_type": "sometimes", "message": "odd details", "hit": true, "condition": true,' \
        '"details": {"count": {"n": 900000000}, "list": [], "map": {}}}}' >> $ANTITHESIS_OUTPUT_DIR/sdk.jsonl
    dejavm unreachable "$(printf 'two\nlines')" "$(printf '\033[2J\377')"
SHELL
is $result->{status}, 0, 'neither malformed messages nor a failure change the status';
like $result->{err}, qr/^dejavm: warning: ignored a message .*: \Q$_\E$/m, "a warning for $_" for @malformed;
like $result->{err}, qr/^dejavm: warning: .* longer than 1 MiB$/m, 'and for one that is too long';
like $result->{err}, qr/^dejavm: at .*, unreachable 'two lines' reached:  \[2J/m, "a guest's text is one harmless line";
is_deeply [map { $_->{name} } @{ $result->{report}{properties} }], ['odd details', "two\nlines"],
    'only the sound ones are reported';
is_deeply $result->{report}{properties}[0]{details}, { count => { n => 900000000 }, list => [], map => {} },
    'details keep their shape';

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
