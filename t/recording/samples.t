# Recordings from every release must replay in every later one. To make this version's, before its release:
#   TEST_REGENERATE=1 make test T=t/recording/samples.t
use v5.36;
use lib 't/lib';
use DejaVM;
use Recording;
use Test::More;

my $CURRENT = 't/samples/2.1';
my %samples = (
    program => [qw(--seed 1 --clock instructions --keyframes 1e6 -- build/t/fixed/mixer)],
    branches => ['t/samples/branches.lua'],
);

sub summary ($result) {
    return "status $result->{status}, state $result->{report}{hash}{state}, output " . unpack('H*', $result->{out}) . "\n";
}

for my $name ($ENV{TEST_REGENERATE} ? sort keys %samples : ()) {
    mkdir $CURRENT;
    my $recorded = tool('record', '-o', "$CURRENT/$name.rec", @{ $samples{$name} });
    open my $file, '>', "$CURRENT/$name.txt" or die "cannot write to $CURRENT: $!";
    print $file summary($recorded);
    close $file or die "cannot write to $CURRENT: $!";
}

my $facts = tool('info', record(@{ $samples{program} })->{path})->{report};
is "t/samples/$facts->{format_version}.$facts->{machine_version}", $CURRENT, 'this version has samples';
ok -e "$CURRENT/$_.rec", "among them $_" for sort keys %samples;
for my $path (glob 't/samples/*/*.rec') {
    is summary(tool('replay', '--engine', $_, $path)), slurp($path =~ s/rec$/txt/r), "$path on $_" for qw(soft interp);
}

done_testing;
