#include "vmm/state.h"

static const struct field stream_fields[] = {
    FIELD(struct stream, bytes), FIELD(struct stream, hash), {0}};

static const struct field result_fields[] = {
    FIELD(struct result, ended),   FIELD(struct result, status),  FIELD(struct result, signal),
    FIELD(struct result, address), FIELD(struct result, message), {0},
};

#define STREAM(text, n) \
    { .name = (text), FIELD_PLACE(struct state, streams[n]), .members = stream_fields }

const struct field state_fields[] = {
    FIELD_STRUCT(struct state, clock, clock_fields),
    FIELD_STRUCT(struct state, random, random_fields),
    STREAM("stdin", 0),
    STREAM("stdout", 1),
    STREAM("stderr", 2),
    FIELD_STRUCT(struct state, result, result_fields),

    FIELD_STRUCT(struct state, faults, faults_fields),
    {0},
};
