# Projects for the tests of a guest's files: folders of the host, in which commands run as a user would type them.
package Project;
use v5.36;
use Cwd 'abs_path';
use DejaVM;
use Exporter 'import';
use File::Basename 'dirname';
use File::Path 'make_path';
use JSON::PP;
use LinuxGuest;

our @EXPORT = qw(project fill within run_in report_in hash_in);
delete $ENV{PYTHONDONTWRITEBYTECODE};
our $dejavm = abs_path($DejaVM::executable);

# Writes files into a folder, each a second newer than the one before. One that starts with #! is executable.
sub fill ($folder, @files) {
    state $time = time - 100000;
    make_path($folder);
    while (my ($name, $content) = splice @files, 0, 2) {
        make_path(dirname "$folder/$name");
        open my $file, '>:raw', "$folder/$name" or die "cannot write $folder/$name: $!";
        print $file $content;
        close $file;
        chmod $content =~ /^#!/ ? 0755 : 0644, "$folder/$name";
        utime ++$time, $time, "$folder/$name";
    }
    return $folder;
}

sub project ($name, @files) {
    return fill(scratch($name), @files);
}

# As capture, in a folder.
sub within ($folder, @command) {
    my $options = ref $command[0] ? shift @command : {};
    return capture($options, qw(/usr/bin/env -C), $folder, @command);
}

# Runs DejaVM in a folder. The arguments begin with its command.
sub run_in ($folder, @arguments) {
    my $options = ref $arguments[0] ? shift @arguments : {};
    return within($folder, $options, $dejavm, @arguments);
}

# As run_in, and adds the decoded --report as `report`.
sub report_in ($folder, @arguments) {
    my $options = ref $arguments[0] ? shift @arguments : {};
    my ($verb, $path) = (shift @arguments, scratch('project-report.json'));
    unlink $path;
    my $result = run_in($folder, $options, $verb, '--report', $path, @arguments);
    $result->{report} = -e $path ? decode_json(slurp($path)) : die "no report from @arguments: $result->{err}";
    return $result;
}

# The hash in which `dejavm run` ends. The command must succeed.
sub hash_in ($folder, @arguments) {
    my $options = ref $arguments[0] ? shift @arguments : {};
    my $result = report_in($folder, $options, 'run', @arguments);
    return $result->{status} == 0 ? $result->{report}{hash}{state} : die "@arguments failed: $result->{err}";
}

1;
