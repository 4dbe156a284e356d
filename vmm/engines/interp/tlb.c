#include "vmm/engines/interp/tlb.h"

#include <sys/mman.h>

enum {
    GROWTH_BITS = 2,
    SMALL_SLOTS = 1 << 14, // up to here, even a few pages that collide are a reason to grow
    HUGE_SLOTS = 1 << 18,  // from here on, each array fills the host's huge pages
};

static void clear(struct tlb_side *side, size_t slot) {
    side->read_tags[slot] = side->write_tags[slot] = no_tag(slot);
}

static void clear_near_zero(struct tlb *tlb) {
    for (size_t side = 0; side < SIDES; side++)
        for (size_t slot = 0; slot < SLOTS_NEAR_ZERO; slot++)
            clear(&tlb->sides[side], slot);
}

void tlb_start(struct tlb *tlb) {
    tlb->side = &tlb->sides[KERNEL_SIDE];
    tlb->mask = (1 << TLB_FIRST_BITS) - 1;
    for (size_t half = 0; half < HALVES; half++)
        tlb->halves[half] = (struct tlb_half){1, 0, tlb->lists[half], tlb->marks[half]};
    clear_near_zero(tlb);
}

void tlb_flush(struct tlb *tlb, unsigned half) {
    struct tlb_half *list = &tlb->halves[half];
    for (size_t i = 0; i < list->count; i++) {
        uint32_t entry = list->entries[i];
        struct tlb_side *side = &tlb->sides[entry % SIDES];
        list->is_listed[entry] = false;
        if (half_of(side->read_tags[entry / SIDES]) == half)
            clear(side, entry / SIDES);
    }
    list->count = 0;
    list->generation++;
}

static void note_slot(struct frame_use *use, int32_t slot, uint64_t generation) {
    if (use->mapped_in != generation)
        use->slots[0] = use->slots[1] = slot;
    else if (use->slots[0] != slot && use->slots[1] != slot)
        use->slots[1] = use->slots[1] == use->slots[0] ? slot : MANY_SLOTS;
    use->mapped_in = generation;
}

void tlb_enter(struct tlb *tlb, unsigned side, uint64_t address, struct page_frame *frame,
               unsigned rights) {
    struct tlb_side *entries = &tlb->sides[side];
    struct tlb_half *list = &tlb->halves[half_of(address)];
    struct frame_use *use = &frame->uses[half_of(address)];
    size_t slot = tlb_slot(tlb, address), entry = slot * SIDES + side;
    uint64_t tag = page_floor(address);
    if (!list->is_listed[entry])
        list->entries[list->count++] = entry;
    else
        tlb->conflicts +=
            entries->read_tags[slot] != tag && entries->read_tags[slot] != no_tag(slot);
    list->is_listed[entry] = true;
    entries->read_tags[slot] = tag;
    entries->write_tags[slot] = rights & RIGHT_WRITE ? tag : no_tag(slot);
    entries->bytes[slot] = frame->bytes;
    entries->executable[slot] = rights & RIGHT_EXECUTE ? frame : NULL;
    note_slot(use, (int32_t)slot, list->generation);
    if (rights & RIGHT_WRITE)
        use->writable_in = list->generation;
}

static void evict_from(struct tlb_side *side, size_t slot, const struct page_frame *frame) {
    if (side->bytes[slot] == frame->bytes)
        clear(side, slot);
}

void tlb_evict(struct tlb *tlb, struct page_frame *frame, unsigned half) {
    const struct tlb_half *list = &tlb->halves[half];
    struct frame_use *use = &frame->uses[half];
    if (use->mapped_in != list->generation)
        return;
    if (use->slots[1] == MANY_SLOTS)
        for (size_t i = 0; i < list->count; i++)
            evict_from(&tlb->sides[list->entries[i] % SIDES], list->entries[i] / SIDES, frame);
    else
        for (size_t i = 0; i < 2 * (size_t)SIDES; i++)
            evict_from(&tlb->sides[i % SIDES], use->slots[i / SIDES], frame);
    use->mapped_in = use->writable_in = 0;
}

bool tlb_is_crowded(const struct tlb *tlb) {
    uint64_t slots = tlb->mask + 1;
    return tlb->conflicts > slots / 2 && slots < 1 << TLB_MOST_BITS &&
           (slots < SMALL_SLOTS ||
            tlb->halves[LOWER_HALF].count + tlb->halves[UPPER_HALF].count > slots / 2);
}

void tlb_grow(struct tlb *tlb) {
    tlb->mask = ((tlb->mask + 1) << GROWTH_BITS) - 1;
    tlb->conflicts = 0;
    if (tlb->mask + 1 != HUGE_SLOTS)
        return;
    uint8_t *start = (uint8_t *)tlb->sides + page_remainder((uintptr_t)tlb->sides);
    size_t size = page_floor(sizeof tlb->sides) - PAGE_BYTES;
    madvise(start, size, MADV_HUGEPAGE);
    madvise(start, size, MADV_DONTNEED); // or the small pages would stay
    clear_near_zero(tlb);
}
