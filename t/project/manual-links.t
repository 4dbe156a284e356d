# Links in the README, the manual and the lessons lead somewhere, and the README lists every page.
use v5.36;
use lib 't/lib';
use DejaVM;
use File::Basename 'dirname';
use Manual;
use Test::More;

sub prose_of ($page) {
    return slurp($page) =~ s/^```.*?^```$//msgr;
}

sub is_broken ($page, $link) {
    my ($path, $anchor) = split /#/, $link;
    my $target = length $path ? dirname($page) . "/$path" : $page;
    return 1 if !-e $target;
    return $anchor && !grep { lc(s/[^\w -]//gr) =~ tr/ /-/r eq $anchor } prose_of($target) =~ /^#+ (.*)/mg;
}

for my $page (pages()) {
    my @links = grep { !/^https?:/ } prose_of($page) =~ /\]\(([^)]+)\)/g;
    my @files = prose_of($page) =~ m{`((?:vmm|checker|lua|guest|t|examples|paper|packaging)/[\w/.-]*)`}g;
    is_deeply [ grep({ is_broken($page, $_) } @links), grep { !-e && !/NAME/ } @files ], [], $page;
}
is_deeply [ sort(slurp('README.md') =~ m{^\| \[(docs/\S+?)\]}mg) ], [ sort glob 'docs/*.md' ], 'the README lists every page';
is_deeply [ sort(slurp('docs/leaks.md') =~ m{\(\.\./(lab/\S+?/README\.md)\)}g) ], [ sort glob 'lab/*/README.md' ], 'and the lab every lesson';
is_deeply [ sort map {"lab/real/$_"} slurp('lab/real/README.md') =~ /^\| \[\w+\]\((\S+?)\)/mg ],
    [ sort grep { !/README/ } glob 'lab/real/*.md' ], 'and so does its part on real programs';

done_testing;
