#include "vmm/guests/program/image.h"

static bool gather(struct image *image, const struct image_recipe *recipe, struct error *error) {
    const struct program_recipe *given = recipe->guest_recipe;
    struct program_image *own = program_image(image);
    struct buffer copy = {0};
    buffer_append(&copy, given->executable.bytes, given->executable.size);
    own->executable =
        copy.size ? executable_from(copy, given->path, error) : executable_open(given->path, error);
    if (!own->executable)
        return false;
    nodes_make(&own->files);
    for (const char *const *argument = given->arguments; *argument; argument++)
        buffer_append(&own->arguments, *argument, strlen(*argument) + 1);
    return true;
}

static struct hash hash(const struct image *image) {
    const struct program_image *own = program_image(image);
    const struct buffer *file = &own->executable->file;
    return hash_extend(nodes_digest(&own->files), file->bytes, file->size);
}

// Segments, trap sites and symbols are left out, because they all follow from the executable's
// file.
static void digest(const struct image *image, struct digester *digester) {
    const struct program_image *own = program_image(image);
    const struct nodes *files = &own->files;
    digester_add_buffer(digester, &own->executable->file);
    digester_add_buffer(digester, &own->arguments);
    digester_add_number(digester, files->count);
    for (const struct node *node = files->items; node < files->items + files->count; node++) {
        digester_add_number(digester, node->parent);
        digester_add_number(digester, node->mode);
        digester_add_sized(digester, node->name, strlen(node->name));
        digester_add_buffer(digester, &node->content);
    }
}

static const char *check(const struct image *image) {
    const struct buffer *arguments = &program_image(image)->arguments;
    return !arguments->size || arguments->bytes[arguments->size - 1] ? "its arguments have no end"
                                                                     : NULL;
}

static void release(struct image *image) {
    struct program_image *own = program_image(image);
    if (own->executable)
        executable_close(own->executable);
    nodes_free(&own->files);
    buffer_free(&own->arguments);
}

const struct image_kind program_image_kind = {
    .name = "program",
    .own_bytes = sizeof(struct program_image),
    .gather = gather,
    .hash = hash,
    .digest = digest,
    .check = check,
    .release = release,
};
