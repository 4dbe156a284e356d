#include "vmm/image.h"

#include "vmm/base/allocate.h"

#include <stdlib.h>

struct image *image_create(const struct image_recipe *recipe, struct error *error) {
    struct image *image = allocate(sizeof *image);
    *image = (struct image){.references = 1,
                            .leaks = recipe->leaks,
                            .tape.source = recipe->input,
                            .executable = executable_open(recipe->path, error)};
    if (!image->executable || !files_gather(&image->files, recipe->with, error)) {
        image_release(image);
        return NULL;
    }
    for (const char *const *argument = recipe->arguments; *argument; argument++)
        buffer_append(&image->arguments, *argument, strlen(*argument) + 1);
    buffer_append(&image->tape.held, recipe->input_bytes, recipe->input_size);
    image->digest = hash_extend(files_digest(&image->files), image->executable->file.bytes,
                                image->executable->file.size);
    return image;
}

struct image *image_retain(struct image *image) {
    image->references++;
    return image;
}

void image_release(struct image *image) {
    if (--image->references)
        return;
    if (image->executable)
        executable_close(image->executable);
    files_free(&image->files);
    buffer_free(&image->arguments);
    buffer_free(&image->tape.held);
    free(image->warnings.items);
    free(image);
}
