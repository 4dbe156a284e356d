#include "vmm/base/random.h"

const struct field random_fields[] = {
    FIELD(struct random_streams, scheduler),
    FIELD(struct random_streams, getrandom),
    FIELD(struct random_streams, rdrand),
    FIELD(struct random_streams, sdk),
    {0},
};

uint64_t random_stream(uint64_t seed, const char *name) {
    return hash_extend((struct hash){seed, 0}, name, strlen(name)).low;
}

void random_seed(struct random_streams *streams, uint64_t seed) {
    for (const struct field *field = random_fields; field->name; field++) {
        uint64_t stream = random_stream(seed, field->name);
        memcpy((uint8_t *)streams + field->offset, &stream, sizeof stream);
    }
}

// The SplitMix64 generator of Steele, Lea and Flood.
uint64_t random_next(uint64_t *stream) {
    uint64_t value = *stream += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

uint64_t random_below(uint64_t *stream, uint64_t limit) {
    return (uint64_t)((unsigned __int128)random_next(stream) * limit >> 64);
}

void random_fill(uint64_t *stream, void *bytes, size_t size) {
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t value = random_next(stream);
        memcpy((uint8_t *)bytes + done, &value, min64(sizeof value, size - done));
    }
}
