// Pages and nodes are called items here. They are written children first, and numbered from 1 in
// that order; 0 stands for zeros. Each is one byte with its level, followed by a page or by the
// numbers of its children. The list ends with the numbers of the roots.
#include "vmm/storage/tree_file.h"

#include "vmm/base/allocate.h"
#include "vmm/memory/index.h"

#include <inttypes.h>
#include <stdlib.h>

enum { END_OF_ITEMS = 0xff };

// After a tree that adds many items, the zstd frame is ended, so that a memo can skip it. Small
// trees share a frame, because they compress better together.
enum { ITEMS_PER_BREAK = 256, MAX_MEMO_BYTES = 512 << 20 };

// In a forged file ten items can stand for 2^36 pages, which no diff would ever get through. So the
// number of pages under an item is limited.
#define MAX_FILLED_PAGES ((UINT64_C(64) << 30) / PAGE_BYTES)
#define MAX_FILLED_TEXT "64 GiB of filled pages in one memory or disk"

// How many pages that are not zeros each item stands for.
struct weights {
    uint32_t *items;
    size_t count, capacity;
};

// Adds the next item, whose children are there already. False if it is too heavy.
static bool weigh(struct weights *weights, unsigned level, const uint32_t children[FANOUT]) {
    uint64_t pages = level == 0;
    for (unsigned i = 0; level && i < FANOUT; i++)
        pages += children[i] ? weights->items[children[i] - 1] : 0;
    APPEND(*weights, min64(pages, MAX_FILLED_PAGES));
    return pages <= MAX_FILLED_PAGES;
}

struct writing {
    struct archive_writer *writer;
    const struct store *store;
    struct index numbers[2]; // of pages and of nodes, with the scrambled id as the tag
    struct weights weights;
};

static uint32_t write_item(struct writing *writing, uint8_t level, store_id id) {
    struct index *numbers = &writing->numbers[level > 0];
    uint32_t tag = id * 0x9e3779b1, known = index_next(numbers, tag, &(size_t){0}),
             children[FANOUT];
    if (!id || known)
        return known;
    for (unsigned i = 0; level && i < FANOUT; i++)
        children[i] = write_item(writing, level - 1, store_children(writing->store, id)[i]);
    archive_put(writing->writer, &level, sizeof level);
    if (level)
        archive_put(writing->writer, children, sizeof children);
    else
        archive_put(writing->writer, store_page(writing->store, id), PAGE_BYTES);
    archive_limit(writing->writer, weigh(&writing->weights, level, children), MAX_FILLED_TEXT);
    index_insert(numbers, tag, writing->weights.count);
    return writing->weights.count;
}

void trees_write(struct archive_writer *writer, const struct store *store, const store_id *roots,
                 size_t count) {
    struct writing writing = {.writer = writer, .store = store};
    archive_break(writer);
    for (size_t i = 0, broken_at = 0; i < count; i++) {
        write_item(&writing, TREE_LEVELS, roots[i]);
        if (writing.weights.count - broken_at > min64(broken_at / 2, ITEMS_PER_BREAK)) {
            archive_break(writer);
            broken_at = writing.weights.count;
        }
    }
    archive_put(writer, &(uint8_t){END_OF_ITEMS}, 1);
    for (size_t i = 0; i < count; i++)
        archive_put_number(writer, write_item(&writing, TREE_LEVELS, roots[i]));
    index_free(&writing.numbers[0]);
    index_free(&writing.numbers[1]);
    free(writing.weights.items);
}

struct reading {
    struct archive_reader *reader;
    struct store *store;
    struct item {
        store_id id;
        uint8_t level;
    } * items;
    size_t count, capacity;
    struct weights weights;
};

struct tree_memo {
    struct reading reading;
    struct buffer bytes; // of all the frames
    struct {
        struct known_frame {
            struct archive_extent size;
            size_t item_count; // with those of the frames before
        } * items;
        size_t count, capacity;
    } frames;
};

static bool expect_item(struct reading *reading, uint64_t number, unsigned level) {
    return archive_expect(
        reading->reader,
        !number || (number <= reading->count && reading->items[number - 1].level == level),
        "a tree names item %" PRIu64 ", which is no earlier item of level %u", number, level);
}

static store_id retain_item(struct reading *reading, uint64_t number, unsigned level) {
    return number ? store_retain(reading->store, level, reading->items[number - 1].id) : 0;
}

static store_id read_page(struct reading *reading) {
    uint8_t page[PAGE_BYTES];
    archive_get(reading->reader, page, sizeof page);
    weigh(&reading->weights, 0, NULL);
    return store_add_page(reading->store, page, hash_of_page(page), 0, 0);
}

static store_id read_node(struct reading *reading, unsigned level) {
    store_id children[FANOUT];
    archive_get(reading->reader, children, sizeof children);
    for (unsigned i = 0; i < FANOUT; i++)
        if (children[i] && !expect_item(reading, children[i], level - 1))
            children[i] = 0;
    archive_expect(reading->reader, weigh(&reading->weights, level, children),
                   "it has more than " MAX_FILLED_TEXT);
    for (unsigned i = 0; i < FANOUT; i++)
        children[i] = retain_item(reading, children[i], level - 1);
    return store_add_node(reading->store, level, children, ALL_CHILDREN);
}

struct tree_memo *tree_memo_create(struct store *store) {
    struct tree_memo *memo = allocate(sizeof *memo);
    memo->reading.store = store;
    return memo;
}

// Drops the items that are in none of the memo's frames.
static void trim(struct tree_memo *memo) {
    struct reading *reading = &memo->reading;
    size_t kept = memo->frames.count ? memo->frames.items[memo->frames.count - 1].item_count : 0;
    for (size_t i = kept; i < reading->count; i++)
        store_release(reading->store, reading->items[i].level, reading->items[i].id);
    reading->count = reading->weights.count = kept;
}

void tree_memo_destroy(struct tree_memo *memo) {
    memo->frames.count = 0;
    trim(memo);
    free(memo->reading.items);
    free(memo->reading.weights.items);
    free(memo->frames.items);
    buffer_free(&memo->bytes);
    free(memo);
}

// Keeps as many frames as this file begins its items with.
static void skip_known(struct archive_reader *reader, struct tree_memo *memo) {
    size_t count = 0, offset = 0;
    while (count < memo->frames.count &&
           archive_skip(reader, memo->bytes.bytes + offset, memo->frames.items[count].size))
        offset += memo->frames.items[count++].size.file_bytes;
    memo->frames.count = count;
    memo->bytes.size = offset;
    trim(memo);
}

// If a frame has just ended, adds it. `last` is the break before it.
static void learn(struct tree_memo *memo, struct archive_extent *last) {
    struct archive_reader *reader = memo->reading.reader;
    struct archive_extent now;
    if (!archive_locate_break(reader, &now) ||
        memo->reading.count * PAGE_BYTES + memo->bytes.size + now.file_bytes - last->file_bytes >
            MAX_MEMO_BYTES)
        return;
    struct archive_extent size = {now.file_bytes - last->file_bytes,
                                  now.content_bytes - last->content_bytes};
    archive_copy(reader, last->file_bytes, buffer_extend(&memo->bytes, size.file_bytes),
                 size.file_bytes);
    if (archive_is_well(reader))
        APPEND(memo->frames, (struct known_frame){size, memo->reading.count});
    *last = now;
}

static void read_items(struct archive_reader *reader, struct tree_memo *memo, bool learns) {
    struct reading *reading = &memo->reading;
    struct archive_extent last;
    reading->reader = reader;
    skip_known(reader, memo);
    learns &= archive_locate_break(reader, &last);
    for (uint8_t level;;) {
        archive_get(reader, &level, sizeof level);
        if (level == END_OF_ITEMS ||
            !archive_expect(reader, level <= TREE_LEVELS, "a tree has an item of level %u", level))
            return;
        struct item item = {level ? read_node(reading, level) : read_page(reading), level};
        APPEND(*reading, item);
        if (learns)
            learn(memo, &last);
    }
}

void trees_read(struct archive_reader *reader, struct store *store, struct tree_memo *memo,
                store_id *roots, size_t count) {
    struct tree_memo *used = memo ? memo : tree_memo_create(store);
    read_items(reader, used, memo != NULL);
    for (size_t i = 0; i < count; i++) {
        uint64_t number = archive_get_number(reader);
        bool is_known = expect_item(&used->reading, number, TREE_LEVELS);
        roots[i] = is_known ? retain_item(&used->reading, number, TREE_LEVELS) : 0;
    }
    if (memo)
        trim(memo);
    else
        tree_memo_destroy(used);
}
