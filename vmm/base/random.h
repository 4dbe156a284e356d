// The seeded pseudo-random generator. A stream is the 64-bit state of one generator. Each consumer
// of randomness has a stream of its own, derived from the seed and the consumer's name, so an extra
// draw by one consumer does not change what the others get.
#pragma once

#include "vmm/base/fields.h"

struct random_streams {
    uint64_t scheduler, getrandom, rdrand, sdk;
};

extern const struct field random_fields[];

void random_seed(struct random_streams *streams, uint64_t seed);
uint64_t random_stream(uint64_t seed, const char *name);

uint64_t random_next(uint64_t *stream);
uint64_t random_below(uint64_t *stream, uint64_t limit);
void random_fill(uint64_t *stream, void *bytes, size_t size);
