#include "vmm/machine/digests.h"

#include "vmm/machine/snapshot.h"

struct digest image_files_digest(struct image *image) {
    if (!image->has_files_digest) {
        struct digester digester;
        digester_start(&digester, image->guest->image->name);
        image->guest->image->digest(image, &digester);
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
    digester_add_buffer(&digester, &snapshot->fields);
    // Audit traces from before there were parts must keep their digests.
    if (snapshot->image->parts)
        digester_add_number(&digester, snapshot->image->parts);
    return digester_finish(&digester);
}
