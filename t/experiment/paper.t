# The paper's numbers come from the results, and follow them. Typesetting needs LaTeX, and is left to ./run.sh paper.
use v5.36;
use lib 't/lib';
use DejaVM;
use Test::More;

sub generate ($results, $out) {
    return capture($DejaVM::executable, qw(run paper/main.lua), $results, $out);
}

sub numbers_in ($out) {
    return { slurp("$out/numbers.tex") =~ /^\\defineresult\{(.*?)\}\{(.*)\}$/mg };
}

my $out = scratch('paper');
my $made = generate('results', $out);
is $made->{status}, 0, 'the committed results have all that the paper needs' or diag $made->{err};
my ($numbers, $text) = (numbers_in($out), join '', map { slurp($_) =~ s/^%.*//mgr } glob 'paper/*.tex');
is_deeply [ grep { !exists $numbers->{$_} } $text =~ /\\result\{([\w-]+)\}/g ], [], 'each number is computed';
is_deeply [ grep { slurp("$out/$_.pdf") !~ /^%PDF/ } $text =~ /\\includegraphics\[.*?\]\{(.*?)\}/g ], [], 'each figure is drawn';
is_deeply [ slurp('paper/evaluation.tex') =~ s/\\(cmidrule\(lr\)|multicolumn|setlength\{.*?\})\{.*?\}//gr =~ /.*\d.*/g ], [],
    'the evaluation has no number of its own';

my %claimed = map { $_ => 1 } slurp("$out/claim-rows.tex") =~ /run\.sh ([\w-]+)/g;
is_deeply [ sort keys %claimed ], [ sort map { m{/(.*)/} } glob 'experiments/*/main.lua' ], 'each experiment has a claim';

my $changed = scratch('other results');
capture(qw(cp -r results), $changed);
scratch('other results/soak.csv', "guest,on,replays,divergent\r\nbank,soft,1200,3\r\n");
generate($changed, $out);
is_deeply [ @{ numbers_in($out) }{qw(soak-replays soak-divergent)} ], [ '1,200', 3 ], 'other results give other numbers';

scratch('other results/reproduction.csv', slurp('results/reproduction.csv') =~ s/^(soak-divergent,.*?,.*?),0,0,true/$1,0,3,false/mr);
generate($changed, $out);
like slurp("$out/claim-rows.tex"), qr/diverge.* 0 & exact & 3.*dagger/, 'a claim that is not repeated is marked';

scratch('other results/reproduction.csv', slurp('results/reproduction.csv') =~ s/^soak-divergent,.*\n//mr);
generate($changed, $out);
like slurp("$out/claim-rows.tex"), qr/diverge.* 3 & exact & -- /, 'a claim that is newer than the last repetition has a dash';

unlink "$changed/boot.csv";
fails_with generate($changed, $out), 125, qr/boot\.csv/, 'a missing file';

my $holds = script(<<'END');
for _, repeated in ipairs { 4.9, 5, 20, 20.1 } do print(require("paper.claims").holds({ factor = 2 }, 10, repeated)) end
END
is dejavm('run', $holds)->{out}, "false\ntrue\ntrue\nfalse\n", 'a tolerance holds both ways';

done_testing;
