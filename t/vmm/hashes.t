# Every host must reach the hashes in t/vmm/hashes.txt. After a deliberate change to the machine:
#   TEST_REGENERATE=1 make test T=t/vmm/hashes.t
use v5.36;
use lib 't/lib';
use DejaVM;
use Digest::SHA 'sha256_hex';
use LinuxGuest;
use Test::More;

my $FILE = 't/vmm/hashes.txt';
my $BUSYBOX = 'program = "busybox", args = { "awk", "BEGIN { srand(); while (i++ < 9999) s += sin(rand()); print s }" }';

# A guest that is made of the host's packages has a known hash only where those are the same. They are
# identified by their own files, so that no change to our sources can pass for another package.
sub identity (@parts) {
    return substr sha256_hex(@parts), 0, 16;
}

sub content ($command) {
    my $result = capture('sh', '-ec', $command);
    return $result->{status} == 0 && length $result->{out} ? $result->{out} : die "$command: $result->{err}";
}

linux('true');    # fetches the kernel
my $busybox = identity(on_path('busybox'), slurp(on_path('busybox')));
my $toolchain = identity(content(<<'SH'));
export LC_ALL=C
musl-gcc --version; as --version; ld --version
cat "$(musl-gcc -print-file-name=libgcc.a)" "${MUSL_LIBRARY:-/usr/lib/x86_64-linux-musl}/libc.a"
SH
my $kernel = content('cd "$DEJAVM_CACHE/kernels"; sha256sum "$(head -c -32 pinned)/vmlinux"');

my @guests = (
    ['counted', 'program = "build/t/fixed/counted"', 'any'],
    ['mixer', 'program = "build/t/fixed/mixer", clock = "instructions", seed = 1', 'any'],
    ['busybox', $BUSYBOX, $busybox, 'busybox-static'],
    ['busybox-counted', qq{$BUSYBOX, clock = "instructions"}, $busybox, 'busybox-static'],
    ['linux', 'program = "/mixer", root = "build/t/fixed", seed = 1', identity($kernel, $toolchain), 'kernel, compiler or musl'],
);

my %known = map { /^(\w\S*) (\w+) (.*)/ ? ($1 => { packages => $2, hashes => $3 }) : () } split /\n/, slurp($FILE);
my $text = "# The guest, the host's packages in it, its image, and its last state. t/vmm/hashes.t says how to make these again.\n";

sub is_known ($name, $hashes, $packages, $what) {
    $text .= "$name $packages $hashes\n";
SKIP: {
        skip 'regenerating', 1 if $ENV{TEST_REGENERATE};
        skip "the hash of $name is known only for another $what", 1
            if $what && $known{$name} && $known{$name}{packages} ne $packages;
        is $hashes, $known{$name}{hashes}, "$name is as in $FILE";
    }
}

for (@guests) {
    my ($name, $options, $packages, $what) = @$_;
    my $result = dejavm('run', script(<<~"LUA"));
        local vm = dejavm.machine{ $options }
        local reference = dejavm.machine{ $options, engine = "interp", cold = true }
        reference:run()
        print(vm:run().reason, vm:image(), vm:hash().state, reference:hash().state)
        LUA
    my ($image, $state, $reference) = $result->{out} =~ /^exit\t(\w+)\t(\w+)\t(\w+)$/
        or die "$name: $result->{out}$result->{err}";
    is $state, $reference, "$name: the default engine agrees with the interpreter";
    is_known($name, "$image $state", $packages, $what);
}

# Debian's kernel changes every few weeks. These show a change to our part of the image with any kernel.
is_known($_, identity(slurp("build/guest/$_")), $toolchain, 'compiler or musl') for qw(init command libvoidstar.so);

if ($ENV{TEST_REGENERATE}) {
    open my $file, '>', $FILE or die "cannot write $FILE: $!";
    print $file $text;
    close $file or die "cannot write $FILE: $!";
}

done_testing;
