# The checks on loaded states refuse none that a real run has reached.
use v5.36;
use lib 't/lib';
use DejaVM;
use LinuxGuest;
use Test::More;

my $path = scratch('states');

# Each state is an origin of its own, and opening the recording checks them all.
my $programs = script(<<~'LUA');
    local core, recording = require "dejavm.core", require "dejavm.recording"
    local engine, step, path = table.unpack(arg)
    local intervals = {}
    for _, command in ipairs {
      "threads condition", "threads timeouts", "threads deadlock", "threads main_leaves", "threads.musl sleepers",
      "endings wild_jump", "endings wild_write", "endings asserts", "endings overflow", "mappings", "flags", "vectors",
      "traps", "exceptions", "portable.pie", "fuzz/program",
    } do
      local name, mode = command:match "(%S+) ?(%S*)"
      local handle = core.machine((require("dejavm.sim.recipe").make {
        program = "build/t/" .. name, args = { mode ~= "" and mode or nil }, memory = 256 << 20, engine = engine, clock = step,
        stdin = "some input",
      }))
      for count = 1, 60 do
        local stop = handle:run(step == "exits" and { exit_limit = count } or { instruction_limit = count ^ 3 // 1 | 0 })
        stop = count == 60 and handle:run {} or stop
        intervals[#intervals + 1] = recording.describe(handle)
        intervals[#intervals].state = handle:snapshot()
        if stop.reason ~= step then
          break
        end
      end
    end
    recording.save({ intervals = intervals, status = 0, reason = "exit", engine = engine, seed = 0, command = {} }, path)
    print(#recording.open(path).intervals)
    LUA

for my $case ([qw(soft exits)], [qw(soft instructions)], [qw(kvm exits)]) {
    local $DejaVM::engine = $case->[0];
    local %ENV = (%ENV, DEJAVM_KVM_DEVICE => '/dev/kvm');
    SKIP: {
        skip engine_problem(), 1 if engine_problem();
        my $result = dejavm('run', $programs, @$case, $path);
        like $result->{out}, qr/^\d{3,}$/, "programs on $case->[0], by $case->[1]: " . ($result->{out} =~ s/\n//r) . ' states'
            or diag $result->{err};
    }
}

dejavm('record', '-o', $path, '--keyframes', amount(4_000_037, 400_009), qw(--cold --linux -- sh -c), slurp('t/lib/racy.sh'));
my $info = capture($DejaVM::executable, 'info', $path);
like $info->{out}, qr/^keyframes +\d{2,}$/m, 'Linux, from its boot to the end of a workload' or diag $info->{err};
note $info->{out};

done_testing;
