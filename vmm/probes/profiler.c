#include "vmm/probes/profiler.h"

#include "vmm/base/allocate.h"
#include "vmm/machine/access.h"

#include <stdlib.h>

struct profiled_thread {
    struct {
        struct open_call {
            uint64_t stack, node; // Where the return address lies, and the node of the caller.
        } * items;
        size_t count, capacity;
    } calls;
    uint64_t rip, rsp, node; // These are of the thread's last step.
    struct function_range range;
};

static uint32_t number_pair(struct pairs *pairs, uint64_t first, uint64_t second) {
    const uint32_t tag = ((first * 0x9e3779b97f4a7c15 ^ second) * 0xbf58476d1ce4e5b9) >> 32;
    size_t probes = 0;
    for (uint32_t id; (id = index_next(&pairs->index, tag, &probes));)
        if (pairs->items[id - 1].first == first && pairs->items[id - 1].second == second)
            return id;
    APPEND(*pairs, (struct pair){first, second, {0}});
    index_insert(&pairs->index, tag, pairs->count);
    return pairs->count;
}

static struct function_range find_range(struct profiler *profiler, uint64_t program,
                                        uint64_t address) {
    const uint32_t id = number_pair(&profiler->ranges, program, address);
    uint64_t *known = profiler->ranges.items[id - 1].values;
    struct function_range range = {known[0], known[1], known[2]};
    if (!range.function)
        range = profiler->find_function(profiler->context, address);
    memcpy(known, &range, sizeof range);
    return range;
}

static void charge(struct profiler *profiler, struct machine *machine, uint64_t next_node) {
    if (profiler->node)
        profiler->nodes.items[profiler->node - 1].values[0] +=
            machine->progress.instructions - profiler->since;
    profiler->node = next_node;
    profiler->since = machine->progress.instructions;
}

static struct profiled_thread *find_thread(struct profiler *profiler, uint64_t thread,
                                           uint64_t program) {
    const uint32_t id = number_pair(&profiler->threads, thread, program);
    if (id > profiler->stacks.count) {
        APPEND(profiler->stacks, (struct profiled_thread){0});
        const uint64_t root = find_range(profiler, program, 0).function;
        APPEND(profiler->stacks.items[id - 1].calls,
               (struct open_call){UINT64_MAX, number_pair(&profiler->nodes, 0, root)});
    }
    return &profiler->stacks.items[id - 1];
}

// Returns whether the last step has begun or ended a call.
static bool follow_calls(struct machine *machine, struct profiled_thread *thread,
                         const struct cpu *cpu) {
    const uint64_t rsp = cpu->gpr[RSP];
    const size_t count = thread->calls.count;
    if (rsp == thread->rsp - sizeof rsp) {
        const uint64_t pushed = guest_word(machine, rsp);
        if (pushed - thread->rip - 1 < MAX_INSTRUCTION_BYTES && pushed != cpu->rip)
            APPEND(thread->calls, (struct open_call){rsp, thread->node});
    }
    while (thread->calls.items[thread->calls.count - 1].stack < rsp)
        thread->calls.count--;
    return thread->calls.count != count;
}

void profiler_see_step(struct profiler *profiler, struct machine *machine, uint64_t number,
                       uint64_t program, const struct cpu *cpu) {
    struct profiled_thread *thread = find_thread(profiler, number, program);
    const bool has_left = cpu->rip < thread->range.start || cpu->rip >= thread->range.end;
    if (has_left)
        thread->range = find_range(profiler, program, cpu->rip);
    if (follow_calls(machine, thread, cpu) || has_left)
        thread->node =
            number_pair(&profiler->nodes, thread->calls.items[thread->calls.count - 1].node,
                        thread->range.function);
    thread->rip = cpu->rip;
    thread->rsp = cpu->gpr[RSP];
    charge(profiler, machine, thread->node);
}

void profiler_see_kernel(struct profiler *profiler, struct machine *machine) {
    charge(profiler, machine, number_pair(&profiler->nodes, 0, KERNEL_FUNCTION));
}

static void free_pairs(struct pairs *pairs) {
    free(pairs->items);
    index_free(&pairs->index);
}

void profiler_free(struct profiler *profiler) {
    for (size_t i = 0; i < profiler->stacks.count; i++)
        free(profiler->stacks.items[i].calls.items);
    free(profiler->stacks.items);
    free_pairs(&profiler->nodes);
    free_pairs(&profiler->ranges);
    free_pairs(&profiler->threads);
    *profiler = (struct profiler){0};
}
