# What the command-line tests share. They run from the top of the checkout.
package DejaVM;
use v5.36;
use Exporter 'import';
use File::Temp 'tempdir';
use JSON::PP;
use POSIX ();
use Test::More;
use Time::HiRes ();

our @EXPORT = qw(
    need_engine engine_problem kvm_problem command capture dejavm reported scratch script slurp line_of
    host_has on_path exit_status wait_until compile fails_with tap_passes lua_passes
);

delete @ENV{qw(MAKEFLAGS MAKELEVEL)};    # some tests run a make of their own
$ENV{LUA_PATH} = 't/?.lua;;';    # for lib.tap

# The one place that chooses the engine. A test of one engine alone sets this itself.
our $engine = $ENV{TEST_ENGINE} || (kvm_problem() ? 'soft' : 'kvm');
our $executable = 'build/dejavm';

our $patience_seconds = 150;
my $directory;

# Asks the host and not the product, so that a broken product fails instead of skipping.
sub kvm_problem () {
    my $device = $ENV{DEJAVM_KVM_DEVICE} || '/dev/kvm';
    my $is_usable = -c $device && POSIX::access($device, POSIX::R_OK | POSIX::W_OK);
    return $is_usable ? '' : "the kvm engine needs $device, which cannot be used here";
}

sub engine_problem () {
    return $engine eq 'kvm' ? kvm_problem() : '';
}

sub need_engine () {
    plan skip_all => engine_problem() if engine_problem();
}

sub host_has ($flag) {
    return scalar(slurp('/proc/cpuinfo') =~ /^flags.* \Q$flag\E\b/m);
}

# The path of a program of the host, if it has one of that name.
sub on_path ($name) {
    return (grep { -f && -x } map { "$_/$name" } split /:/, $ENV{PATH})[0];
}

sub slurp ($path) {
    open my $file, '<:raw', $path or die "cannot read $path: $!";
    local $/;
    return scalar <$file>;
}

# The path of a temporary file, written if there is content.
sub scratch ($name, $content = undef) {
    $directory //= tempdir(CLEANUP => 1);
    my $path = "$directory/$name";
    if (defined $content) {
        open my $file, '>:raw', $path or die "cannot write $path: $!";
        print $file $content;
        close $file or die "cannot write $path: $!";
    }
    return $path;
}

# A script whose first line requires dejavm, so that $body begins on line 2.
sub script ($body) {
    state $count = 0;
    return scratch('script' . ++$count . '.lua', qq{local dejavm = require "dejavm"\n$body\n});
}

# The number of the first line of a file that holds $text.
sub line_of ($path, $text) {
    my $content = slurp($path);
    my $at = index $content, $text;
    die "no '$text' in $path" if $at < 0;
    return 1 + substr($content, 0, $at) =~ tr/\n//;
}

# That of the child that was waited for last: negative if a signal ended it.
sub exit_status () {
    return $? & 127 ? -($? & 127) : $? >> 8;
}

# Runs a command, and gives { status, out, err }.
# A leading hash may hold `stdin`, which is piped, and `env`.
sub capture (@command) {
    my %options = ref $command[0] ? %{ shift @command } : ();
    my ($out, $err) = (scratch('out'), scratch('err'));
    my $child = open(my $pipe, '|-') // die "cannot fork: $!";
    if (!$child) {
        %ENV = (%ENV, %{ $options{env} // {} });
        open STDOUT, '>', $out and open STDERR, '>', $err and exec { $command[0] } @command;
        POSIX::_exit(127);
    }
    local $SIG{PIPE} = 'IGNORE';
    local $SIG{ALRM} = sub { kill 'KILL', $child };
    alarm $patience_seconds;
    syswrite $pipe, $options{stdin} // '';
    close $pipe;
    alarm 0;
    return { status => exit_status(), out => slurp($out), err => slurp($err) };
}

sub wait_until ($what, $condition) {
    my $deadline = time + $patience_seconds;
    until ($condition->()) {
        die "still waiting for $what" if time > $deadline;
        Time::HiRes::sleep(0.05);
    }
}

# Has the C compiler make a temporary file, and gives its path.
sub compile ($name, @arguments) {
    my $result = capture('cc', '-o', scratch($name), @arguments);
    return $result->{status} == 0 ? scratch($name) : die "cannot compile $name: $result->{err}";
}

sub command ($verb, @arguments) {
    return ($executable, $verb, '--engine', $engine, @arguments);
}

# As capture, for `dejavm run` or `dejavm check` on the chosen engine.
sub dejavm (@arguments) {
    my $options = ref $arguments[0] ? shift @arguments : {};
    return capture($options, command(@arguments));
}

# As dejavm, and adds the decoded --report as `report`.
sub reported (@arguments) {
    my $options = ref $arguments[0] ? shift @arguments : {};
    my ($verb, $path) = (shift @arguments, scratch('report.json'));
    unlink $path;
    my $result = dejavm($options, $verb, '--report', $path, @arguments);
    $result->{report} = -e $path ? decode_json(slurp($path)) : die "no report from @arguments: $result->{err}";
    return $result;
}

sub fails_with ($result, $status, $message, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    is $result->{status}, $status, "$name: status $status";
    like $result->{err}, qr/^dejavm: .*$message/m, "$name: the message";
}

# Makes one test of a whole test file's result. A file that skips has not passed.
sub tap_passes ($result, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    ok $result->{status} == 0 && $result->{out} =~ /^1\.\.[1-9]/m, $name
        or diag $result->{out} =~ s/^ *ok.*\n//mgr, $result->{err};
}

# Runs a Lua test file under other conditions than its own, as one test.
sub lua_passes ($path, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    tap_passes(dejavm('run', $path), $name);
}

1;
