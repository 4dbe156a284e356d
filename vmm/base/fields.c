// The saved form of an object is its values, in the order of the field list. An array is saved as
// its count followed by the elements that are in use. A large value is preceded by one byte that
// says whether it is all zeros, in which case the value itself is left out.
#include "vmm/base/fields.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

enum { LARGE_BYTES = 32, MAX_VALUE_BYTES = 4096, MAX_NAME = 128 };

static const uint8_t zeros[MAX_VALUE_BYTES];

static void save_value(const uint8_t *value, size_t size, struct buffer *saved) {
    assert(size <= MAX_VALUE_BYTES);
    bool present = size < LARGE_BYTES || !bytes_are_zero(value, size);
    if (size >= LARGE_BYTES)
        *buffer_extend(saved, 1) = present;
    if (present)
        buffer_append(saved, value, size);
}

static const uint8_t *take_value(const uint8_t **saved, size_t size) {
    if (size >= LARGE_BYTES && !*(*saved)++)
        return zeros;
    *saved += size;
    return *saved - size;
}

static bool is_absent(const struct field *field, uint64_t parts) {
    return field->part & ~parts;
}

void fields_save(const struct field *fields, uint64_t parts, const void *object,
                 struct buffer *saved) {
    for (const struct field *field = fields; field->name; field++) {
        if (is_absent(field, parts))
            continue;
        const uint8_t *value = (const uint8_t *)object + field->offset;
        if (field->element_size) {
            uint64_t count = load64((const uint8_t *)object + field->count_offset);
            buffer_append(saved, &count, sizeof count);
            for (uint64_t i = 0; i < count; i++)
                fields_save(field->members, parts, value + i * field->element_size, saved);
        } else if (field->members) {
            fields_save(field->members, parts, value, saved);
        } else if (field->size == sizeof(uint64_t)) { // Most are, and need no call of memcpy().
            buffer_append(saved, value, sizeof(uint64_t));
        } else {
            save_value(value, field->size, saved);
        }
    }
}

const uint8_t *fields_restore(const struct field *fields, uint64_t parts, void *object,
                              const uint8_t *saved) {
    for (const struct field *field = fields; field->name; field++) {
        uint8_t *value = (uint8_t *)object + field->offset;
        if (is_absent(field, parts)) {
            memset(value, 0, field->size);
        } else if (field->element_size) {
            uint64_t count = load64(take_value(&saved, sizeof count));
            assert(count <= field->size / field->element_size);
            memcpy((uint8_t *)object + field->count_offset, &count, sizeof count);
            for (uint64_t i = 0; i < count; i++)
                saved =
                    fields_restore(field->members, parts, value + i * field->element_size, saved);
        } else if (field->members) {
            saved = fields_restore(field->members, parts, value, saved);
        } else if (field->size == sizeof(uint64_t)) {
            memcpy(value, take_value(&saved, sizeof(uint64_t)), sizeof(uint64_t));
        } else {
            memcpy(value, take_value(&saved, field->size), field->size);
        }
    }
    return saved;
}

// Moves `*at` past the fields. False if they do not lie within `size`, or an array is too long.
static bool measure(const struct field *fields, uint64_t parts, const uint8_t *saved, size_t size,
                    size_t *at) {
    for (const struct field *field = fields; field->name; field++) {
        if (is_absent(field, parts))
            continue;
        uint64_t repeats = field->members ? 1 : 0, own = field->members ? 0 : field->size;
        if (field->element_size) {
            own = sizeof repeats;
            repeats = size - *at >= own ? load64(saved + *at) : 0;
            if (repeats > field->size / field->element_size)
                return false;
        } else if (own >= LARGE_BYTES) {
            own = *at < size && saved[*at] ? own + 1 : 1;
        }
        if (own > size - *at)
            return false;
        for (*at += own; repeats > 0; repeats--)
            if (!measure(field->members, parts, saved, size, at))
                return false;
    }
    return true;
}

bool fields_fit(const struct field *fields, uint64_t parts, const uint8_t *saved, size_t size) {
    size_t at = 0;
    return measure(fields, parts, saved, size, &at) && at == size;
}

struct walk {
    uint64_t parts;
    const uint8_t *saved;
    field_visitor *visit;
    void *context;
    char name[MAX_NAME];
};

static void walk_fields(struct walk *walk, const struct field *fields, size_t prefix);

static void walk_array(struct walk *walk, const struct field *field, size_t length) {
    const uint8_t *count = take_value(&walk->saved, sizeof(uint64_t));
    snprintf(walk->name + length, MAX_NAME - length, ".count");
    walk->visit(walk->context, walk->name, count, sizeof(uint64_t));
    for (uint64_t i = 0; i < load64(count); i++) {
        int added = snprintf(walk->name + length, MAX_NAME - length, "[%" PRIu64 "]", i + 1);
        walk_fields(walk, field->members, length + added);
    }
}

// An array called "items" goes by the name of the struct that holds it.
static bool has_own_name(const struct field *field) {
    return *field->name && strcmp(field->name, "items") != 0;
}

static void walk_fields(struct walk *walk, const struct field *fields, size_t prefix) {
    for (const struct field *field = fields; field->name; field++) {
        if (is_absent(field, walk->parts))
            continue;
        size_t length = prefix;
        if (has_own_name(field))
            length += snprintf(walk->name + prefix, MAX_NAME - prefix, prefix ? ".%s" : "%s",
                               field->name);
        assert(length < MAX_NAME);
        if (field->element_size)
            walk_array(walk, field, length);
        else if (field->members)
            walk_fields(walk, field->members, length);
        else
            walk->visit(walk->context, walk->name, take_value(&walk->saved, field->size),
                        field->size);
    }
}

void fields_visit(const struct field *fields, uint64_t parts, const uint8_t *saved,
                  field_visitor *visit, void *context) {
    walk_fields(&(struct walk){.parts = parts, .saved = saved, .visit = visit, .context = context},
                fields, 0);
}

static bool check_value(const struct field *field, const uint8_t *value, struct error *error) {
    if (field->is_text && !memchr(value, 0, field->size))
        return fail(error, "%s has no end", field->name);
    uint64_t number = 0;
    memcpy(&number, value, min64(field->size, sizeof number));
    return !field->limit || number < field->limit ||
           fail(error, "%s is %#" PRIx64 ", and can be at most %#" PRIx64, field->name, number,
                field->limit - 1);
}

// Puts a name before the one that begins the error. `element` counts from 1, and is 0 for a struct.
static bool fail_within(const struct field *field, uint64_t element, struct error *error) {
    const struct error inner = *error;
    if (element)
        return fail(error, "%s[%" PRIu64 "].%s", has_own_name(field) ? field->name : "", element,
                    inner.message);
    if (!has_own_name(field))
        return false;
    return fail(error, "%s%s%s", field->name, *inner.message == '[' ? "" : ".", inner.message);
}

static bool check_field(const struct field *field, const uint8_t *object, const struct image *image,
                        struct error *error) {
    const uint8_t *value = object + field->offset;
    if (!field->members)
        return check_value(field, value, error);
    if (!field->element_size)
        return fields_check(field->members, value, image, error) || fail_within(field, 0, error);
    for (uint64_t i = 0; i < load64(object + field->count_offset); i++)
        if (!fields_check(field->members, value + i * field->element_size, image, error))
            return fail_within(field, i + 1, error);
    return true;
}

bool fields_check(const struct field *fields, const void *object, const struct image *image,
                  struct error *error) {
    const struct field *field = fields;
    for (; field->name; field++)
        if (!check_field(field, object, image, error))
            return false;
    const char *problem = field->rules ? field->rules(object, image) : NULL;
    return !problem || fail(error, "%s", problem);
}
