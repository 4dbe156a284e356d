// Each part of a machine's state lists its fields once. That list drives save, restore, hash and
// the diff by name, so they cannot disagree. t/unit/state.c fails if a byte of state is not listed.
//
// A state may come from a file, and then hold anything. So the list also says whatever the code
// takes for granted about the values: FIELD_BELOW, FIELD_FLAG, FIELD_TEXT and FIELD_RULES.
#pragma once

#include "vmm/base/bytes.h"
#include "vmm/base/error.h"

struct image;

// Returns NULL, or the name of a field and what is wrong with it. Every state that a guest can
// bring about must pass. The object's members have passed already.
typedef const char *field_rules(const void *object, const struct image *image);

// A list ends with {0}, or with FIELD_RULES.
struct field {
    const char *name; // "" lends the members to the parent's name
    size_t offset, size;
    const struct field *members; // of a struct, or of each element of an array
    size_t element_size;         // of an array, whose first `count` elements are in use
    size_t count_offset;
    uint64_t limit; // if not 0, the value is a number below this
    bool is_text;   // it has a NUL
    field_rules *rules;
    uint64_t part; // if not 0, only machines with this part have the field; see makeup.h
};

// For counters, which must neither wrap around nor be negative in Lua.
#define COUNT_LIMIT (UINT64_C(1) << 63)

#define FIELD_PLACE(type, member) \
    .offset = offsetof(type, member), .size = sizeof(((type *)0)->member)
#define FIELD_NAMED(text, type, member) \
    { .name = (text), FIELD_PLACE(type, member) }
#define FIELD(type, member) FIELD_NAMED(#member, type, member)
#define FIELD_BELOW(type, member, bound) \
    { .name = #member, FIELD_PLACE(type, member), .limit = (bound) }
#define FIELD_OF_PART(type, member, owner) \
    { .name = #member, FIELD_PLACE(type, member), .part = (owner) }
#define FIELD_FLAG(type, member) FIELD_BELOW(type, member, 2)
#define FIELD_TEXT(type, member) \
    { .name = #member, FIELD_PLACE(type, member), .is_text = true }
#define FIELD_RULES(function) \
    { .rules = (function) }
#define FIELD_STRUCT(type, member, list) \
    { .name = #member, FIELD_PLACE(type, member), .members = (list) }
#define FIELD_INLINE(type, member, list) \
    { .name = "", FIELD_PLACE(type, member), .members = (list) }
#define FIELD_ARRAY(type, member, count, list) \
    { \
        .name = #member, FIELD_PLACE(type, member), .members = (list), \
        .element_size = sizeof(((type *)0)->member[0]), .count_offset = offsetof(type, count) \
    }

// Appends the object's canonical bytes: equal states give equal bytes. Here and below, `parts` are
// those of the machine whose state it is.
void fields_save(const struct field *fields, uint64_t parts, const void *object,
                 struct buffer *saved);

// Whether bytes from outside have the shape that fields_save() gives.
bool fields_fit(const struct field *fields, uint64_t parts, const uint8_t *saved, size_t size);

// Reads what fields_save() wrote, and returns where it ends. Fields of other parts become zero.
const uint8_t *fields_restore(const struct field *fields, uint64_t parts, void *object,
                              const uint8_t *saved);

// Whether an object keeps its list's limits and rules. The error names the field that does not.
bool fields_check(const struct field *fields, const void *object, const struct image *image,
                  struct error *error);

// Visits each value that fields_save() wrote, under a name such as "threads[1].rax".
typedef void field_visitor(void *context, const char *name, const uint8_t *value, size_t size);
void fields_visit(const struct field *fields, uint64_t parts, const uint8_t *saved,
                  field_visitor *visit, void *context);
