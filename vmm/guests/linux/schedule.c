#include "vmm/guests/linux/schedule.h"

enum {
    SHORTEST_STALL_NS = 4000000, // Linux must get a tick of its timer meanwhile.
    LONGEST_STALL_NS = 8000000,
    FIRST_GAP_NS = 400000,
    GAP_HALVINGS = 7,
    VARIED_ALLOWANCE_NS = 500000000,
};

// The gap to the next point can be as long as the time since the last clone, so a long run has few
// points. It is often much shorter, so that a thread that lives only briefly can meet one.
static void set_next_point(struct machine *machine, uint64_t *stream) {
    struct oversight *oversight = &machine_pc(machine)->oversight;
    const uint64_t busy_ns = machine->state.clock.busy_ns,
                   since_ns = busy_ns - min64(oversight->last_clone_ns, busy_ns),
                   longest_ns = since_ns + (FIRST_GAP_NS >> random_below(stream, GAP_HALVINGS));
    oversight->next_point_ns = min64(busy_ns + 1 + random_below(stream, longest_ns), NEVER_NS);
}

// Where a read comes is part of that read. So if the next read is varied, the points that lead to
// it are drawn from the variation, and not from the machine's seed.
static uint64_t draw_stream(struct machine *machine) {
    const uint64_t own = random_next(&machine->state.random.scheduler);
    return sources_is_next_varied(machine, SOURCE_SCHEDULE)
               ? sources_stream(machine, SOURCE_SCHEDULE) + machine->state.clock.busy_ns
               : own;
}

void schedule_saw_clone(struct machine *machine) {
    uint64_t stream = draw_stream(machine);
    machine_pc(machine)->oversight.last_clone_ns = machine->state.clock.busy_ns;
    set_next_point(machine, &stream);
}

void schedule_saw_new_thread(struct machine *machine) {
    machine_pc(machine)->oversight.last_clone_ns = machine->state.clock.busy_ns;
    machine_pc(machine)->oversight.next_point_ns =
        min64(machine->state.clock.busy_ns + 1, NEVER_NS);
}

static bool has_rivals(struct kernel kernel) {
    const uint64_t task = task_running(kernel),
                   own_queue = kernel_word(kernel, kernel_place(kernel, task, TASK_SCHEDULING),
                                           SCHEDULING_QUEUE);
    return task_is_users(kernel, task) &&
           kernel_number(kernel, kernel_word(kernel, own_queue, QUEUE_OF_CPU), QUEUE_LENGTH) > 1;
}

// The stalls add at most a quarter to the time that the CPU has been busy, with the boot. A
// variation may add some more.
static void stall(struct machine *machine, uint64_t *stream, bool is_varied) {
    struct state *state = &machine->state;
    const uint64_t stall_ns =
        SHORTEST_STALL_NS + random_below(stream, LONGEST_STALL_NS - SHORTEST_STALL_NS);
    if (random_below(stream, 2) ||
        state->sources.stalled_ns >
            state->clock.busy_ns / 4 + (is_varied ? VARIED_ALLOWANCE_NS : 0))
        return;
    state->sources.stalled_ns += stall_ns;
    machine_pc(machine)->oversight.stalled_until_ns =
        min64(state->clock.now_ns + stall_ns, NEVER_NS - 1);
}

void schedule_settle(struct machine *machine) {
    const uint64_t point_ns = machine_pc(machine)->oversight.next_point_ns;
    if (!point_ns || machine->state.clock.busy_ns < point_ns)
        return;
    uint64_t stream = draw_stream(machine);
    if (has_rivals(machine_kernel(machine))) {
        const struct reading reading = sources_read(machine, SOURCE_SCHEDULE, "preemption");
        if (reading.is_varied || !(reading.is_steady || machine->state.sources.is_calm))
            stall(machine, &stream, reading.is_varied);
        stream = draw_stream(machine);
    }
    set_next_point(machine, &stream);
}

uint64_t schedule_next_point_ns(const struct machine *machine) {
    const struct clock *clock = &machine->state.clock;
    const uint64_t point_ns = machine_pc(machine)->oversight.next_point_ns;
    if (!point_ns)
        return NEVER_NS;
    return min64(clock->now_ns + (point_ns > clock->busy_ns ? point_ns - clock->busy_ns : 1),
                 NEVER_NS);
}
