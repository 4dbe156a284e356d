// Process 1 of a Linux guest. It sets up the system, runs one command and carries its streams.
#pragma once

#include "protocol.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

// host.c: the line to the VMM.
long hypercall(enum init_call call, long first, long second, long third);

// Returns `result` unless it is negative. Then it ends the run with "cannot ACTION SUBJECT: errno".
long must(long result, const char *action, const char *subject);

// system.c. The first is all that can be done without the seed, the disk and the job.
void system_boot(void);
void system_reseed(const unsigned char seed[INIT_SEED_BYTES]);
void system_enter_root(void);

// job.c
struct job {
    bool lists_symbols; // prints the kernel's symbols instead of running a command
    const char *directory, *path;
    char **arguments, **environment;
};

struct job job_fetch(size_t size);

// `streams` become the command's descriptors 0 to 2.
pid_t job_start(const struct job *job, const int streams[3]);

// input.c: feeds the pipe that is the command's standard input.
struct input {
    int pipe;        // -1 once closed
    bool is_drained; // the pipe was empty when last seen
    pid_t command;
    long long fed_ms, search_ms; // when it was last fed, and when to look for waiters next
    size_t start, end;           // of what is not yet in the pipe
    char bytes[INIT_TRANSFER_BYTES];
};

void input_open(struct input *input, int pipe, pid_t command);

// What to give poll(), and what to call after it. `was_read` says that SIGIO came.
short input_events(const struct input *input);
int input_timeout_ms(const struct input *input);
void input_serve(struct input *input, short events, bool was_read);

// waiters.c: whether a process numbered `first` or above sleeps until `pipe` has data.
bool pipe_has_waiter(int pipe, pid_t first);
