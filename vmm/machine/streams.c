#include "vmm/machine/streams.h"

#include "vmm/machine/door.h"
#include "vmm/machine/echo.h"
#include "vmm/machine/run.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum { PATIENCE_TICKS = 2000 / HOST_TICK_MS, LAST_ERROR_BYTES = 1024 };

// A signal handler can be given nothing, so these are globals.
static volatile sig_atomic_t is_waiting, waited_ticks, has_told_of_wait;

static void note_waiting(bool is_now_waiting) {
    waited_ticks = 0;
    is_waiting = is_now_waiting;
}

void streams_tick(struct host *host) {
    static const char text[] =
        "dejavm: waiting for more standard input, or for its end. The guest gets input in whole "
        "blocks, so that its timing cannot change the run. For a dialogue, use --tty with run or "
        "record; to give no input, add </dev/null.\n";
    if (!is_waiting || has_told_of_wait || ++waited_ticks < PATIENCE_TICKS)
        return;
    int saved = errno;
    has_told_of_wait = true;
    if (!host->out_of_time)
        echo_release(host, &(struct error){0});
    (void)!write(STDERR_FILENO, text, sizeof text - 1);
    errno = saved;
}

void streams_read_rest(struct buffer *bytes) {
    uint8_t block[BUFSIZ];
    for (size_t size = 1; size; buffer_append(bytes, block, size)) {
        note_waiting(true);
        size = fread(block, 1, sizeof block, stdin);
    }
    note_waiting(false);
}

static void count(struct stream *stream, const uint8_t *bytes, size_t size) {
    stream->bytes += size;
    stream->hash = hash_extend(stream->hash, bytes, size);
}

static size_t read_line(FILE *source, uint8_t *bytes, size_t size) {
    size_t done = 0;
    for (int byte = 0; done < size && byte != '\n' && (byte = getc(source)) != EOF;)
        bytes[done++] = byte;
    return done;
}

static void extend_tape(struct machine *machine, struct tape *tape, size_t size) {
    uint8_t *bytes = buffer_extend(&tape->held, size);
    size_t done = 0;
    if (tape->is_by_lines) // A person at a terminal must see the prompt before typing.
        echo_release(machine->host, &(struct error){0});
    note_waiting(!tape->is_by_lines);
    for (;;) {
        done += tape->is_by_lines ? read_line(tape->source, bytes + done, size - done)
                                  : fread(bytes + done, 1, size - done, tape->source);
        if (!ferror(tape->source) || (errno != EAGAIN && errno != EINTR))
            break;
        clearerr(tape->source);
        if (machine->host->out_of_time) {
            machine_abandon(machine);
            machine->run->reason = STOP_TIMEOUT;
            break;
        }
        poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
    }
    note_waiting(false);
    tape->held.size -= size - done;
    if (ferror(tape->source) && errno != EBADF) {
        fail_errno(&machine->run->error, "cannot read standard input");
        machine->run->reason = STOP_ERROR;
    }
    if (ferror(tape->source) || feof(tape->source))
        tape->source = NULL;
}

// Returns how many bytes a read would get from those that the tape holds, or 0 if it must wait for
// more.
static size_t ready_size(const struct tape *tape, size_t offset, size_t size) {
    size_t held = min64(size, tape->held.size - offset);
    const uint8_t *end =
        tape->is_by_lines && held ? memchr(tape->held.bytes + offset, '\n', held) : NULL;
    if (end)
        return end + 1 - (tape->held.bytes + offset);
    return held == size || !tape->source ? held : 0;
}

size_t streams_read(struct machine *machine, size_t size, const uint8_t **bytes) {
    struct tape *tape = &machine->image->tape;
    struct stream *stream = &machine->state.streams[STDIN_FILENO];
    if (!machine->first_input_at.is_set)
        machine->first_input_at = machine_position(machine);
    if (machine->options.forgets_input && stream->bytes == tape->dropped + tape->held.size) {
        tape->dropped = stream->bytes;
        tape->held.size = 0;
    }
    size_t offset = min64(stream->bytes - tape->dropped, tape->held.size);
    if (tape->source && size && !ready_size(tape, offset, size))
        extend_tape(machine, tape, offset + size - tape->held.size);
    size = ready_size(tape, offset, size);
    if (size == 0)
        return 0;
    *bytes = tape->held.bytes + offset;
    count(stream, *bytes, size);
    if (!machine->options.forgets_input)
        journal_repeat(machine, ENTRY_INPUT, 0, *bytes, size, &machine->run->error);
    return size;
}

// Even a machine that forgets its output keeps the end of standard error, so that the checker can
// show it.
static void keep_last_errors(struct machine *machine, const uint8_t *bytes, size_t size) {
    struct history **history = &machine->histories[HISTORY_STDERR];
    const size_t added = min64(size, LAST_ERROR_BYTES);
    struct buffer last = {0};
    history_last_bytes(*history, LAST_ERROR_BYTES - added, &last);
    buffer_append(&last, bytes + size - added, added);
    history_release(*history);
    *history = NULL;
    history_add(history, last.bytes, last.size);
    buffer_free(&last);
}

void streams_write(struct machine *machine, int descriptor, const uint8_t *bytes, size_t size) {
    count(&machine->state.streams[descriptor], bytes, size);
    if (!machine->options.forgets_output)
        history_add(&machine->histories[descriptor], bytes, size);
    else if (descriptor == STDERR_FILENO)
        keep_last_errors(machine, bytes, size);
    if (descriptor == STDOUT_FILENO)
        run_saw_output(machine->run, bytes, size);
    if (machine->options.echo)
        echo_write(machine, descriptor, bytes, size);
}
