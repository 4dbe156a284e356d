#include "vmm/probes/watcher.h"

#include "vmm/base/allocate.h"
#include "vmm/machine/run.h"

#include <stdlib.h>
#include <sys/syscall.h>

static uint64_t position_of(const struct watcher *watcher) {
    return watcher->machine->progress.instructions;
}

static bool is_wanted(const struct watcher *watcher, uint64_t thread) {
    return thread && (watcher->query.thread == thread || watcher->query.thread == ANY_THREAD);
}

// 0 while the CPU runs what the debugger does not see.
static uint64_t running_thread(const struct watcher *watcher) {
    if (watcher->follows_command)
        return watcher->followed.facts.running;
    return watcher->machine->image->guest->thread(watcher->machine);
}

static void sight(struct watcher *watcher, struct sighting sighting) {
    if (watcher->watch.must_stop)
        return;
    watcher->sighting = sighting;
    watcher->watch.must_stop = watcher->query.stops;
    if (watcher->query.stops && watcher->machine->run)
        watcher->machine->run->instruction_limit = 0;
}

static void sight_here(struct watcher *watcher, enum sighting_kind kind, uint64_t address) {
    sight(watcher, (struct sighting){.kind = kind,
                                     .position = position_of(watcher),
                                     .thread = watcher->running,
                                     .address = address});
}

static void sight_call(struct watcher *watcher, struct sighting sighting) {
    const struct sighting *known = &watcher->query.known;
    sighting.position = position_of(watcher);
    sighting.thread = watcher->running;
    if (sighting.position != known->position || sighting.kind > known->kind)
        sight(watcher, sighting);
}

static struct watched_call *find_call(const struct watcher *watcher) {
    for (size_t i = 0; i < watcher->calls.count; i++)
        if (watcher->calls.items[i].thread == watcher->running)
            return &watcher->calls.items[i];
    return NULL;
}

// If the run stops here, the call is not made, and the next run comes here again.
static void begin_call(struct watcher *watcher, const struct cpu *registers) {
    const uint64_t number = (uint32_t)registers->gpr[RAX];
    if (!watcher->running || number >= SYSCALL_NUMBERS)
        return;
    if (watcher->query.caught_calls[number])
        sight_call(watcher, (struct sighting){.kind = SIGHTING_CALL, .number = number});
    if (watcher->watch.must_stop)
        return;
    if (!find_call(watcher))
        APPEND(watcher->calls, (struct watched_call){.thread = watcher->running});
    struct watched_call *call = find_call(watcher);
    call->number = number;
    call->called_at = position_of(watcher);
    call->returned_at = 0;
    if (number == SYS_exit) {
        *call = watcher->calls.items[--watcher->calls.count];
    } else if (watcher->followed.facts.pid && followed_call_forks(watcher->machine, registers)) {
        call->fork.called_at = call->called_at;
        call->fork.returned_at = 0;
        call->fork.rip = registers->rip;
        call->fork.rsp = registers->gpr[RSP];
    }
}

// A call has returned when its thread is next about to run. The position is kept, so that every
// look at that position finds the same.
static void look_for_return(struct watcher *watcher, const struct cpu *registers) {
    struct watched_call *call = find_call(watcher);
    const uint64_t position = position_of(watcher);
    if (!call || position <= call->called_at)
        return;
    if (!call->returned_at)
        call->returned_at = position;
    if (!call->fork.returned_at && call->fork.rip == registers->rip &&
        call->fork.rsp == registers->gpr[RSP])
        call->fork.returned_at = position;
    if (watcher->query.sees_forks && call->fork.returned_at == position &&
        (int64_t)registers->gpr[RAX] > 0)
        sight_call(watcher, (struct sighting){.kind = SIGHTING_FORK,
                                              .number = registers->gpr[RAX],
                                              .called_at = call->fork.called_at});
    if (watcher->query.caught_calls[call->number] && call->returned_at == position)
        sight_call(watcher, (struct sighting){.kind = SIGHTING_RETURN, .number = call->number});
}

static void switch_to(struct watcher *watcher, uint64_t thread) {
    uint64_t position = position_of(watcher);
    if (is_wanted(watcher, watcher->running) && position > watcher->running_since)
        watcher->last_step = (struct sighting){
            .kind = SIGHTING_STEP, .position = position - 1, .thread = watcher->running};
    watcher->running = thread;
    watcher->running_since = position;
}

static void look(struct watcher *watcher, const struct cpu *registers) {
    const struct watch_query *query = &watcher->query;
    struct engine *engine = watcher->machine->engine;
    switch_to(watcher, running_thread(watcher));
    look_for_return(watcher, registers);
    if (!query->awaits_thread || !is_wanted(watcher, watcher->running))
        return;
    watcher->watch.wants_look = registers->rip - query->passed_start < query->passed_size;
    if (watcher->watch.wants_look)
        return;
    if (query->needed_right)
        engine->operations->demand(engine, query->needed_byte, 1, query->needed_right);
    sight_here(watcher, SIGHTING_ARRIVAL, registers->rip);
}

static void enter(struct watcher *watcher, const struct cpu *registers) {
    bool is_new_program = followed_enter(&watcher->followed, watcher->machine, registers);
    switch_to(watcher, running_thread(watcher));
    watcher->watch.wants_look = watcher->running != 0;
    if (is_new_program)
        watcher->calls.count = 0;
    if (is_new_program && watcher->query.stops)
        sight_here(watcher, SIGHTING_PROGRAM, registers->rip);
}

static void leave(struct watcher *watcher, enum watch_event event, const struct cpu *registers) {
    if (is_wanted(watcher, watcher->running))
        watcher->last_step =
            (struct sighting){.kind = event == WATCH_DIVERTED ? SIGHTING_DIVERSION : SIGHTING_STEP,
                              .position = position_of(watcher),
                              .thread = watcher->running,
                              .address = registers->rip};
    watcher->running = 0;
    followed_leave(&watcher->followed, watcher->machine, registers, event == WATCH_SYSCALL);
}

static void reach_breakpoint(struct watcher *watcher, uint64_t address) {
    const struct watch_query *query = &watcher->query;
    if (watcher->running ? !(query->excuses_thread && is_wanted(watcher, watcher->running))
                         : query->sees_kernel &&
                               followed_responsible_thread(&watcher->followed, watcher->machine))
        sight_here(watcher, SIGHTING_BREAKPOINT, address);
}

static void notice(struct watch *watch, enum watch_event event, const struct cpu *registers) {
    struct watcher *watcher = (struct watcher *)watch;
    if (event == WATCH_LOOK) {
        look(watcher, registers);
    } else if (event == WATCH_BREAKPOINT) {
        reach_breakpoint(watcher, registers->rip);
    } else if (event == WATCH_CALLING) {
        begin_call(watcher, registers);
    } else if (watcher->follows_command) {
        if (event == WATCH_ENTERED)
            enter(watcher, registers);
        else
            leave(watcher, event, registers);
    }
}

static void touch(struct watch *watch, const struct watchpoint *point, bool is_late) {
    struct watcher *watcher = (struct watcher *)watch;
    uint64_t position = position_of(watcher);
    uint64_t thread = watcher->follows_command
                          ? followed_responsible_thread(&watcher->followed, watcher->machine)
                          : running_thread(watcher);
    if (thread)
        sight(watcher, (struct sighting){.kind = SIGHTING_WATCHPOINT,
                                         .position = position - (is_late && position),
                                         .thread = thread,
                                         .address = point->address,
                                         .rights = point->rights});
}

void watcher_attach(struct watcher *watcher, struct machine *machine, struct watch_query query) {
    struct watch *watch = &watcher->watch;
    watch->notice = notice;
    watch->touch = touch;
    watch->must_stop = false;
    watch->wants_calls = watcher->follows_command || !machine_runs_kernel(machine);
    sort_by_key(watch->breakpoints.items, watch->breakpoints.count, sizeof(uint64_t));
    watcher->machine = machine;
    watcher->query = query;
    watcher->running = 0;
    watcher->sighting = watcher->last_step = (struct sighting){0};
    machine->engine->watch = watch;
    machine->engine->operations->remap(machine->engine, 0, TREE_PAGES);
}

void watcher_detach(struct watcher *watcher) {
    switch_to(watcher, 0);
    watcher->machine->engine->watch = NULL;
    watcher->machine = NULL;
}

void watcher_free(struct watcher *watcher) {
    free(watcher->watch.breakpoints.items);
    free(watcher->watch.watchpoints.items);
    free(watcher->followed.threads.items);
    free(watcher->calls.items);
    *watcher = (struct watcher){0};
}
