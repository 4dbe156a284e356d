# Lua itself gives the same results in every process. None of this needs an engine.
use v5.36;
use lib 't/lib';
use DejaVM;
use List::Util 'uniq';
use Test::More;

sub prints ($name, $body, $expected) {
    my $path = script($body);
    my @outputs = uniq map { $_->{out} . $_->{err} } map { dejavm('run', $path) } 1 .. 4;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    like join('but also ', @outputs), qr/\A$expected\n\z/, $name;
}

my $MIXED = 'local map = { 10, 20, pear = 1, apple = 2, fig = 3, [true] = 4, [2.5] = 5, [-1] = 6 }';
my $ORDER = '-1 1 2 2.5 apple fig pear true ';
prints 'pairs', qq{$MIXED for key in pairs(map) do io.write(tostring(key), " ") end print()}, $ORDER;
prints 'next', qq{$MIXED for key in next, map do io.write(tostring(key), " ") end print()}, $ORDER;
prints 'clearing fields on the way', <<~"LUA", '7 nil';
    $MIXED local count = 0
    for key in next, map do map[key], map.fig, count = nil, nil, count + 1 end
    print(count .. " " .. tostring(next(map)))
    LUA
prints 'objects as keys', <<~'LUA', join '', 1 .. 40;
    local map = {}
    for i = 1, 40 do map[i % 3 == 0 and {} or i % 3 == 1 and function() return i end or coroutine.create(print)] = i end
    for _, i in pairs(map) do io.write(i) end print()
    LUA
prints 'ties in a large sort', <<~'LUA', 'stable';
    local list = {}
    for i = 1, 5000 do list[i] = { key = i * 7 % 5, index = i } end
    table.sort(list, function(a, b) return a.key < b.key end)
    for i = 2, #list do assert(list[i - 1].key * 1e4 + list[i - 1].index < list[i].key * 1e4 + list[i].index) end
    print "stable"
    LUA
prints 'math.random', 'io.write(math.random(1 << 40), " ") math.randomseed() print(math.random(1 << 40))', '\d+ \d+';
prints 'addresses', 'print({}, tostring(print), ("%s %p"):format(io.stdout, {}), coroutine.create(print))',
    'table: 0x\w+\t(builtin|function): 0x\w+\tfile \(0x\w+\) 0x\w+\tthread: 0x\w+';
prints 'metamethods', <<~'LUA', 'mine\t1';
    local object = setmetatable({}, { __tostring = function() return "mine" end, __pairs = function() return ipairs{ 5 } end })
    for key in pairs(object) do print(object, key) end
    LUA

my $random = script('print(math.random(1 << 40))');
isnt dejavm(qw(run --seed 1), $random)->{out}, dejavm(qw(run --seed 2), $random)->{out}, '--seed seeds math.random';
is dejavm('run', script('print(arg[1], arg[2], ...)'), 'a b', '--x')->{out}, "a b\t--x\ta b\t--x\n", 'arguments';
is dejavm('run', script('os.exit(7)'))->{status}, 7, 'os.exit';

mkdir scratch('my scripts');
scratch('my scripts/beside.lua', 'return "found"');
my %forms = (CRLF => "-- text\r\n", 'a BOM' => "\xef\xbb\xbf", 'a #! line' => "#!/usr/bin/env dejavm\r\n");
for my $form (sort keys %forms) {
    my $path = scratch('my scripts/main file.lua', qq{$forms{$form}print((require "beside"))\r\n});
    is dejavm('run', $path)->{out}, "found\n", "a script with $form, in a path with spaces";
}

done_testing;
