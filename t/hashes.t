# Every host must reach the hashes in t/hashes.txt. After a deliberate change to the machine:
#   TEST_REGENERATE=1 make test T=t/hashes.t
use v5.36;
use lib 't/lib';
use DejaVM;
use LinuxGuest;
use Test::More;

my $FILE = 't/hashes.txt';
my $BUSYBOX = 'program = "busybox", args = { "awk", "BEGIN { srand(); while (i++ < 9999) s += sin(rand()); print s }" }';
my @guests = (
    ['counted', 'program = "build/t/fixed/counted"'],
    ['mixer', 'program = "build/t/fixed/mixer", clock = "instructions", seed = 1'],
    ['busybox', $BUSYBOX, 'busybox-static'],
    ['busybox-counted', qq{$BUSYBOX, clock = "instructions"}, 'busybox-static'],
    ['linux', 'program = "/mixer", root = "build/t/fixed", seed = 1', 'the kernel, or of what builds init'],
);

my %expected = -e $FILE ? slurp($FILE) =~ /^(\S+ \w{32}) (\w{32})$/mg : ();
my $text = "# The guest, its image, and its last state. t/hashes.t says how to make these again.\n";
for (@guests) {
    my ($name, $options, $source) = @$_;
    my $result = dejavm('run', script(<<~"LUA"));
        local vm = dejavm.machine{ $options }
        local reference = dejavm.machine{ $options, engine = "interp", cold = true }
        reference:run()
        print(vm:run().reason, vm:image(), vm:hash().state, reference:hash().state)
        LUA
    my ($image, $state, $reference) = $result->{out} =~ /^exit\t(\w+)\t(\w+)\t(\w+)$/
        or die "$name: $result->{out}$result->{err}";
    is $state, $reference, "$name: the default engine agrees with the interpreter";
    $text .= "$name $image $state\n";
SKIP: {
        skip 'regenerating', 1 if $ENV{TEST_REGENERATE};
        skip "no hash is known for $name with image $image: another version of $source", 1
            if $source && !$expected{"$name $image"};
        is $state, $expected{"$name $image"}, $name;
    }
}

if ($ENV{TEST_REGENERATE}) {
    open my $file, '>', $FILE or die "cannot write $FILE: $!";
    print $file $text;
    close $file or die "cannot write $FILE: $!";
}

done_testing;
