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
    bool has_terminal;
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

// terminal.c
struct terminal {
    int master, slave; // -1 if the command has pipes
    size_t key_count;  // that the terminal has not yet taken
    char keys[2 * INIT_MESSAGE_BYTES];
};

void terminal_open(struct terminal *terminal);
void terminal_resize(const struct terminal *terminal, struct init_window window);

// Typing needs room, which is for the keys of one message. Feeding passes on as many as fit.
bool terminal_has_room(const struct terminal *terminal);
void terminal_type(struct terminal *terminal, const char *keys, size_t count);
void terminal_feed(struct terminal *terminal);

// Lets init read to the end, though a process that outlives the command may go on writing.
void terminal_stop_output(const struct terminal *terminal);

// mailbox.c. The bell is readable from when a message comes until it is silenced. It is -1 if the
// kernel has no second serial port.
int mailbox_open(void);
void mailbox_silence(int bell);

// Carries out the messages that wait, as far as there is room.
void mailbox_serve(struct terminal *terminal);

// waiters.c: whether a process numbered `first` or above sleeps until `pipe` has data.
bool pipe_has_waiter(int pipe, pid_t first);
