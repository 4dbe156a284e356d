// A field list describes a struct of the machine's state: it gives the name, the offset and the
// size of each member. Saving, restoring, hashing and comparing states are all driven by these
// lists, so they cannot disagree about what the state is. t/unit/state.c fails if a byte of the
// state is in no list.
//
// A state may be read from a file, and can then hold anything. So a list also states what the code
// assumes about the values, with FIELD_BELOW, FIELD_FLAG, FIELD_TEXT and FIELD_RULES, and a state
// from a file is checked against that before it is used.
#pragma once

#include "vmm/base/bytes.h"
#include "vmm/base/error.h"

struct image;

// Checks the relations between the members of one object, after each member has passed its own
// checks. Returns NULL, or the name of a field and what is wrong with it. Every state that a guest
// can bring about must pass.
typedef const char *field_rules(const void *object, const struct image *image);

// One entry of a field list, usually written with a macro below. A list ends with {0} or with
// FIELD_RULES.
struct field {
    const char *name; // If it is "", the members are named as if they were the parent's own.
    size_t offset, size;
    const struct field *members; // The list of a nested struct, or of each element of an array.
    size_t element_size;         // Not 0 for an array. Only its first `count` elements are saved.
    size_t count_offset;         // Where that count is in the enclosing struct.
    uint64_t limit;              // If not 0, the value is a number that must be less than this.
    bool is_text;                // The value is a string, and must contain a NUL.
    field_rules *rules;
    uint64_t part; // If not 0, only machines with this part have the field; see machine/makeup.h.
};

// The limit for a counter, which must neither wrap around nor look negative in Lua.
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
#define FIELD_STRUCT_OF_PART(type, member, list, owner) \
    { .name = #member, FIELD_PLACE(type, member), .members = (list), .part = (owner) }
#define FIELD_INLINE(type, member, list) \
    { .name = "", FIELD_PLACE(type, member), .members = (list) }
#define FIELD_ARRAY(type, member, count, list) \
    { \
        .name = #member, FIELD_PLACE(type, member), .members = (list), \
        .element_size = sizeof(((type *)0)->member[0]), .count_offset = offsetof(type, count) \
    }

// Appends the saved form of the object. Equal states always give equal bytes. Here and below,
// `parts` is the set of optional parts that the machine has.
void fields_save(const struct field *fields, uint64_t parts, const void *object,
                 struct buffer *saved);

// Returns whether bytes from a file have the layout that fields_save() produces.
bool fields_fit(const struct field *fields, uint64_t parts, const uint8_t *saved, size_t size);

// Reads what fields_save() wrote, and returns where it ends. The fields of parts that the machine
// lacks become zero.
const uint8_t *fields_restore(const struct field *fields, uint64_t parts, void *object,
                              const uint8_t *saved);

// Checks an object against the limits and rules of its list. The error names the field that fails.
bool fields_check(const struct field *fields, const void *object, const struct image *image,
                  struct error *error);

// Visits each value that fields_save() wrote, under a name such as "threads[1].rax".
typedef void field_visitor(void *context, const char *name, const uint8_t *value, size_t size);
void fields_visit(const struct field *fields, uint64_t parts, const uint8_t *saved,
                  field_visitor *visit, void *context);
