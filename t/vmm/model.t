# The CPU model and the translator's allow-list use Zydis's groups of instructions, which change between its
# versions. Both must equal t/vmm/model.txt with every version. A new version's differences are undone in
# vmm/cpu/decode.c. After a deliberate change to the model or the allow-list:
#   TEST_REGENERATE=1 make test T=t/vmm/model.t
use v5.36;
use lib 't/lib';
use DejaVM;
use Test::More;

my $FILE = 't/vmm/model.txt';
my $HEADING = <<'END';
# Each mnemonic of the CPU model: how many of its forms decode, how many the interpreter executes, how many the
# translator takes, and a digest of those forms and of what Zydis says about them. See t/vmm/model.t.
END

system(qw(make -s build/t/model/list build/t/long_double)) == 0 or die "cannot build the test's programs\n";
my $listed = capture('build/t/model/list');
is $listed->{status}, 0, 'every opcode is tried' or diag $listed->{err};
if ($ENV{TEST_REGENERATE}) {
    open my $file, '>', $FILE or die "cannot write $FILE: $!";
    print $file $HEADING, $listed->{out};
    close $file or die "cannot write $FILE: $!";
}

my %found = $listed->{out} =~ /^(\S+) (.*)$/mg;
my %expected = slurp($FILE) =~ /^([^#\s]+) (.*)$/mg;
$_->[0]{ $_->[1] } //= 'absent' for map { ([ \%found, $_ ], [ \%expected, $_ ]) } keys %found, keys %expected;
my @changes = map { "$_ is $found{$_}, not $expected{$_}" } grep { $found{$_} ne $expected{$_} } sort keys %found;
ok !@changes, "the model and the allow-list are as in $FILE" or diag join "\n", @changes;

for my $engine (qw(soft interp)) {
    local $DejaVM::engine = $engine;
    is dejavm(qw(run -- build/t/long_double))->{out}, "0.25 0.50 0.75 1.00 ordered\n", "long doubles are compared on $engine";
}

done_testing;
