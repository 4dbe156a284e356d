# The Lua tests and the checker again, under ASan and UBSan.
use v5.36;
use lib 't/lib';
use DejaVM;
use Test::More;

need_engine();
$DejaVM::executable = 'build/sanitized/dejavm';

lua_passes($_, $_) for glob 't/{util,vmm,sim,tools,experiment}/*.lua';
like dejavm(qw(check --leak tsc -- build/guest/sources))->{out}, qr/rdtsc +in read_tsc/, 'the checker';

# Seeded damage to the headers and tables of a real executable.
my $elf = slurp('build/t/portable.musl');
my $sections = unpack 'x40 Q<', $elf;
srand 1;
local $ENV{ASAN_OPTIONS} = 'detect_leaks=0';    # a time-out ends the process without tidying up
my @unclean = grep {
    my $damaged = $elf;
    substr($damaged, rand(2) < 1 ? rand 500 : $sections + rand(length($elf) - $sections), 1) = chr rand 256 for 1 .. 6;
    my $result = dejavm(qw(run --timeout 2s --), scratch('damaged', $damaged));
    ($result->{status} < 0 || $result->{err} =~ /Sanitizer|runtime error/) && diag("case $_: $result->{err}") + 1;
} 1 .. 40;
is "@unclean", '', 'a damaged executable never harms the VMM';

done_testing;
