# Leaking instructions become traps wherever they are, and data that looks like them stays.
use v5.36;
use lib 't/lib';
use DejaVM;
use Test::More;

need_engine();

my $PATTERN = '0f31c30fa2c3480fc7f0c30f01f9c390';
my %expected = (
    tsc => qr/^[1-9]\d{0,7}$/, core => qr/^0$/, carry => qr/^1$/, avx => qr/^469762048$/, pointer => qr/^0$/,
    brand => qr/^DejaVM/, random => qr/^[1-9]\d*$/,
);

sub without_sections ($program) {
    my $elf = slurp($program);
    substr($elf, 0x28, 8) = "\0" x 8;    # e_shoff
    substr($elf, 0x3c, 4) = "\0" x 4;    # e_shnum, e_shstrndx
    return scratch('sectionless', $elf);
}

for my $variant ('', qw(.pie .stripped .bare .joined .unoptimised .musl .sectionless)) {
    my $find = sub ($name) { $variant eq '.sectionless' ? without_sections("build/t/$name.joined") : "build/t/$name$variant" };

    my ($first, $second) = map { dejavm('run', '--', $find->('traps')) } 1, 2;
    my @lines = split /\n/, $first->{out};
    is scalar @lines, 30, "traps$variant runs" or diag $first->{err};
    is_deeply [grep { my ($kind, undef, $value) = split; $value !~ $expected{$kind} } @lines], [],
        "traps$variant sees the model alone";
    is $second->{out}, $first->{out}, "traps$variant repeats";

    @lines = split /\n/, dejavm('run', '--', $find->('shapes'))->{out};
    is scalar @lines, 13, "shapes$variant runs";
    is join("\n", grep { !/ $PATTERN$/ } @lines), '', "shapes$variant keeps its data";
}

like capture('build/t/shapes')->{out}, qr/\A(\w+ $PATTERN\n){13}\z/, 'which is what the shapes hold natively';

done_testing;
