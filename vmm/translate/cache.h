// Translations are filed by the content of their page. None is ever wrong, so none is invalidated:
// a guest page that changes simply finds other ones. When the cache is full, it is emptied.
#pragma once

#include "vmm/memory/index.h"
#include "vmm/translate/context.h"
#include "vmm/translate/soft.h"

// A jump to an offset that has no translation yet.
struct loose_end {
    struct loose_end *next;
    uint8_t *jump_end;
    uint32_t offset;
};

// A group of references that lies across two pages always fails its check. Where that keeps
// happening, a second translation checks them one by one. It is filed this much further on.
enum { UNGROUPED = PAGE_BYTES };

enum { LOOSE_LISTS = 128 };

// A page that runs under a watch may need translations of its own.
struct page_variant {
    uint8_t stops[PAGE_BYTES / 8]; // a bit for each offset that is left to the interpreter
    uint64_t knows_guards;         // of the TLB
};

struct translated_page {
    uint32_t entries[2 * PAGE_BYTES]; // host addresses, which lie below 2 GiB; 0 for none
    uint8_t bytes[PAGE_BYTES];
    struct page_variant variant;
    uint8_t visits[2 * PAGE_BYTES];            // by the interpreter
    struct loose_end *loose_ends[LOOSE_LISTS]; // by the low bits of the offset
    unsigned privilege;
};

struct translations {
    uint8_t *code, *first_translation;
    struct emitter hot, cold; // the second is for the paths that leave
    struct gates gates;
    uint8_t *data;
    size_t data_used;
    struct index pages;
    uint64_t epoch; // grows when it is emptied
    uint64_t made;
    bool has_bmi; // the host has TZCNT, LZCNT and RORX
};

// Empties the cache unless there is room for a page and a translation.
void translations_make_room(struct translations *translations);

struct translated_page *translations_page(struct translations *translations, const uint8_t *bytes,
                                          unsigned privilege, const struct page_variant *variant);

// Aims a jump at the translation of `offset`, now or when it is made.
void translations_link(struct translations *translations, struct translated_page *page,
                       uint8_t *jump_end, unsigned offset);
void translations_publish(struct translated_page *page, unsigned offset, const uint8_t *code);

static inline const uint8_t *translation_at(const struct translated_page *page, unsigned offset) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): half-size pointers keep the table in the cache
    return (const uint8_t *)(uintptr_t)page->entries[offset];
}
