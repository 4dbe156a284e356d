#include "vmm/machine/image.h"

#include "vmm/base/allocate.h"

#include <stdlib.h>
#include <unistd.h>

#define MAX_IMAGE_DISK_BYTES (TREE_PAGES / 2 * PAGE_BYTES)

struct image *image_create_empty(struct store *store, const struct guest_kind *guest) {
    struct image *image = allocate(sizeof *image);
    *image = (struct image){.references = 1, .store = store, .guest = guest};
    return image;
}

static bool gather_program(struct image *image, const struct image_recipe *recipe,
                           struct error *error) {
    image->executable = executable_open(recipe->path, error);
    if (!image->executable ||
        !files_gather(&image->files, recipe->with, image->parts & PART_EXACT_CALLS, error))
        return false;
    for (const char *const *argument = recipe->arguments; *argument; argument++)
        buffer_append(&image->arguments, *argument, strlen(*argument) + 1);
    return true;
}

static struct hash digest_after(struct hash earlier, const struct buffer *part) {
    return hash_extend(earlier, part->bytes, part->size);
}

static struct hash digest_of(const struct image *image) {
    if (image->executable)
        return digest_after(files_digest(&image->files), &image->executable->file);
    const struct linux_image *own = &image->linux_image;
    struct hash disk = tree_hash(image->store, own->disk);
    return hash_extend(digest_after(own->boot_digest, &own->job), &disk, sizeof disk);
}

// What the boot needs goes from the recipe straight into the guest's memory, and is not kept.
static void gather_linux(struct image *image, const struct linux_image *given) {
    struct linux_image *own = &image->linux_image;
    own->disk = tree_retain(image->store, given->disk);
    own->disk_bytes = given->disk_bytes;
    buffer_append(&own->job, given->job.bytes, given->job.size);
    own->boot_digest = digest_after((struct hash){0}, &given->kernel);
    own->boot_digest = digest_after(own->boot_digest, &given->initramfs);
    own->boot_digest = digest_after(own->boot_digest, &given->command_line);
}

struct image *image_create(struct store *store, const struct image_recipe *recipe,
                           struct error *error) {
    struct image *image =
        image_create_empty(store, recipe->linux_image ? &linux_guest : &program_guest);
    image->parts = recipe->parts;
    image->leaks = recipe->leaks;
    image->tape.source = recipe->input;
    image->tape.is_by_lines = recipe->input && isatty(STDIN_FILENO);
    buffer_append(&image->tape.held, recipe->input_bytes, recipe->input_size);
    buffer_append(&image->notes, recipe->notes, recipe->notes ? strlen(recipe->notes) : 0);
    if (recipe->linux_image) {
        gather_linux(image, recipe->linux_image);
    } else if (!gather_program(image, recipe, error)) {
        image_release(image);
        return NULL;
    }
    image->digest = digest_of(image);
    return image;
}

const char *image_check(const struct image *image) {
    const struct linux_image *own = &image->linux_image;
    if (image->executable &&
        (!image->arguments.size || image->arguments.bytes[image->arguments.size - 1]))
        return "its arguments have no end";
    if (own->disk_bytes > MAX_IMAGE_DISK_BYTES)
        return "its disk is larger than a disk can be";
    if (!tree_is_zero(image->store, own->disk, page_ceiling(own->disk_bytes) / PAGE_BYTES,
                      TREE_PAGES))
        return "its disk has pages beyond its end";
    return hash_equal(image->digest, digest_of(image)) ? NULL
                                                       : "its digest is not that of its files";
}

struct image *image_vary(struct image *base, const struct buffer *input, const struct buffer *job) {
    struct image *image = duplicate(base, sizeof *base);
    image->references = 1;
    image->base = base;
    image->has_files_digest = false;
    image->tape = (struct tape){0};
    image->linux_image.job = (struct buffer){0};
    memset(&image->warnings, 0, sizeof image->warnings);
    job = job ? job : &base->linux_image.job;
    buffer_append(&image->linux_image.job, job->bytes, job->size);
    buffer_append(&image->tape.held, input->bytes, input->size);
    return image;
}

struct image *image_retain(struct image *image) {
    image->references++;
    return image;
}

static void free_files(struct image *image) {
    if (image->executable)
        executable_close(image->executable);
    files_free(&image->files);
    tree_release(image->store, image->linux_image.disk);
    buffer_free(&image->notes);
    buffer_free(&image->arguments);
}

void image_release(struct image *image) {
    if (--image->references)
        return;
    if (image->base)
        image_release(image->base);
    else
        free_files(image);
    buffer_free(&image->linux_image.job);
    buffer_free(&image->tape.held);
    free(image->warnings.items);
    free(image);
}
