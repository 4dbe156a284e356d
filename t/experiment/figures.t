# The measured figures in the README and the manual are those of results/. paper/pages/main.lua explains the marks.
use v5.36;
use lib 't/lib';
use DejaVM;
use Test::More;

my @PAGES = slurp('paper/rules.mk') =~ /^FIGURE_PAGES := (.*)/m ? split ' ', $1 : ();
my $UNIT = qr/×|%| ?(?:x|times as|ns|µs|ms|s|min|seconds|minutes|hours|B|[kKMGT]i?B|million|billion)\b/;

sub rewrite ($results, @pages) {
    return capture($DejaVM::executable, qw(run paper/pages/main.lua), $results, @pages);
}

# Returns the text that each page would have with these results.
sub pages_from ($results) {
    my %copy_of = map { $_ => scratch(tr{/}{-}r, slurp($_)) } @PAGES;
    my $run = rewrite($results, values %copy_of);
    is $run->{status}, 0, 'the figures can be computed' or diag $run->{err};
    return { map { $_ => slurp($copy_of{$_}) } @PAGES };
}

sub out_of_date ($pages) {
    return [ grep { $pages->{$_} ne slurp($_) } @PAGES ];
}

# Returns what looks like a measurement but has no mark, and each mark that follows no number.
sub unmarked ($text) {
    $text =~ s/^```.*?^```$//msg;
    $text =~ s/^<!-- generated: \S+ -->\n(?:.+\n)*//mg;
    $text =~ s/`[^`]*`//g;
    $text =~ s/\d[\d,.]*(?:$UNIT)?<!--[\w-]+-->//g;
    $text =~ s/^#+ Method\n(?:(?!#).*\n)*//mg;
    return [ $text =~ s/\n */ /gr =~ /\b\d[\d,.]*$UNIT|<!--[\w-]+-->/g ];
}

is_deeply out_of_date(pages_from('results')), [], 'no page is out of date' or diag '`make figures` updates them.';
is_deeply unmarked(slurp($_)), [], "each figure in $_ is marked" for @PAGES;
is_deeply [ grep { slurp($_) =~ /<!--(?: generated: |\w)/ } glob 'README.md docs/*.md' ], [ sort @PAGES ],
    'make figures knows every page that has marks';

is_deeply unmarked(<<'END'), [ '3.5×', '12 ms', '1,024 MiB', '7%', '<!--cycle-->' ], 'a figure without a mark is noticed';
It is 3.5× as fast, takes 68 µs<!--cycle--> and `2 s`.

### Method

It writes 4 KiB, and 16<!--cycle-pages--> pages in 5 s.

### Results

It takes 12
ms for 1,024 MiB, or 7%, or a moment<!--cycle-->.
END

my $changed = scratch('other results');
capture(qw(cp -r results), $changed);
scratch('other results/soak.csv', "guest,on,replays,divergent\nbank,soft,12000,3\n");
scratch('other results/sqlite-power.csv', slurp('results/sqlite-power.csv') =~ s/^DELETE,FULL,1,.*\n//mr);
my $pages = pages_from($changed);
is_deeply out_of_date($pages), \@PAGES, 'other results put the pages out of date';
like $pages->{'docs/experiments.md'}, qr/\| 3 of 12,000 \| no \|$/m, 'a table follows them, and so does its verdict';
like $pages->{'docs/examples.md'}, qr/ 199<!--sqlite-cuts--> /, 'a figure in a sentence follows them';

scratch('other results/snapshot-cost.csv', slurp('results/snapshot-cost.csv') =~ s/^.*,kvm,.*\n//mgr);
unlike pages_from($changed)->{'docs/experiments.md'}, qr/DejaVM on `kvm`/, 'results from a host without KVM will do';

fails_with rewrite('results', scratch('typo.md', "1 s<!--cycel-->\n")), 125, qr/typo\.md.*did you mean 'cycle'/,
    'an unknown name';

done_testing;
