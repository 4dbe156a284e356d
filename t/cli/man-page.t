# The manual page and the shells' completion agree with --help and with the parser.
use v5.36;
use lib 't/lib';
use Cwd 'abs_path';
use DejaVM;
use Test::More;

my $generated = abs_path('build/packaging');
my $help = capture($DejaVM::executable, '--help')->{out};
my @commands = $help =~ /^  dejavm ([a-z]+)/mg;
my @leaks = capture($DejaVM::executable, 'leaks')->{out} =~ /^([a-z][\w-]+) /mg;
my (%flags_of, @flags);
while ($help =~ /^Options of (.*):\n((?: .*\n)+)/mg) {
    my ($takers, $lines) = ($1, $2);
    my @group = grep defined, $lines =~ /^  (?:(-\w), )?(--[\w-]+)/mg;
    push @{ $flags_of{$_} }, @group for split /, /, $takers;
    push @flags, @group;
}
ok @commands >= 12 && @flags >= 40 && @leaks >= 24, 'the commands, options and leaks are known';

subtest 'the manual page' => sub {
    plan skip_all => 'this needs man' if capture(qw(man --version))->{status};
    my $page = capture({ env => { LC_ALL => 'C', MANWIDTH => 80 } }, qw(man --warnings=w -l), "$generated/dejavm.1");
    is $page->{err}, '', 'renders with no warning';
    my %section = $page->{out} =~ /^([A-Z ]+)\n((?:(?: .*)?\n)+)/mg;
    is_deeply [$section{SYNOPSIS} =~ /^ +dejavm ([a-z]+)/mg], \@commands, 'every command has a synopsis';
    is_deeply [$section{COMMANDS} =~ /^ {7}([a-z]+)/mg], \@commands, 'and an entry';
    is_deeply [sort grep { defined } $section{OPTIONS} =~ /\n\n {7}(?:(-\w), )?(--[\w-]+)/g], [sort @flags], 'every option';
    is_deeply [$section{LEAKS} =~ /\n\n {7}([a-z][\w-]+)/g], \@leaks, 'every leak';
    is_deeply [$section{ENVIRONMENT} =~ /^ {7}(DEJAVM_\w+)/mg], [slurp('docs/cli.md') =~ /^\| `(DEJAVM_\w+)`/mg],
        'every variable of docs/cli.md';
};

my $folder = scratch('folder');
mkdir $_ for $folder, "$folder/shards";
scratch("folder/$_", '') for 'my script.lua', 'été.rec', 'shard.txt';

# What is typed, and the arguments that the command then gets.
my @typed = (
    ["expl\t" => 'explore'],
    ["--vers\t" => '--version'],
    ["run --se\t" => 'run|--seed'],
    ["run --keyf\t" => 'run|--keyf'],
    ["record --keyf\t" => 'record|--keyframes'],
    ["run --engine so\t" => 'run|--engine|soft'],
    ["run --engine=in\t" => 'run|--engine=interp'],
    ["run --env A=b --clock i\t" => 'run|--env|A=b|--clock|instructions'],
    ["replay --node a:2 --engine k\t" => 'replay|--node|a:2|--engine|kvm'],
    ["check --engines soft,i\t" => 'check|--engines|soft,interp'],
    ["check --leak trap\t" => 'check|--leak|trap-flag'],
    ["leaks math\t" => 'leaks|math-random'],
    ["explore --strategy gui\t" => 'explore|--strategy|guided'],
    ["explore --strategy my\t" => 'explore|--strategy|my script.lua'],
    ["run --seed my\t" => 'run|--seed|my'],
    ["run --linux my\t" => 'run|--linux|my script.lua'],
    ["run my\t--se\t" => 'run|my script.lua|--se'],
    ["run --with=my\t" => 'run|--with=my script.lua'],
    ["record -o é\t" => 'record|-o|été.rec'],
    ["replay é\t--inp\t" => 'replay|été.rec|--input'],
    ["merge sh\t" => 'merge|shards'],
    ["explore --out sh\t" => 'explore|--out|shards'],
    ["run -- sha256s\t" => 'run|--|sha256sum'],
    ["run -- ./my\t" => 'run|--|./my script.lua'],
);

# Types lines at a real shell on a terminal, in which `dejavm` only notes its arguments.
sub arguments_after ($shell, $setup, @lines) {
    my $log = scratch('arguments', '');
    scratch('.zshrc', qq{cd '$folder'; dejavm() { local IFS='|'; printf '%s\\n' "\$*" >>'$log'; }\n$setup\n});
    my %env = (HOME => scratch(''), ZDOTDIR => scratch(''), LC_ALL => 'C.UTF-8', TERM => 'xterm', INPUTRC => '/dev/null');
    my $keys = join '', map({"dejavm $_\n"} @lines), "exit\n";
    capture({ env => \%env, stdin => $keys }, qw(script -qc), $shell, '/dev/null');
    return map { s{[/=]$}{}r } split /\n/, slurp($log);
}

sub completes (@got) {
    is $got[$_], $typed[$_][1], $typed[$_][0] =~ s/\t/<Tab>/gr for keys @typed;
}

subtest bash => sub {
    # Readline's insert-completions puts all that is offered on the line.
    my @all = ('', 'leaks ', 'run --leak ', 'run --engine ', 'explore --strategy ', map {"$_ -"} @commands);
    my @got = arguments_after('bash --rcfile ~/.zshrc', ". '$generated/completion.bash'",
        (map { $_->[0] } @typed), map {"$_\e*"} @all);
    completes(splice @got, 0, @typed);
    my %offered;
    for my $start (@all) {
        my @words = split /\|/, shift @got;
        $offered{$start} = [sort splice @words, $start =~ tr/ //];
    }
    is_deeply $offered{''}, [sort @commands, '--help', '--version'], 'every command';
    is_deeply $offered{$_}, [sort @leaks], "every leak after $_" for 'leaks ', 'run --leak ';
    is_deeply $offered{"$_ -"}, [sort '--help', @{ $flags_of{$_} // [] }], "the options of $_" for @commands;
    is_deeply $offered{'run --engine '}, [qw(auto interp kvm soft)], 'every engine';
    my $refusal = capture($DejaVM::executable, qw(explore --strategy zzzzzzzz --out), scratch('unused'), qw(-- build/guest/bank));
    my ($strategies) = $refusal->{err} =~ /(\w+(?:, \w+)+)/;
    is join(', ', @{ $offered{'explore --strategy '} }), $strategies, 'every strategy that the explorer knows';
};

subtest zsh => sub {
    plan skip_all => 'this needs zsh' if capture(qw(zsh --version))->{status};
    mkdir scratch('functions');
    symlink "$generated/completion.zsh", scratch('functions/_dejavm');
    my $setup = 'fpath=(~/functions $fpath); autoload compinit; compinit -u -D';
    completes(arguments_after('zsh -d', $setup, map { $_->[0] } @typed));
};

done_testing;
