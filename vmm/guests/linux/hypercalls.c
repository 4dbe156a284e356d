// A buffer that the guest passes may lie in a page that Linux has not yet mapped. The guest then
// takes a page fault, and makes the whole call again. So each call must demand() its buffers before
// it has any effect.
#include "vmm/guests/linux/hypercalls.h"

#include "guest/dejavm.h"
#include "guest/init/protocol.h"
#include "vmm/devices/pc.h"
#include "vmm/guests/linux/system_calls.h"
#include "vmm/leaks/leaks.h"
#include "vmm/machine/access.h"
#include "vmm/machine/events.h"
#include "vmm/machine/reports.h"
#include "vmm/machine/run.h"
#include "vmm/machine/streams.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static void demand(struct machine *machine, uint64_t address, size_t size, unsigned right) {
    if (size)
        machine->engine->operations->demand(machine->engine, address, size, right);
}

// A longer text is cut. No page after the text's end is touched.
static void fetch_text(struct machine *machine, uint64_t address, char text[MAX_MARK_BYTES]) {
    memset(text, 0, MAX_MARK_BYTES);
    for (size_t done = 0; done < MAX_MARK_BYTES - 1 && !memchr(text, 0, done);) {
        size_t size = min64(MAX_MARK_BYTES - 1 - done, page_remainder(address + done));
        demand(machine, address + done, size, RIGHT_READ);
        guest_read(machine, address + done, text + done, size, RIGHT_READ);
        done += size;
    }
}

static int64_t serve_text(struct machine *machine, uint64_t call, uint64_t address) {
    char text[MAX_MARK_BYTES];
    fetch_text(machine, address, text);
    if (call == DEJAVM_MARK) {
        run_saw_mark(machine->run, text);
    } else if (call == DEJAVM_FAIL) {
        machine_crash(machine, SIGABRT, NO_ADDRESS, "assertion failed: %s", text);
    } else {
        fail(&machine->run->error, "the guest's init %s", text);
        machine->run->reason = STOP_ERROR;
    }
    return 0;
}

static int64_t warn(struct machine *machine, uint64_t address, bool is_shortage) {
    char text[MAX_MARK_BYTES];
    fetch_text(machine, address, text);
    for (char *next = text; *next; next++) // it holds a name that a process chose
        *next = iscntrl((unsigned char)*next) ? ' ' : *next;
    if (is_shortage)
        machine_warn(machine,
                     "%s. The guest has %" PRIu64 " MiB; give it more with --memory, or with "
                     "'memory' in a script",
                     text, machine_pc(machine)->memory_bytes >> 20);
    else
        machine_warn(machine, "%s", text);
    return 0;
}

static int64_t note_written(struct machine *machine, uint64_t address) {
    char text[MAX_MARK_BYTES];
    fetch_text(machine, address, text);
    if (!machine_has(machine, PART_HOST_FILES))
        return -EINVAL;
    memcpy(machine_pc(machine)->written, text, sizeof machine_pc(machine)->written - 1);
    return 0;
}

static int64_t give_random(struct machine *machine, uint64_t address) {
    demand(machine, address, sizeof(uint64_t), RIGHT_WRITE);
    uint64_t value = random_next(&machine->state.random.sdk);
    return guest_write(machine, address, &value, sizeof value, RIGHT_WRITE) ? 0 : -EFAULT;
}

static int64_t end_boot(struct machine *machine) {
    if (machine_pc(machine)->is_booted)
        return -EINVAL;
    machine_pc(machine)->is_booted = 1;
    if (machine_has(machine, PART_SOURCES))
        layout_find(machine, &machine_pc(machine)->oversight.layout);
    run_saw_boot(machine->run);
    return 0;
}

static int64_t attach(struct machine *machine, uint64_t address) {
    const struct image *image = machine->image;
    if (!machine_pc(machine)->is_booted || pc_has_job(machine_pc(machine)))
        return -EINVAL;
    uint8_t seed[INIT_SEED_BYTES];
    demand(machine, address, sizeof seed, RIGHT_WRITE);
    if (machine_pc(machine)->oversight.layout.task_slot || sources_is_varied(machine, SOURCE_ASLR))
        linux_kernel_seed(machine, seed);
    else // The kernel's generator is then the source of all randomness.
        source_random_bytes(machine, seed, sizeof seed);
    guest_write(machine, address, seed, sizeof seed, RIGHT_WRITE);
    machine_pc(machine)->has_job = machine_has(machine, PART_HOST_FILES);
    machine_pc(machine)->disk_bytes = image->disk_bytes;
    machine_pc(machine)->disk_hash = tree_hash(machine->host->store, image->disk);
    return (int64_t)image->job.size;
}

static int64_t give_job(struct machine *machine, uint64_t address, uint64_t size) {
    const struct buffer *job = &machine->image->job;
    if (!machine_pc(machine)->is_booted || size != job->size)
        return -EINVAL;
    demand(machine, address, size, RIGHT_WRITE);
    return guest_write(machine, address, job->bytes, size, RIGHT_WRITE) ? 0 : -EFAULT;
}

static int64_t give_input(struct machine *machine, uint64_t address, uint64_t size) {
    if (size > INIT_TRANSFER_BYTES)
        return -EINVAL;
    demand(machine, address, size, RIGHT_WRITE);
    const uint8_t *bytes;
    size = streams_read(machine, size, &bytes);
    return !size || guest_write(machine, address, bytes, size, RIGHT_WRITE) ? (int64_t)size
                                                                            : -EFAULT;
}

static int64_t give_message(struct machine *machine, uint64_t address) {
    struct mailbox *mailbox = &machine_pc(machine)->mailbox;
    size_t size = mailbox_first_bytes(mailbox);
    if (!size)
        return 0;
    demand(machine, address, size, RIGHT_WRITE);
    if (!guest_write(machine, address, mailbox->words, size, RIGHT_WRITE))
        return -EFAULT;
    mailbox_drop_first(mailbox);
    return 1;
}

static int64_t take_output(struct machine *machine, uint64_t address, uint64_t size,
                           uint64_t descriptor) {
    uint8_t bytes[INIT_TRANSFER_BYTES];
    if (!size || size > sizeof bytes ||
        (descriptor != STDOUT_FILENO && descriptor != STDERR_FILENO))
        return -EINVAL;
    demand(machine, address, size, RIGHT_READ);
    if (!guest_read(machine, address, bytes, size, RIGHT_READ))
        return -EFAULT;
    streams_write(machine, (int)descriptor, bytes, size);
    return (int64_t)size;
}

static int64_t take_event(struct machine *machine, uint64_t address, uint64_t size, uint64_t tag) {
    uint8_t bytes[INIT_TRANSFER_BYTES];
    uint64_t kind = tag % (1 << INIT_EVENT_KIND_BITS);
    if (size > sizeof bytes || kind == EVENT_FRAME || kind >= EVENT_REPORT)
        return -EINVAL;
    demand(machine, address, size, RIGHT_READ);
    if (!guest_read(machine, address, bytes, size, RIGHT_READ))
        return -EFAULT;
    event_emit(machine, kind, tag >> INIT_EVENT_KIND_BITS, bytes, size);
    if (kind == EVENT_END && machine->run->until_command_end)
        machine->run->reason = STOP_COMMAND;
    return 0;
}

static int64_t end_command(struct machine *machine, int status, bool was_short) {
    int signal = WTERMSIG(status);
    if (!WIFSIGNALED(status))
        machine_exit(machine, WEXITSTATUS(status));
    else if (signal == SIGKILL && was_short)
        machine_crash(machine, signal, NO_ADDRESS,
                      "the command was killed by SIGKILL, as Linux ran out of memory (--memory)");
    else if (sigabbrev_np(signal))
        machine_crash(machine, signal, NO_ADDRESS, "the command was killed by SIG%s",
                      sigabbrev_np(signal));
    else
        machine_crash(machine, signal, NO_ADDRESS, "the command was killed by signal %d", signal);
    return 0;
}

int64_t linux_hypercall(struct machine *machine, const uint64_t arguments[4]) {
    switch (arguments[0]) {
    case DEJAVM_MARK:
    case DEJAVM_FAIL:
    case INIT_ERROR:
        return serve_text(machine, arguments[0], arguments[1]);
    case DEJAVM_RANDOM:
        return give_random(machine, arguments[1]);
    case DEJAVM_REPORT:
    case DEJAVM_REPORT_JSON:
        demand(machine, arguments[1], arguments[2] > MAX_REPORT_BYTES ? 0 : arguments[2],
               RIGHT_READ);
        return report_take(machine, arguments[0], arguments[1], arguments[2]);
    case INIT_BOOTED:
        return end_boot(machine);
    case INIT_ATTACH:
        return attach(machine, arguments[1]);
    case INIT_JOB:
        return give_job(machine, arguments[1], arguments[2]);
    case INIT_READ:
        return give_input(machine, arguments[1], arguments[2]);
    case INIT_WRITE:
        return take_output(machine, arguments[1], arguments[2], arguments[3]);
    case INIT_RECEIVE:
        return give_message(machine, arguments[1]);
    case INIT_READY:
        run_saw_mark(machine->run, "node ready");
        return 0;
    case INIT_EVENT:
        return take_event(machine, arguments[1], arguments[2], arguments[3]);
    case INIT_END:
        return end_command(machine, (int)arguments[1], arguments[2]);
    case INIT_IS_BY_LINES:
        return machine->image->tape.is_by_lines;
    case INIT_WARN:
        return warn(machine, arguments[1], arguments[2]);
    case INIT_WROTE:
        return note_written(machine, arguments[1]);
    default:
        return -EINVAL;
    }
}
