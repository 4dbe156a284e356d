#include "vmm/devices/mailbox.h"

#include "vmm/devices/pc.h"

#include <inttypes.h>

enum { WORD_BYTES = sizeof(uint64_t) };
_Static_assert(offsetof(struct init_message, bytes) == WORD_BYTES, "the header is one word");

static struct serial_port bell(struct machine *machine) {
    return (struct serial_port){machine, &machine_pc(machine)->mailbox.bell, MAILBOX_BELL_LINE,
                                NULL};
}

uint64_t mailbox_read(struct machine *machine, uint64_t offset, unsigned size) {
    return serial_port_read(bell(machine), offset, size);
}

void mailbox_write(struct machine *machine, uint64_t offset, unsigned size, uint64_t value) {
    serial_port_write(bell(machine), offset, size, value);
}

static uint64_t make_header(uint64_t type, uint64_t size) {
    return type | size << 32;
}

static uint64_t size_in(uint64_t header) {
    return header >> 32;
}

static uint64_t words_for(uint64_t size) {
    return 1 + (size + WORD_BYTES - 1) / WORD_BYTES;
}

static const char *check_mailbox(const void *object, const struct image *image) {
    (void)image;
    const struct mailbox *mailbox = object;
    uint64_t at = 0;
    while (at < mailbox->count && size_in(mailbox->words[at]) <= INIT_MESSAGE_BYTES)
        at += words_for(size_in(mailbox->words[at]));
    return at == mailbox->count ? NULL : "words are not whole messages";
}

static const struct field word_fields[] = {{.name = "", .size = WORD_BYTES}, {0}};

const struct field mailbox_fields[] = {
    FIELD_STRUCT(struct mailbox, bell, serial_fields),
    FIELD_ARRAY(struct mailbox, words, count, word_fields),
    FIELD_RULES(check_mailbox),
};

bool mailbox_has_room(const struct mailbox *mailbox, size_t size) {
    return words_for(size) <= MAILBOX_WORDS - mailbox->count;
}

bool mailbox_post(struct machine *machine, uint64_t type, const void *bytes, size_t size,
                  struct error *error) {
    struct mailbox *mailbox = &machine_pc(machine)->mailbox;
    if (type >= INIT_MESSAGE_TYPES)
        return fail(error, "there is no message of type %" PRIu64, type);
    if (size > INIT_MESSAGE_BYTES)
        return fail(error, "a guest takes at most %d bytes at a time, not %zu", INIT_MESSAGE_BYTES,
                    size);
    if (!mailbox_has_room(mailbox, size))
        return fail(error, "the guest's mailbox is full; let it run and read what it was sent");
    uint64_t *words = mailbox->words + mailbox->count;
    words[words_for(size) - 1] = 0;
    words[0] = make_header(type, size);
    if (size)
        memcpy(words + 1, bytes, size);
    mailbox->count += words_for(size);
    serial_port_receive(bell(machine));
    return true;
}

static uint64_t first_words(const struct mailbox *mailbox) {
    return mailbox->count ? min64(words_for(size_in(mailbox->words[0])), mailbox->count) : 0;
}

size_t mailbox_first_bytes(const struct mailbox *mailbox) {
    return first_words(mailbox) * WORD_BYTES;
}

void mailbox_drop_first(struct mailbox *mailbox) {
    uint64_t dropped = first_words(mailbox);
    mailbox->count -= dropped;
    memmove(mailbox->words, mailbox->words + dropped, mailbox->count * WORD_BYTES);
}

void mailbox_ask_to_freeze(struct machine *machine) {
    serial_port_ring(bell(machine));
}
