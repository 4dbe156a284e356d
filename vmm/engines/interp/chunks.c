#include "vmm/engines/interp/chunks.h"

#include "vmm/base/bytes.h"
#include "vmm/memory/regions.h"

#include <asm/prctl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CHUNK_SIZE (UINT64_C(1) << CHUNK_BITS)
#define TABLE_BYTES (UINT64_C(1) << 32)

enum {
    LOWEST_ADDRESS = 64 << 10, // Linux lets no process map anything lower.
    STACK_ROOM_BYTES = 64 << 20,
    RESERVATION = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
};

static uint8_t *table;
static uint64_t addresses[MOST_CHUNKS];
static size_t count;

bool chunks_start(void) {
    if (!table)
        table = mmap(NULL, TABLE_BYTES, PROT_NONE, RESERVATION, -1, 0);
    return table != MAP_FAILED && syscall(SYS_arch_prctl, ARCH_SET_GS, table) == 0;
}

int chunks_find(uint64_t address) {
    for (size_t i = 0; i < count; i++)
        if (address - addresses[i] < CHUNK_SIZE)
            return (int)i;
    return -1;
}

// Some hosts let a process read the old vsyscall page, whose address passes for the highest chunk.
static bool hides_vsyscall_page(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    bool is_hidden = maps;
    for (char line[256]; maps && fgets(line, sizeof line, maps);)
        is_hidden &= !strstr(line, "ffffffffff601000 r");
    if (maps)
        fclose(maps);
    return is_hidden;
}

static bool reserve_range(uint64_t start, uint64_t end) {
    const uint64_t stack = (uintptr_t)__builtin_frame_address(0);
    if (start < stack && stack < end + STACK_ROOM_BYTES)
        return false;
    void *bytes =
        mmap(window_bytes(start), end - start, PROT_NONE, RESERVATION | MAP_FIXED_NOREPLACE, -1, 0);
    if (bytes == window_bytes(start))
        madvise(bytes, end - start, MADV_HUGEPAGE);
    else if (bytes != MAP_FAILED) // An old kernel takes the address as a hint.
        munmap(bytes, end - start);
    return bytes == window_bytes(start);
}

// The guards between two chunks belong to the one that was reserved first. To the probe, the lowest
// chunk follows the highest.
static bool reserve_chunk(uint64_t chunk) {
    const uint64_t top = TABLE_BYTES << PROBE_SHIFT, next = chunk + CHUNK_SIZE;
    const bool has_lower = chunks_find((chunk - 1) % top) >= 0,
               has_upper = chunks_find(next % top) >= 0;
    if (next == top && !hides_vsyscall_page())
        return false;
    if (!chunk && !has_lower && !reserve_range(top - CHUNK_GUARD_BYTES, USER_ADDRESS_END))
        return false;
    return reserve_range(!chunk      ? LOWEST_ADDRESS
                         : has_lower ? chunk + CHUNK_GUARD_BYTES
                                     : chunk - CHUNK_GUARD_BYTES,
                         has_upper ? next - CHUNK_GUARD_BYTES
                                   : min64(next + CHUNK_GUARD_BYTES, USER_ADDRESS_END));
}

// Each page of the table is written once, since aliases of the zero page upset some hosts' caches.
int chunks_reserve(uint64_t address) {
    const int known = chunks_find(address);
    const uint64_t chunk = address - address % CHUNK_SIZE;
    if (known >= 0 || count == MOST_CHUNKS || address >= USER_ADDRESS_END || !reserve_chunk(chunk))
        return known;
    uint8_t *page = table + (chunk >> PROBE_SHIFT);
    if (mprotect(page, PAGE_BYTES, PROT_READ | PROT_WRITE) == 0)
        *page = 0;
    addresses[count] = chunk;
    return (int)count++;
}

size_t chunks_count(void) {
    return count;
}

uint64_t chunks_address(size_t number) {
    return addresses[number];
}

uint64_t chunks_faulting_address(uint64_t host_address) {
    const uint64_t offset = host_address - (uintptr_t)table;
    return offset < TABLE_BYTES ? offset << PROBE_SHIFT : host_address;
}
