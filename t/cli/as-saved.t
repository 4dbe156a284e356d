# Scripts as editors save them, paths as people name them, and quantities as they type them.
use v5.36;
use lib 't/lib';
use DejaVM;
use Encode 'encode';
use File::Copy 'cp';
use JSON::PP;
use Test::More;

$DejaVM::engine = 'soft';
my $BOM = "\xef\xbb\xbf";
my $FOLDER = "Zoë's études 100%";
mkdir scratch($FOLDER);

sub saved ($name, $content = undef) {
    return scratch("$FOLDER/$name", $content);
}

sub succeeds ($result, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    is $result->{status}, 0, $name or diag $result->{out}, $result->{err};
    return $result;
}

my $program = saved('ma banque é');
cp('build/guest/bank', $program) or die "cannot copy the bank: $!";

# The long string would show a carriage return, and the last line is a comment that must end somewhere.
my $MODULE = "return [[\ndéjà\nvu]]\n-- the end\n";
my $SCRIPT = <<'LUA';
local text = require "neighbour"
local vm = require("dejavm").machine { program = "busybox", args = { "echo", text }, echo = true }
vm:run()
assert(text == "déjà\nvu")
-- the end
LUA
my $SCENARIO = <<'LUA';
local text = require "neighbour"
return {
  setup = function() return require("dejavm").machine { program = arg[1] } end,
  test = function(vm) vm:run { mark = "open" } error(text == "déjà\nvu" and "as saved" or "misread") end,
}
LUA
my %forms = (
    'CRLF' => sub ($text) { $text =~ s/\n/\r\n/gr },
    'a BOM' => sub ($text) { $BOM . $text },
    'a BOM, #! and CRLF' => sub ($text) { "$BOM#!/usr/bin/env -S dejavm run\n$text" =~ s/\n/\r\n/gr },
    'no final newline' => sub ($text) { $text =~ s/\n\z//r },
);
my @SEARCH = qw(--runs 2 --jobs 1 --branches 0);
for my $form (sort keys %forms) {
    my $save = $forms{$form};
    saved('neighbour.lua', $save->($MODULE));
    my ($script, $recording) = (saved('mon scénario.lua', $save->($SCRIPT)), saved("$form é.rec"));
    is dejavm('run', $script)->{out}, "déjà\nvu\n", "$form: run";
    succeeds dejavm(qw(check --runs 2), $script), "$form: check";
    succeeds dejavm(qw(record -o), $recording, $script), "$form: record";
    is dejavm('replay', $recording)->{out}, "déjà\nvu\n", "$form: replay";
    my $line = $form =~ /#!/ ? 5 : 4;
    like dejavm('explore', @SEARCH, '--out', saved("$form é"), saved('à explorer.lua', $save->($SCENARIO)), $program)->{out},
        qr/à explorer\.lua:$line: as saved/, "$form: explore, and the line of an error";
}

for my $encoding (qw(UTF-16LE UTF-16BE)) {
    for my $mark ("\x{feff}", '') {
        my $path = saved('wide.lua', encode($encoding, "${mark}print 'hello'\r\n"));
        fails_with dejavm('run', $path), 125, qr/\Q$path\E is saved as UTF-16.*save it as UTF-8/,
            $encoding . ($mark ? ' with a mark' : '');
    }
}
my ($wide, $WIDE) = (saved('wide.lua'), qr/wide\.lua is saved as UTF-16/);
fails_with dejavm('run', saved('narrow.lua', 'require "wide"')), 125, $WIDE, 'a module in UTF-16';
fails_with dejavm('check', $wide), 2, $WIDE, 'check of UTF-16';
fails_with dejavm(qw(record -o), saved('wide.rec'), $wide), 125, $WIDE, 'record of UTF-16';
fails_with dejavm(qw(explore --out), saved('wide'), $wide), 2, $WIDE, 'explore of UTF-16';
fails_with dejavm(qw(explore --out), saved('wide'), '--strategy', $wide, '--', $program), 2, $WIDE, 'a strategy in UTF-16';
fails_with dejavm('run', saved('pasted.lua', "\e[32mprint(1)\e[0m\n")), 125, qr/pasted\.lua starts with an escape/,
    'colour codes';

my ($data, $report, $recording) = (saved('données 1.txt', "à lire\n"), saved('résumé 1.json'), saved('un été.rec'));
my $busybox = saved('busybox');
cp(capture(qw(sh -c), 'command -v busybox')->{out} =~ s/\n//r, $busybox) or die "cannot copy busybox: $!";
my @cat = ('--with', $data, '--', $busybox, 'cat', $data);
for my $case (['run', @cat], ['record', '-o', $recording, @cat], ['replay', $recording]) {
    my ($verb, @arguments) = @$case;
    unlink $report;
    is dejavm($verb, '--report', $report, @arguments)->{out}, "à lire\n", "paths: $verb";
    is decode_json(slurp($report))->{reason}, 'exit', "paths: the report of $verb";
}
succeeds dejavm('check', '--report', $report, @cat), 'paths: check';
ok decode_json(slurp($report))->{deterministic}, 'paths: the report of check';

my $found = dejavm('explore', @SEARCH, '--out', saved('mes échecs'), '--report', $report, '--with', $data,
    '--', $busybox, qw(grep -q absent), $data);
is $found->{status}, 1, 'paths: explore';
my $failure = JSON::PP->new->decode(slurp($report))->{failures}[0]{recording};
like $failure, qr{^\Q${\saved('mes échecs')}\E/.*\.rec$}, 'paths: its report names the recording';
my ($advice) = $found->{out} =~ /^ +dejavm (replay .*)/m;
is_deeply capture(qw(sh -c), "$DejaVM::executable $advice"), { status => 1, out => '', err => '' },
    'paths: the command that it prints can be pasted';

# The size of memory is part of the state, so equal hashes mean equal sizes.
my $hash_of = script(<<'LUA');
local vm = dejavm.machine { program = "build/guest/bank", memory = tonumber(arg[1] or "") or arg[1] }
print(vm:hash().state)
LUA
my $expected = dejavm('run', $hash_of, 256 << 20)->{out};
isnt dejavm('run', $hash_of, 255 << 20)->{out}, $expected, 'another size gives another state';
for my $size ('256m', '256MB', '256MiB', '256 MiB', '0.25G') {
    is succeeds(dejavm('run', '--memory', $size, $hash_of), "--memory $size")->{out}, $expected, 'is 256M';
    is dejavm(qw(run --memory 1G), $hash_of, $size)->{out}, $expected, "memory = '$size'";
}
my $sleeper = script(<<'LUA');
print(dejavm.machine { program = "busybox", args = { "sleep", "9" } }:run { time = arg[1] }.time_ns // 1000000)
LUA
is dejavm('run', $sleeper, $_)->{out}, "1500\n", "time = '$_'" for '1.5s', '1.5 s', '1500ms';
fails_with dejavm(qw(run --timeout 0.05s), script('while true do end')), 124, qr/timed out/, '--timeout with a fraction';
succeeds dejavm(qw(run --timeout 1.5m -- busybox true)), '--timeout 1.5m';
fails_with dejavm(qw(run --timeout), '1,5s', qw(-- busybox true)), 125, qr/such as .*1\.5s.*1,5s/, 'a decimal comma';

done_testing;
