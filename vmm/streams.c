#include "vmm/streams.h"

#include "vmm/journal.h"
#include "vmm/run.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

static void count(struct stream *stream, const uint8_t *bytes, size_t size) {
    stream->bytes += size;
    stream->hash = hash_extend(stream->hash, bytes, size);
}

static void wait_for(int descriptor, short event) {
    poll(&(struct pollfd){.fd = descriptor, .events = event}, 1, -1);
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
        wait_for(fileno(tape->source), POLLIN);
    }
    tape->held.size -= size - done;
    if (ferror(tape->source) && errno != EBADF) {
        fail_errno(&machine->run->error, "cannot read standard input");
        machine->run->reason = STOP_ERROR;
    }
    if (ferror(tape->source) || feof(tape->source))
        tape->source = NULL;
}

// How many of the bytes that are held a read would take, if no more were needed; otherwise 0.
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
    if (!machine->first_read.is_set)
        machine->first_read = machine_position(machine);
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

// A reader that has stalled or gone must not keep a run from ending. The machine stays whole.
static void echo(struct machine *machine, int descriptor, const uint8_t *bytes, size_t size) {
    struct run *run = machine->run;
    fflush(stdout); // what a script printed comes first
    for (size_t done = 0; done < size && run->reason != STOP_TIMEOUT;) {
        ssize_t written = write(descriptor, bytes + done, size - done);
        done += written > 0 ? written : 0;
        if (done < size && machine->host->out_of_time) {
            run->reason = STOP_TIMEOUT;
        } else if (written < 0 && errno == EAGAIN) {
            wait_for(descriptor, POLLOUT);
        } else if (written < 0 && errno != EINTR) {
            fail_errno(&run->error, "cannot write the guest's output");
            run->reason = STOP_ERROR;
            return;
        }
    }
}

void streams_write(struct machine *machine, int descriptor, const uint8_t *bytes, size_t size) {
    count(&machine->state.streams[descriptor], bytes, size);
    if (!machine->options.forgets_output)
        memcpy(history_append(&machine->histories[descriptor], size), bytes, size);
    if (descriptor == STDOUT_FILENO)
        run_saw_output(machine->run, bytes, size);
    if (machine->options.echo)
        echo(machine, descriptor, bytes, size);
}
