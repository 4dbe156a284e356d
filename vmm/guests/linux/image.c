#include "vmm/guests/linux/image.h"

static struct hash hash_after(struct hash earlier, const struct buffer *part) {
    return hash_extend(earlier, part->bytes, part->size);
}

static bool gather(struct image *image, const struct image_recipe *recipe, struct error *error) {
    (void)error;
    const struct linux_recipe *given = recipe->guest_recipe;
    buffer_append(&image->job, given->job.bytes, given->job.size);
    struct hash boot = hash_after((struct hash){0}, &given->kernel);
    boot = hash_after(boot, &given->initramfs);
    linux_image(image)->boot_digest = hash_after(boot, &given->command_line);
    return true;
}

static struct hash hash(const struct image *image) {
    struct hash disk = tree_hash(image->store, image->disk);
    return hash_extend(hash_after(linux_image(image)->boot_digest, &image->job), &disk,
                       sizeof disk);
}

// The kernel, its command line and the initramfs are in the guest's memory, and are digested with
// that.
static void digest(const struct image *image, struct digester *digester) {
    digester_add_digest(digester, store_digest(image->store, TREE_LEVELS, image->disk));
    digester_add_number(digester, image->disk_bytes);
    digester_add_buffer(digester, &image->job);
}

const struct image_kind linux_image_kind = {
    .name = "linux",
    .own_bytes = sizeof(struct linux_image),
    .gather = gather,
    .hash = hash,
    .digest = digest,
};
