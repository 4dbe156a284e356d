# A node's empty disk is a sound ext4 at every size, by the judgement of e2fsck.
use v5.36;
use lib 't/lib';
use DejaVM;
use Test::More;

local $ENV{PATH} = "$ENV{PATH}:/usr/sbin:/sbin";
my $format = script(<<~'LUA');
    local file <close>, size = assert(io.open(arg[1], "wb")), math.tointeger(arg[2])
    local function write(_, offset, bytes)
      assert(file:seek("set", offset) and file:write(bytes))
    end
    write(nil, size - 1, "\0")
    require("dejavm.core").disk = function() return { write = write } end
    require("dejavm.image.ext4").format(size)
    LUA

# In blocks. A group has 32,768, and the last may be too small to keep, or be the first of a set of 16.
my $GROUP = 32_768;
srand 1;
my @edges = map { my $groups = $_; map { $groups * $GROUP + $_ } -1, 0, 8, 304, 400, 560, 600 } 1, 2, 3, 16, 32;
for my $blocks (4096, 4099, @edges, map({ 4096 + int rand 2**($_ + 12) } 1 .. 10), 130 * $GROUP) {
    my $disk = scratch('disk');
    my $made = capture($DejaVM::executable, 'run', $format, $disk, $blocks * 4096);
    my $checked = capture(qw(e2fsck -f -n), $disk);
    ok !$made->{status} && !$checked->{status} && $checked->{out} !~ /\? no$/m, "$blocks blocks"
        or diag $made->{err}, $checked->{out};
}

done_testing;
