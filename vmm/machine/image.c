#include "vmm/machine/image.h"

#include "vmm/base/allocate.h"

#include <stdlib.h>
#include <unistd.h>

#define MAX_IMAGE_DISK_BYTES (TREE_PAGES / 2 * PAGE_BYTES)

static size_t image_bytes(const struct guest_kind *guest) {
    return sizeof(struct image) + guest->image->own_bytes;
}

struct image *image_create_empty(struct store *store, const struct guest_kind *guest) {
    struct image *image = allocate(image_bytes(guest));
    *image = (struct image){.references = 1, .store = store, .guest = guest};
    return image;
}

static struct hash quick_hash(const struct image *image) {
    const struct hash own = image->guest->image->hash(image);
    return image->answers ? hash_extend(own, &image->stamp, sizeof image->stamp) : own;
}

struct image *image_create(struct store *store, const struct image_recipe *recipe,
                           struct error *error) {
    struct image *image = image_create_empty(store, recipe->guest);
    image->parts = recipe->parts;
    image->leaks = recipe->leaks;
    image->stamp = recipe->stamp;
    if (image->parts & PART_HOST_FILES)
        image->answers = recipe->answers ? answers_retain(recipe->answers) : answers_create(store);
    image->tape.source = recipe->input;
    image->tape.is_by_lines = recipe->input && isatty(STDIN_FILENO);
    buffer_append(&image->tape.held, recipe->input_bytes, recipe->input_size);
    buffer_append(&image->notes, recipe->notes, recipe->notes ? strlen(recipe->notes) : 0);
    if (!image->guest->image->gather(image, recipe, error)) {
        image_release(image);
        return NULL;
    }
    image->digest = quick_hash(image);
    return image;
}

const char *image_check(const struct image *image) {
    const struct image_kind *kind = image->guest->image;
    const char *problem = kind->check ? kind->check(image) : NULL;
    if (problem)
        return problem;
    if (max64(image->disk_bytes, image_pages_bytes(image)) > MAX_IMAGE_DISK_BYTES)
        return "its disk is larger than a disk can be";
    if (!tree_is_zero(image->store, *image_pages((struct image *)image),
                      page_ceiling(image_pages_bytes(image)) / PAGE_BYTES, TREE_PAGES))
        return "its disk has pages beyond its end";
    return hash_equal(image->digest, quick_hash(image)) ? NULL
                                                        : "its digest is not that of its files";
}

struct image *image_vary(struct image *base, const struct buffer *input, const struct buffer *job) {
    struct image *image = duplicate(base, image_bytes(base->guest));
    image->references = 1;
    image->base = base;
    image->has_files_digest = false;
    image->tape = (struct tape){0};
    image->job = (struct buffer){0};
    memset(&image->warnings, 0, sizeof image->warnings);
    job = job ? job : &base->job;
    buffer_append(&image->job, job->bytes, job->size);
    buffer_append(&image->tape.held, input->bytes, input->size);
    return image;
}

struct image *image_retain(struct image *image) {
    image->references++;
    return image;
}

static void free_files(struct image *image) {
    if (image->guest->image->release)
        image->guest->image->release(image);
    tree_release(image->store, image->disk);
    answers_release(image->answers);
    buffer_free(&image->notes);
}

void image_release(struct image *image) {
    if (--image->references)
        return;
    if (image->base)
        image_release(image->base);
    else
        free_files(image);
    buffer_free(&image->job);
    buffer_free(&image->tape.held);
    free(image->warnings.items);
    free(image);
}
