// The calls that ask about the process and the system. Their answers are the same on every host.
#include "vmm/guests/program/loader.h"
#include "vmm/guests/program/mappings.h"
#include "vmm/guests/program/syscalls/calls.h"
#include "vmm/guests/program/threads.h"
#include "vmm/leaks/leaks.h"

#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

int64_t sys_getpid(struct call *call) {
    return process_id(call->process);
}

int64_t sys_getppid(struct call *call) {
    (void)call;
    return 1;
}

int64_t sys_getuid(struct call *call) {
    (void)call;
    return USER_ID;
}

int64_t sys_setuid(struct call *call) {
    return (uint32_t)call->argument[0] == USER_ID ? 0 : -EPERM;
}

int64_t sys_umask(struct call *call) {
    const int64_t old = call_is_exact(call) ? (int64_t)call->process->umask : FIRST_UMASK;
    call->process->umask = call->argument[0] & 0777;
    return old;
}

int64_t sys_uname(struct call *call) {
    static const struct utsname name = {"Linux",     "dejavm", "6.1.0",
                                        "#1 DejaVM", "x86_64", "(none)"};
    return call_put(call, call->argument[0], &name, sizeof name);
}

int64_t sys_sysinfo(struct call *call) {
    struct sysinfo information;
    memset(&information, 0, sizeof information);
    information.uptime =
        (long)(clock_read(&call->machine->state.clock, CLOCK_KIND_MONOTONIC) / SECOND_NS);
    information.totalram = call->process->memory_limit;
    information.freeram = information.totalram - mappings_charged(&call->process->regions);
    information.procs = 1;
    information.mem_unit = 1;
    return call_put(call, call->argument[0], &information, sizeof information);
}

static int64_t put_limit(struct call *call, uint32_t resource, uint64_t address) {
    rlim_t value = resource == RLIMIT_STACK    ? MAIN_STACK_BYTES
                   : resource == RLIMIT_NOFILE ? MAX_DESCRIPTORS
                                               : RLIM_INFINITY;
    // Those of a Linux guest's first process, where they differ.
    static const struct rlimit of_linux[RLIM_NLIMITS] = {
        [RLIMIT_STACK] = {MAIN_STACK_BYTES, RLIM_INFINITY},
        [RLIMIT_CORE] = {0, RLIM_INFINITY},
        [RLIMIT_NOFILE] = {MAX_DESCRIPTORS, 4096}};
    const bool differs =
        call_is_exact(call) && resource < RLIM_NLIMITS && of_linux[resource].rlim_max;
    const struct rlimit limit = differs ? of_linux[resource] : (struct rlimit){value, value};
    return resource < RLIM_NLIMITS ? call_put_optional(call, address, &limit, sizeof limit)
                                   : -EINVAL;
}

int64_t sys_getrlimit(struct call *call) {
    return put_limit(call, call->argument[0], call->argument[1]);
}

static void expect_own_process(struct call *call) {
    const int id = (int)call->argument[0];
    call_covers(call,
                id == 0 || thread_find(call->process, (uint32_t)id - process_id(call->process) + 1),
                "about another process");
}

int64_t sys_prlimit64(struct call *call) {
    call_covers(call, !call->argument[2], "to set a limit");
    expect_own_process(call);
    return call->argument[2] ? -EPERM : put_limit(call, call->argument[1], call->argument[3]);
}

int64_t sys_sched_getaffinity(struct call *call) {
    const uint64_t processors = 1;
    expect_own_process(call);
    if (call->argument[1] < sizeof processors)
        return -EINVAL;
    return call_put(call, call->argument[2], &processors, sizeof processors)
               ? -EFAULT
               : (int64_t)sizeof processors;
}

int64_t sys_getcpu(struct call *call) {
    const uint32_t processor = source_processor(call->machine), node = 0;
    return call_put_optional(call, call->argument[0], &processor, sizeof processor) |
           call_put_optional(call, call->argument[1], &node, sizeof node);
}
