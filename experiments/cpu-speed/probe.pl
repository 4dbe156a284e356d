# probe.pl MIB COUNT: fills that much memory, and then reads and writes bytes all over it.
use strict;
use warnings;

my ($mib, $count) = @ARGV;
my ($table, $state, $sum) = ('x', 1, 0);
$table x= $mib << 20;
for (1 .. $count) {
    $state = ($state * 1103515245 + 12345) % 2147483648;
    $sum += vec($table, $state % ($mib << 20), 8)++;
}
print "$sum\n";
