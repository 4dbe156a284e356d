// Items are numbered from 1 as they are written, children first; 0 stands for zeros. Each is a byte
// with its level, and then a page, or the numbers of its children. The roots' numbers end the list.
#include "vmm/storage/tree_file.h"

#include "vmm/base/allocate.h"
#include "vmm/memory/index.h"

#include <stdlib.h>

enum { END_OF_ITEMS = 0xff };

struct writing {
    struct archive_writer *writer;
    const struct store *store;
    struct index numbers[2]; // of pages and of nodes, with the scrambled id as the tag
    uint32_t count;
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
    index_insert(numbers, tag, ++writing->count);
    return writing->count;
}

void trees_write(struct archive_writer *writer, const struct store *store, const store_id *roots,
                 size_t count) {
    struct writing writing = {.writer = writer, .store = store};
    for (size_t i = 0; i < count; i++)
        write_item(&writing, TREE_LEVELS, roots[i]);
    archive_put(writer, &(uint8_t){END_OF_ITEMS}, 1);
    for (size_t i = 0; i < count; i++)
        archive_put_number(writer, write_item(&writing, TREE_LEVELS, roots[i]));
    index_free(&writing.numbers[0]);
    index_free(&writing.numbers[1]);
}

struct reading {
    struct archive_reader *reader;
    struct store *store;
    struct item {
        store_id id;
        uint8_t level;
    } * items;
    size_t count, capacity;
};

static store_id retain_item(struct reading *reading, uint64_t number, unsigned level) {
    if (!number || number > reading->count || reading->items[number - 1].level != level) {
        archive_expect(reading->reader, number == 0);
        return 0;
    }
    return store_retain(reading->store, level, reading->items[number - 1].id);
}

static store_id read_item(struct reading *reading, unsigned level) {
    uint8_t page[PAGE_BYTES];
    store_id children[FANOUT];
    if (level == 0) {
        archive_get(reading->reader, page, sizeof page);
        return store_add_page(reading->store, page, 0);
    }
    archive_get(reading->reader, children, sizeof children);
    for (unsigned i = 0; i < FANOUT; i++)
        children[i] = retain_item(reading, children[i], level - 1);
    return store_add_node(reading->store, level, children);
}

void trees_read(struct archive_reader *reader, struct store *store, store_id *roots, size_t count) {
    struct reading reading = {.reader = reader, .store = store};
    for (uint8_t level;;) {
        archive_get(reader, &level, sizeof level);
        if (level == END_OF_ITEMS || !archive_expect(reader, level <= TREE_LEVELS))
            break;
        struct item item = {read_item(&reading, level), level};
        APPEND(reading, item);
    }
    for (size_t i = 0; i < count; i++)
        roots[i] = retain_item(&reading, archive_get_number(reader), TREE_LEVELS);
    for (size_t i = 0; i < reading.count; i++)
        store_release(store, reading.items[i].level, reading.items[i].id);
    free(reading.items);
}
