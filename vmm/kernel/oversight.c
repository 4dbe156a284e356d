#include "vmm/kernel/oversight.h"

static const struct field call_fields[] = {
    FIELD(struct pending_call, thread),
    FIELD(struct pending_call, rip),
    FIELD(struct pending_call, rsp),
    FIELD(struct pending_call, passage),
    {0},
};

const struct field oversight_fields[] = {
    FIELD(struct oversight, layout),
    FIELD_FLAG(struct oversight, is_id_due),
    FIELD_BELOW(struct oversight, last_clone_ns, COUNT_LIMIT),
    FIELD_BELOW(struct oversight, next_point_ns, COUNT_LIMIT),
    FIELD_BELOW(struct oversight, stalled_until_ns, NEVER_NS),
    FIELD(struct oversight, page_in),
    FIELD_ARRAY(struct oversight, calls, call_count, call_fields),
    {0},
};
