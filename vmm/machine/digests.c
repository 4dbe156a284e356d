#include "vmm/machine/digests.h"

#include "vmm/machine/snapshot.h"

static void add_buffer(struct digester *digester, const struct buffer *buffer) {
    digester_add_sized(digester, buffer->bytes, buffer->size);
}

// The VMM's segments, sites and symbols all follow from the executable's file.
static void add_program(struct digester *digester, const struct image *image) {
    const struct files *files = &image->files;
    add_buffer(digester, &image->executable->file);
    add_buffer(digester, &image->arguments);
    digester_add_number(digester, files->count);
    for (const struct node *node = files->items; node < files->items + files->count; node++) {
        digester_add_number(digester, node->parent);
        digester_add_number(digester, node->mode);
        digester_add_sized(digester, node->name, strlen(node->name));
        add_buffer(digester, &node->content);
    }
}

// The kernel, its command line and the initramfs are in the guest's memory.
static void add_linux(struct digester *digester, const struct image *image) {
    const struct linux_image *own = &image->linux_image;
    digester_add_digest(digester, store_digest(image->store, TREE_LEVELS, own->disk));
    digester_add_number(digester, own->disk_bytes);
    add_buffer(digester, &own->job);
}

struct digest image_files_digest(struct image *image) {
    if (!image->has_files_digest) {
        struct digester digester;
        bool is_linux = image->guest == &linux_guest;
        digester_start(&digester, is_linux ? "linux" : "program");
        (is_linux ? add_linux : add_program)(&digester, image);
        image->files_digest = digester_finish(&digester);
        image->has_files_digest = true;
    }
    return image->files_digest;
}

struct digest snapshot_digest(const struct snapshot *snapshot) {
    struct digester digester;
    digester_start(&digester, "state");
    digester_add_digest(&digester, image_files_digest(snapshot->image));
    digester_add_number(&digester, snapshot->image->leaks);
    digester_add_number(&digester, snapshot->counts_instructions);
    digester_add_digest(&digester,
                        store_digest(snapshot->host->store, TREE_LEVELS, snapshot->root));
    add_buffer(&digester, &snapshot->fields);
    if (snapshot->image->parts) // stored traces hold the digests of machines that have none
        digester_add_number(&digester, snapshot->image->parts);
    return digester_finish(&digester);
}
