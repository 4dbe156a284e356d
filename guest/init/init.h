// Process 1 of a Linux guest. It sets up the system, runs commands, and carries their streams to
// and from DejaVM. main.c has its one loop.
#pragma once

#include "protocol.h"

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/types.h>

// host.c: the line to the VMM.
long hypercall(enum init_call call, long first, long second, long third);

// Returns `result` unless it is negative. Then it ends the run with "cannot ACTION SUBJECT: errno".
long must(long result, const char *action, const char *subject);

// system.c. The first is all that can be done without the seed, the disk and the job.
void system_boot(void);
void system_reseed(const unsigned char seed[INIT_SEED_BYTES]);
enum { HIGHEST_PRIORITY = 99 };
void system_take_priority(int priority); // makes the calling thread a real-time one
void system_enter_root(void);
void system_prepare_node(void); // loads the drivers of the network and the data disk, once
void system_bind_data_disk(void);

// job.c
enum job_mode { JOB_RUN, JOB_TERMINAL, JOB_SYMBOLS, JOB_NODE, JOB_PUT, JOB_GET, JOB_MODES };

struct job {
    enum job_mode mode;
    char *directory, *path;
    char **arguments, **environment;
};

// Returns the string at `*next`, and moves past it.
char *take_text(char **next);

// The job points into the bytes.
struct job job_parse(char *bytes, size_t size);
struct job job_fetch(size_t size);
void job_free(struct job *job);

// `streams` become the command's descriptors 0 to 2. Returns -1 if there is no room for a process.
pid_t job_start(const struct job *job, const int streams[3]);

// input.c: feeds the pipe that is the command's standard input.
struct input {
    int pipe;        // -1 once closed
    bool is_drained; // the pipe was empty when last seen
    bool has_ended;  // no input follows that in `bytes`
    pid_t command;
    long long lookup_ns;         // spent on calls that polled only other descriptors
    long long fed_ms, search_ms; // when it was last fed, and when to look for waiters next
    size_t start, end;           // of what is not yet in the pipe
    char bytes[INIT_TRANSFER_BYTES];
};

void input_open(struct input *input, int pipe, pid_t command);

// What to give poll(), and what to call after it. `was_read` says that SIGIO came.
short input_events(const struct input *input);
int input_timeout_ms(const struct input *input);
void input_serve(struct input *input, short events, bool was_read);

// For when the listener of polls_open() is readable.
void input_serve_poll(struct input *input, int listener);

// polls.c: stops the system calls that poll, in init and in all that it starts from then on.
enum { EPOLL_PWAIT2 = 441 }; // newer than musl's list

struct call {
    pid_t thread;
    long number;
    unsigned long arguments[3];
    uint64_t id;
};

// Returns a listener that is readable when a call has been stopped, or -1 without seccomp.
int polls_open(void);
bool polls_receive(int listener, struct call *call);
void polls_resume(int listener, const struct call *call);

// How init itself must make such a call.
long unfiltered_call(long number, long first, long second, long third);

// terminal.c. Opening returns init's end of a new terminal, and sets the command's.
int terminal_open(int *command_end);
void terminal_resize(struct init_window window);

// Typing needs room, which is for the keys of one message. Feeding passes on as many as fit.
bool terminal_has_room(void);
void terminal_type(const char *typed, size_t count);
void terminal_feed(void);

// Whether keys are waiting. If so, `watch` is what to give poll().
bool terminal_wants_to_write(struct pollfd *watch);

// Lets init read to the end, though a process that outlives the command may go on writing.
void terminal_stop_output(void);

// mailbox.c. The bell is readable from when a message comes until it is silenced. It is -1 if the
// kernel has no second serial port.
int mailbox_open(void);
void mailbox_silence(int bell);

// Carries out the messages that wait, as far as there is room.
void mailbox_serve(void);

// Whether DejaVM has had all processes stopped, so that a user can look at them.
bool mailbox_has_frozen(void);

// waiters.c: whether a process numbered `first` or above sleeps until `pipe` has data.
bool pipe_has_waiter(int pipe, pid_t first);

// Whether the call is about the data of `pipe`. A quick answer only considers descriptor 0.
bool call_asks_for_pipe(const struct call *call, int pipe, bool is_quick);

// diagnosis.c: names causes of failure that a process cannot name itself. The descriptor is
// readable when the kernel has logged something.
int diagnosis_open(void);
void diagnosis_become_node(void); // the world's log is then told too
void diagnosis_read_log(void);
void diagnosis_check_space(void);
bool diagnosis_saw_kill(void); // whether the kernel has killed a process for lack of memory

// sdk_file.c: passes on the lines of $ANTITHESIS_OUTPUT_DIR/sdk.jsonl. The descriptor is readable
// when there may be some, and is -1 if the kernel has no inotify.
int sdk_file_open(void);
void sdk_file_watch(char *const *environment);
void sdk_file_serve(void);
void sdk_file_finish(void); // a last line needs no line feed

// commands.c
enum { MAX_DESCRIPTORS = 1024 };

// `input` becomes the command's standard input, unless it has a terminal.
pid_t commands_start_main(const struct job *job, int input);

// The bytes that were added since the last start are the next command's standard input.
void commands_add_input(const char *bytes, size_t size);
void commands_start(uint64_t id, char *job_bytes, size_t size);
void commands_signal(uint64_t id, int signal, const char *name);
bool commands_are_copying(void); // whether a file is on its way in or out

// Fills in what to give poll() for the commands' output, and returns how many entries that takes.
int commands_list_outputs(struct pollfd *watches);
bool commands_carry_output(int descriptor); // returns whether there was any
void commands_reap(void);
void tell(enum event_kind kind, uint64_t id, const void *bytes, size_t size);

// setup.c
void setup_node(char *next);
void setup_step_clock(int64_t step_ns);
void complain(const char *action, const char *subject, int cause); // in the world's log

// copy.c
void make_parents(char *path);
_Noreturn void copy_in(char *path, const char *mode);
_Noreturn void copy_out(const char *path);
