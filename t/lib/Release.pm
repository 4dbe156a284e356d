# What the tests of stored runs share: the released DejaVM writes a file, and today's build opens it.
# The release is built from git's history into build/release, and kept there.
package Release;
use v5.36;
use Audit;
use DejaVM;
use Exporter 'import';
use File::Path qw(make_path remove_tree);
use Recording;
use Test::More;

our @EXPORT = qw(need_release released released_file recording_opens snapshot_opens trace_is_accepted campaign_opens);

my $COMMIT = '111a537';
my $TREE = "build/release/$COMMIT";

sub must_run (@command) {
    local $DejaVM::patience_seconds = 1800;
    my $result = capture(@command);
    die "cannot build the release, $COMMIT: `@command` failed:\n$result->{out}$result->{err}" if $result->{status};
}

# Builds the release, or skips the whole test if this checkout or host cannot have it.
sub need_release () {
    my $instead = 'only the recordings in t/samples are tested';
    plan skip_all => "the release needs Nettle 3 and Lua under the name lua5.4; $instead"
        if capture('pkg-config', '--exists', 'nettle < 4', 'lua5.4')->{status};
    if (!-d $TREE) {
        plan skip_all => "the release, $COMMIT, is not in this checkout's history (try git fetch --unshallow); $instead"
            if capture(qw(git cat-file -e), "$COMMIT^{commit}")->{status};
        remove_tree "$TREE.part";
        make_path "$TREE.part";
        must_run(qw(git archive -o), scratch('release.tar'), $COMMIT);
        must_run(qw(tar -xf), scratch('release.tar'), '-C', "$TREE.part");
        rename "$TREE.part", $TREE or die "cannot make $TREE: $!";
    }
    must_run(qw(make -s -j2 -C), $TREE, qw(all build/t/threads build/t/endings));
}

# Runs a block in which the functions of t/lib start the release.
sub released : prototype(&) ($block) {
    local $DejaVM::executable = "$TREE/build/dejavm";
    return $block->();
}

# A file of the release, such as build/guest/bank.
sub released_file ($name) {
    return "$TREE/$name";
}

# Later versions may add to a report, so only the fields that the release wrote are compared.
sub fields_of ($released, $today) {
    return { map { $_ => $today->{$_} } keys %$released };
}

# The release records with @arguments, which are as for `record`. It must end with $status, so that a run which
# went wrong at once does not pass for a test.
sub recording_opens ($name, $status, @arguments) {
    my $recorded = released { record(@arguments) };
    subtest "a recording of $name" => sub {
        is $recorded->{status}, $status, 'the release makes it' or return diag $recorded->{err};
        my $then = released { tool('replay', $recorded->{path}) };
        my $now = tool({ env => { DEJAVM_CACHE => scratch('no cache') } }, 'replay', $recorded->{path});
        my @fields = qw(hash time_ns instructions reason seed);
        is_deeply [ @$now{qw(status out)}, @{ $now->{report} }{@fields} ],
            [ @$recorded{qw(status out)}, @{ $then->{report} }{@fields} ],
            'it replays with the same output and hashes' or diag $now->{err};
        is $now->{err} =~ s/^dejavm: .*//msr, $then->{err} =~ s/^dejavm: .*//msr, "and the guest's standard error";
        my $facts = released { tool('info', $recorded->{path})->{report} };
        is_deeply fields_of($facts, tool('info', $recorded->{path})->{report}), $facts, 'info describes it as before';
        is tool('diff', ($recorded->{path}) x 2)->{status}, 0, 'diff opens it';
    };
    return $recorded;
}

# The release makes a machine from $options, runs it until $condition, and saves it. Both are Lua.
sub snapshot_opens ($name, $options, $condition) {
    my ($path, $again) = (scratch('released.snapshot'), scratch('again.snapshot'));
    my $finish = script(<<~'LUA');
        local snapshot = dejavm.load(arg[1])
        for _, seed in ipairs { false, 9 } do
          local vm = snapshot:branch { seed = seed or nil, engine = "soft" }
          print(vm:hash().state, vm:run().status, vm:hash().state, vm:image(), #vm:journal(), vm:output())
        end
        LUA
    subtest "a snapshot of $name" => sub {
        my $saved = released { tool('run', script(<<~"LUA")) };
            local vm = dejavm.machine { $options, engine = "soft" }
            assert(not vm:run { $condition }.status)
            vm:snapshot():save "$path"
            LUA
        is $saved->{status}, 0, 'the release saves it' or return diag $saved->{err};
        my $then = released { tool('run', $finish, $path) };
        like $then->{out}, qr/^\w{32}\t\d+\t\w{32}\t/, 'and runs it to its end' or diag $then->{err};
        my $now = tool('run', $finish, $path);
        is $now->{out}, $then->{out}, 'it runs on to the same hashes, with its own seed and with another' or diag $now->{err};
        tool('run', script(qq{dejavm.load "$path":save "$again"}));
        is tool('run', $finish, $again)->{out}, $then->{out}, "also after today's build has saved it again";
    };
}

sub trace_is_accepted ($name, @arguments) {
    my $case = released { traced(@arguments) };
    accepts($case, "the trace of $name");
    rejects(with_trace($case, sub ($run, $) { $run->{outputs}{stdout} = 'forged' }), '', 'it with other output');
}

# The release explores in two shards, with @arguments, which begin with --runs N.
sub campaign_opens ($name, @arguments) {
    my @shards = map { scratch("$name $_") } 1, 2;
    released { tool('explore', '--out', $shards[ $_ - 1 ], '--shard', "$_/2", @arguments) for 1, 2 };
    subtest "a campaign on $name" => sub {
        my $then = released { tool('merge', @shards, '--out', scratch("$name, merged then")) };
        is $then->{status}, 1, 'the release finds a failure' or return diag $then->{err};
        my $now = tool('merge', @shards, '--out', scratch("$name, merged now"));
        is $now->{status}, 1, 'its shards are merged' or return diag $now->{err};
        my ($got, $wanted) = map {
            [ $_->{runs}, map { [ @$_{qw(kind cause first status)} ] } @{ $_->{failures} } ]
        } $now->{report}, $then->{report};
        is_deeply $got, $wanted, 'into the same findings';
        for my $i (keys @{ $then->{report}{failures} }) {
            ($got, $wanted) = map { [ @$_{qw(status out)}, $_->{report}{hash} ] }
                tool('replay', $now->{report}{failures}[$i]{recording}),
                released { tool('replay', $then->{report}{failures}[$i]{recording}) };
            is_deeply $got, $wanted, "finding $i replays alike";
        }
        my $before = released { tool('merge', $shards[0], '--out', scratch("$name, one shard")) }->{report};
        my (undef, $runs, @rest) = @arguments;
        my $resumed = tool('explore', '--resume', '--out', $shards[0], '--shard', '1/2', '--runs', $runs + 4, @rest);
        is $resumed->{report}{runs}, $before->{runs} + 2, 'a shard is resumed' or return diag $resumed->{err};
        my %is_kept = map { $_->{recording} =~ s{.*/}{}r => 1 } @{ $resumed->{report}{failures} };
        is_deeply [ grep { !$is_kept{ $_->{recording} =~ s{.*/}{}r } } @{ $before->{failures} } ], [],
            'and keeps its findings';
    };
}

1;
