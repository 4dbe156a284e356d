#include "vmm/probes/watcher.h"

#include "vmm/guests/linux/guest.h"
#include "vmm/guests/program/guest.h"
#include "vmm/machine/run.h"

#include <stdlib.h>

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
    return machine_is_linux(watcher->machine)
               ? 1
               : current_thread(machine_process(watcher->machine))->number;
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
    sight(watcher, (struct sighting){kind, position_of(watcher), watcher->running, address, 0});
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
    if (is_new_program && watcher->query.stops)
        sight_here(watcher, SIGHTING_PROGRAM, registers->rip);
}

static void leave(struct watcher *watcher, enum watch_event event, const struct cpu *registers) {
    if (is_wanted(watcher, watcher->running))
        watcher->last_step =
            (struct sighting){event == WATCH_DIVERTED ? SIGHTING_DIVERSION : SIGHTING_STEP,
                              position_of(watcher), watcher->running, registers->rip, 0};
    watcher->running = 0;
    followed_leave(&watcher->followed, watcher->machine, registers, event == WATCH_SYSCALL);
}

static void notice(struct watch *watch, enum watch_event event, const struct cpu *registers) {
    struct watcher *watcher = (struct watcher *)watch;
    if (event == WATCH_LOOK) {
        look(watcher, registers);
    } else if (event == WATCH_BREAKPOINT) {
        if (watcher->running &&
            !(watcher->query.excuses_thread && is_wanted(watcher, watcher->running)))
            sight_here(watcher, SIGHTING_BREAKPOINT, registers->rip);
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
        sight(watcher, (struct sighting){SIGHTING_WATCHPOINT, position - (is_late && position),
                                         thread, point->address, point->rights});
}

void watcher_attach(struct watcher *watcher, struct machine *machine, struct watch_query query) {
    struct watch *watch = &watcher->watch;
    watch->notice = notice;
    watch->touch = touch;
    watch->must_stop = false;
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
    *watcher = (struct watcher){0};
}
