# Large stacks of the host's software run with no options: ./run.sh test-long
use v5.36;
use lib 't/lib';
use DejaVM;
use Project;
use Test::More;
use Time::HiRes 'time';

$DejaVM::patience_seconds = 900;

subtest 'go test' => sub {
    my $folder = project('go', 'go.mod' => "module example.org/sums\ngo 1.19\n", 'sum/sum.go' => "package sum\nfunc Of(a, b int) int { return a + b }\n",
        'sum/sum_test.go' => qq{package sum\nimport "testing"\nfunc TestOf(t *testing.T) { if Of(1, 2) != 3 { t.Fail() } }\n});
    like run_in($folder, qw(run -- go test ./...))->{out}, qr{^ok\s+example.org/sums/sum}, 'passes';
    fill($folder, 'sum/sum.go' => "package sum\nfunc Of(a, b int) int { return a - b }\n");
    my $result = run_in($folder, qw(run -- go test ./...));
    like "$result->{status} $result->{out}", qr/^1 --- FAIL: TestOf/, 'and fails after an edit';
};

subtest 'Java' => sub {
    my $folder = project('java', 'Sum.java' => 'class Sum { public static void main(String[] words) { System.out.println(6 * 7); } }');
    is run_in($folder, qw(run --export Sum.class -- javac Sum.java))->{status}, 0, 'javac';
    is run_in($folder, qw(run -- java Sum))->{out}, "42\n", 'java';
    is within($folder, qw(java Sum))->{out}, "42\n", 'and the class runs on the host too';
};

subtest 'a Windows program under Wine' => sub {
    my ($folder, $path) = (project('wine'), scratch('wine.rec'));
    capture('x86_64-w64-mingw32-gcc', '-o', "$folder/turns.exe", 't/on-demand/programs/windows.c');
    my $recorded = report_in($folder, qw(record -o), $path, qw(-- wine turns.exe));
    is join('', sort split //, ($recorded->{out} =~ /^20 turns: (\w+)/)[0] // ''), join('', map { $_ x 5 } 'a' .. 'd'), 'is recorded'
        or diag $recorded->{err};
    my $replayed = report_in(project('empty'), 'replay', $path);
    is_deeply [@$replayed{qw(status out)}, $replayed->{report}{hash}], [0, $recorded->{out}, $recorded->{report}{hash}], 'replayed';
    like run_in($folder, qw(check -- wine turns.exe))->{out}, qr/^identical: 3 runs/, 'and checked';
};

subtest 'an OpenCL program on PoCL' => sub {
    my ($folder, $path) = (project('opencl'), scratch('opencl.rec'));
    compile('opencl/square', qw(t/on-demand/programs/opencl.c -lOpenCL));
    is run_in($folder, { stdin => '3 4' }, qw(record -o), $path, qw(-- ./square))->{out}, "9\n16\n", 'is recorded once';
    my $began = time;
    my $whole = report_in($folder, { stdin => '5 6 7' }, qw(run -- ./square));
    my $between = time;
    my $replayed = report_in(project('empty'), { stdin => '5 6 7' }, 'replay', $path, qw(--input -));
    note sprintf 'a whole run takes %.2f s, and a replay on new input %.2f s', $between - $began, time - $between;
    is_deeply [$replayed->{out}, $whole->{out}], [("25\n36\n49\n") x 2], 'and replayed on new input';
    cmp_ok $replayed->{report}{start}{instruction} / $whole->{report}{instructions}, '>', 0.9, 'without its start-up and compilation';
};

done_testing;
