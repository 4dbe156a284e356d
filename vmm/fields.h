// Each part of a machine's state lists its fields once. That list drives save, restore, hash and
// the diff by name, so they cannot disagree. t/unit/state.c fails if a byte of state is not listed.
#pragma once

#include "vmm/base/bytes.h"

// A list ends with {0}.
struct field {
    const char *name; // "" lends the members to the parent's name
    size_t offset, size;
    const struct field *members; // of a struct, or of each element of an array
    size_t element_size;         // of an array, whose first `count` elements are in use
    size_t count_offset;
};

#define FIELD_PLACE(type, member) \
    .offset = offsetof(type, member), .size = sizeof(((type *)0)->member)
#define FIELD_NAMED(text, type, member) \
    { .name = (text), FIELD_PLACE(type, member) }
#define FIELD(type, member) FIELD_NAMED(#member, type, member)
#define FIELD_STRUCT(type, member, list) \
    { .name = #member, FIELD_PLACE(type, member), .members = (list) }
#define FIELD_INLINE(type, member, list) \
    { .name = "", FIELD_PLACE(type, member), .members = (list) }
#define FIELD_ARRAY(type, member, count, list) \
    { \
        .name = #member, FIELD_PLACE(type, member), .members = (list), \
        .element_size = sizeof(((type *)0)->member[0]), .count_offset = offsetof(type, count) \
    }

// Appends the object's canonical bytes: equal states give equal bytes.
void fields_save(const struct field *fields, const void *object, struct buffer *saved);

// Whether bytes from outside have the shape that fields_save() gives.
bool fields_fit(const struct field *fields, const uint8_t *saved, size_t size);

// Reads what fields_save() wrote, and returns where it ends.
const uint8_t *fields_restore(const struct field *fields, void *object, const uint8_t *saved);

// Visits each value that fields_save() wrote, under a name such as "threads[1].rax".
typedef void field_visitor(void *context, const char *name, const uint8_t *value, size_t size);
void fields_visit(const struct field *fields, const uint8_t *saved, field_visitor *visit,
                  void *context);
