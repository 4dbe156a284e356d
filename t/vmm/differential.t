# A quick sample of the differential test. For the whole: build/t/differential --cases 10000000
use v5.36;

system('make -s build/t/differential >&2') == 0 or die "cannot build the differential test\n";
exec qw(build/t/differential --seed 1 --cases 300000) or die "cannot start the differential test: $!\n";
