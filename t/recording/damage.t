# Damaged and forged recordings, and recordings whose writing is cut short.
use v5.36;
use lib 't/lib';
use DejaVM;
use File::Copy 'cp';
use Forge;
use LinuxGuest;
use Test::More;
use Time::HiRes 'sleep';

my $PLACES = amount(40, 1000);
my $LUA_ERROR = qr/attempt to|bad argument|stack traceback|assertion failed!/;

sub tool (@arguments) {
    return capture($DejaVM::executable, @arguments);
}

sub record ($name, @arguments) {
    my $result = dejavm({ stdin => "some input\n" }, 'record', '-o', scratch($name), @arguments);
    $result->{status} == 0 or die "cannot record $name: $result->{err}";
    return scratch($name);
}

sub flipped ($bytes, $at) {
    vec($bytes, 8 * $at + rand 8, 1) ^= 1;
    return $bytes;
}

my %recordings = (
    program => record('program', qw(--leak tsc --leak preempt --clock instructions --keyframes 200 -- build/t/fuzz/program)),
    script => record('script', 't/fuzz/subject.lua'),
    kernel => scratch('kernel'),
);
dejavm('run', 't/fuzz/kernel.lua', $recordings{kernel}, scratch('snapshot'));
srand 1;

for my $kind (sort keys %recordings) {
    my $path = $recordings{$kind};
    my ($whole, $honest) = (slurp($path), tool('replay', $path));
    is $honest->{status}, 0, "$kind: replays while it is whole" or diag $honest->{err};

    my @places = (0, 8, 12, 16, length($whole) - 17, length($whole) - 1, map { int rand length $whole } 1 .. $PLACES / 4);
    my @missed = grep {
        my $file = scratch('damaged', $_);
        my @results = (tool('replay', $file), tool('info', $file), tool('diff', $path, $file));
        "@{[ map { $_->{status} } @results ]}" ne '125 125 2'
            || grep { $_->{out} || $_->{err} !~ /^dejavm: \Q$file\E (is damaged|is not a DejaVM|has format)/ } @results;
    } "$whole\0", map { substr($whole, 0, $_), flipped($whole, $_) } @places;
    is scalar @missed, 0, "$kind: replay, info and diff refuse it when cut or changed";

    # Most of the content is zeros in pages, so most changes are made near the rest.
    my $content = content_of($path);
    my @filled = grep { substr($content, $_, 1) ne "\0" } 0 .. length($content) - 1;
    my @changed = map { flipped($content, $_ % length $content) } map { $filled[rand @filled] + int rand 4 } 1 .. $PLACES;
    my @cut = ("$content\0", map { substr $content, 0, rand length $content } 1 .. $PLACES / 8);
    my ($same, @forged) = forge($path, $content, @cut, @changed);
    is_deeply tool('replay', $same), $honest, "$kind: replays with a new envelope";
    my @wrong = map { judge_forgery($path, $forged[$_], $honest, $_ < @cut) } keys @forged;
    is join('', @wrong), '', "$kind: a change behind a good checksum is refused, reported, or harmless";
}

# Gives what went wrong, if anything.
sub judge_forgery ($original, $file, $honest, $must_be_refused) {
    my ($replay, $info, $diff) = map { tool(@$_) } ['replay', qw(--timeout 20s), $file], ['info', $file],
        ['diff', qw(--timeout 20s), $original, $file];
    my $is_refused = $replay->{err} =~ /^dejavm: \Q$file\E is (damaged|a snapshot)/;
    my $is_reported = $replay->{err} =~ /^dejavm: the replay does not match/m;
    my $statuses = join ' ', map { $_->{status} } $replay, $info, $diff;
    my $is_right =
          $is_refused      ? $statuses eq '125 125 2'
        : $must_be_refused ? 0
        : $is_reported     ? $statuses =~ /^125 0 [01]$/
        :                    $statuses =~ /^0 0 [01]$/ && $replay->{out} eq $honest->{out};
    my $errors = join '', map { $_->{err} } $replay, $info, $diff;
    return $is_right && $errors !~ $LUA_ERROR ? () : "$file: statuses $statuses: $errors";
}

subtest 'intervals that claim the impossible' => sub {
    my $forger = script(<<~'LUA');
        local recording = require "dejavm.recording"
        local keys = { "parent", "time_ns", "instructions", "exits", "entry_count", "rip", "state", "is_before_input", "entries" }
        local numbers = { 0, 1, 2, -1, 1 << 40, 1 << 62, math.maxinteger, math.mininteger }
        for i = 1, tonumber(arg[1]) do
          local rec = recording.open(arg[2 + i % 3])
          local foreign = recording.open(arg[2 + math.random(0, 2)]).intervals
          local interval, key = rec.intervals[math.random(#rec.intervals)], keys[math.random(#keys)]
          local number, at = numbers[math.random(#numbers)], 8 * math.random(5)
          if key == "entries" then
            interval = rec.intervals[#rec.intervals]
            interval.entries = interval.entries:sub(1, at) .. string.pack("<i8", number) .. interval.entries:sub(at + 9)
          elseif math.type(interval[key]) and math.random(3) > 1 then
            interval[key] = number
          else
            interval[key] = foreign[math.random(#foreign)][key]
          end
          recording.save(rec, arg[2] .. " " .. i)
        end
        LUA
    my @paths = @recordings{ sort keys %recordings };
    is tool('run', $forger, $PLACES, @paths)->{status}, 0, 'are made';
    my @honest = map { tool('replay', $_) } @paths;
    is join('', map { judge_forgery($paths[$_ % 3], "$paths[0] $_", $honest[$_ % 3], 0) } 1 .. $PLACES), '',
        'are refused, reported, or harmless';
};

subtest 'output that no run would check' => sub {
    my $path = record('early', qw(-- busybox awk), 'BEGIN { print 6 * 7111; fflush() } { print }');
    my ($changed) = forge($path, content_of($path) =~ s/(\x06\0{7})42666/${1}42667/r);
    is tool('replay', '--input', '/dev/null', $path)->{out}, "42666\n", 'is shown on new input';
    fails_with tool('replay', '--input', '/dev/null', $changed), 125, qr/output kept with the state of interval/, 'changed';
    fails_with tool('replay', rewritten($path, 'last.echo = false')), 125, qr/hides a program's output/, 'hidden';
};

subtest 'limits' => sub {
    my $path = $recordings{kernel};
    my $node = sub ($level, $child) { pack 'C L<16', $level, ($child) x 16 };
    # A script's recording with no machine, up to its trees.
    my $opening = pack 'Q<4 (Q</a)4 Q<2', 4, 0, 0, 1, 'soft', 'exit', '', '', 0, 0;
    my %cases = (
        'a string of 2^60 bytes' => [pack('Q<5', 4, 0, 0, 1, 1 << 60), qr/more content than a file of its size/],
        '100 MiB from a few KiB' => [$opening . ("\0" x 4097) x 25600 . "\xff", qr/more content than a file of its size/],
        '2^36 pages from ten items' =>
            [$opening . "\0" . 'x' x 4096 . join('', map { $node->($_, $_) } 1 .. 9) . "\xff", qr/more than 64 GiB/],
        'a tree that holds itself' => [$opening . $node->(1, 1) . "\xff", qr/no earlier item/],
        '2^40 intervals' => [substr($opening, 0, -8) . pack('Q<', 1 << 40), qr/number of intervals is 1099511627776/],
    );
    is tool('info', forge($path, "$opening\xff"))->{status}, 0, 'an empty recording';
    fails_with tool('info', forge($path, $cases{$_}[0])), 125, $cases{$_}[1], $_ for sort keys %cases;

    # The search for leaking instructions takes the square of this.
    my $program = slurp('build/t/fuzz/program');
    my $code = "\x0f\x31" x (1 << 20);
    my $slow = pack 'a16 S<2 L< Q<3 L< S<6 L<2 Q<6 a*', "\x7fELF\2\1\1", 2, 62, 1, 0x400078, 64, 0, 0, 64, 56, 1, 0, 0, 0,
        1, 5, 0, 0x400000, 0, (120 + length $code) x 2, 4096, $code;
    my ($sized, $slow_sized) = map { pack 'Q</a', $_ } $program, $slow;
    fails_with tool('info', forge($path, content_of($recordings{program}) =~ s/\Q$sized\E/$slow_sized/r)), 125,
        qr/its digest is not that of its files/, 'a program that is slow to load is not loaded';

    truncate scratch('zeros', ''), 100 << 20 or die $!;
    my $padded = record('padded', '--with', scratch('zeros'), qw(-- build/t/fuzz/program));
    is tool('replay', $padded)->{status}, 0, 'an honest recording is read, however well it compresses';
};

subtest 'recordings that begin alike, in one process' => sub {
    my @paths = map { record("seed $_", '--seed', $_ % 2, '--keyframes', 100 * $_, qw(-- build/t/fuzz/program)) } 1 .. 3;
    my ($cut) = forge($paths[0], substr content_of($paths[0]), 0, -100);
    my $list = script(<<~'LUA');
        for _, path in ipairs(arg) do
          local is_open, rec = pcall(require("dejavm.recording").open, path)
          for _, interval in ipairs(is_open and rec.intervals or {}) do
            print(interval.state and interval.state:hash())
          end
        end
        LUA
    my @order = (@paths[0, 0, 2, 1], $cut, @paths[1, 0, 2], $recordings{kernel}, $paths[2]);
    my $together = tool('run', $list, @order)->{out};
    cmp_ok scalar(() = $together =~ /^[0-9a-f]{32}$/mg), '>', 20, 'have many states';
    is $together, join('', map { tool('run', $list, $_)->{out} } @order), 'which are those that each has alone';
};

subtest 'what a recording names is left alone' => sub {
    plan skip_all => 'strace cannot trace here' if capture(qw(strace -o /dev/null true))->{status};
    my $untouched = sub ($name, @arguments) {
        my $result = capture(qw(strace -f -e trace=%file -o), scratch('calls'), $DejaVM::executable, @arguments);
        like slurp(scratch('calls')), qr/open.*\Q$arguments[1]\E/, "$name: $arguments[0] is traced";
        unlike slurp(scratch('calls')), qr/bait/, "$name: and names none of it to the host";
        return $result;
    };
    mkdir my $bait = scratch('bait');
    my $code = qq{io.open("$bait/ran", "w")};

    my $script = scratch('bait/script.lua', qq{$code\nprint [[$code]]\ndofile "t/fuzz/subject.lua"\n});
    my $path = record('named script', $script, $code, qq{"..$code.."});
    unlink "$bait/ran" or die "the script did not run: $!";
    $untouched->('a script', @$_) for ['replay', $path], ['info', $path], ['diff', $path, $recordings{script}];
    ok !-e "$bait/ran", 'its Lua is not run';

    cp(on_path('busybox'), "$bait/busybox") or die $!;
    my @files = map { scratch("bait/$_", "$_\n") } qw(given hidden);
    dejavm('record', '-o', $path, '--with', $files[0], '--', "$bait/busybox", 'sh', '-c',
        "exec <'$files[0]'; read -r line; echo \$line; exec <'$files[1]'; read -r line; echo \$line");
    is $untouched->('a program', 'replay', $path)->{out}, "given\n", 'it reads its own copy of a file';

    # The line of a crash comes from debugging data, which can name a file with more of it.
    scratch('link', "$bait/shared.debug\0" . 'i' x 20);
    capture('objcopy', '--add-section', '.gnu_debugaltlink=' . scratch('link'), 'build/t/endings', "$bait/endings");
    dejavm('record', '-o', $path, '--', "$bait/endings", 'wild_write');
    is $untouched->('debugging data', 'replay', $path)->{status}, 139, 'it crashes as recorded';

    my $release = linux('uname -r')->{out} =~ s/\n//r;
    symlink "$ENV{DEJAVM_CACHE}/kernels/$release/vmlinux", "$bait/vmlinux" or die $!;
    my @seeded = map {
        my $options = qq{{ program = "true", kernel = "$bait/vmlinux", linux = true }};
        record("linux $_", script(qq{local vm = dejavm.machine $options\nvm:run { instructions = 3000000 }\n}
            . qq{vm:set_register("r15", $_)\nvm:run { instructions = 1000 }}));
    } 1, 2;
    is $untouched->('a kernel', 'diff', @seeded)->{status}, 1, 'two runs of it differ';
};

subtest 'a write that is cut short' => sub {
    mkdir my $directory = scratch('writing');
    my ($path, $earlier) = (scratch('writing/file', slurp($recordings{program})), slurp($recordings{program}));
    my $block = pack 'L*', map { rand 2**32 } 1 .. 1 << 20;
    my $noise = scratch('noise', join '', map { "$_$block" } 1 .. 16);    # no two pages are alike
    my @record = command('record', '-o', $path, '--with', $noise, qw(-- busybox dd of=/dev/null bs=1M status=none), "if=$noise");
    my $is_as_before = sub ($name) {
        ok slurp($path) eq $earlier, "$name leaves the earlier file";
        is_deeply [glob "$directory/*"], [$path], 'and no other';
    };
    fails_with capture(qw(prlimit --fsize=1000000), @record), 125, qr/cannot write \Q$path\E: File too large/, 'no room';
    $is_as_before->('that');

    my $child = fork // die "cannot fork: $!";
    if (!$child) {
        open STDIN, '<', '/dev/null' and exec @record;
        POSIX::_exit(127);
    }
    my $is_writing = sub { grep { (readlink($_) // '') =~ /^\Q$directory\E/ && -s } glob "/proc/$child/fd/*" };
    sleep 0.001 until $is_writing->() || waitpid $child, POSIX::WNOHANG;
    kill 'KILL', $child and waitpid $child, 0 if kill 0, $child;
    is $?, 9, 'record is killed as it writes';
    $is_as_before->('that');

    chmod 0600, $path;
    is capture(@record)->{status}, 0, 'left alone, it ends';
    is tool('replay', $path)->{status} . sprintf(' %o', (stat $path)[2] & 0777), '0 600', 'with a file as private as before';
};

done_testing;
