#include "vmm/machine/host.h"

#include "vmm/engines/interp/interp.h"
#include "vmm/engines/soft/soft.h"
#include "vmm/machine/clock.h"
#include "vmm/machine/echo.h"

#include <errno.h>
#include <sys/mman.h>

void host_start(struct host *host) {
    *host = (struct host){.store = store_create(), .started_ns = host_clock_ns(CLOCK_KIND_WALL)};
}

void host_finish(struct host *host) {
    if (host->kvm)
        kvm_device_close(host->kvm);
    if (host->translations)
        translations_destroy(host->translations);
    if (host->echo)
        echo_destroy(host);
    if (host->tree_memo)
        host->destroy_tree_memo(host->tree_memo);
    if (host->coverage)
        munmap(host->coverage, sizeof *host->coverage);
    store_destroy(host->store);
}

const struct kvm_device *host_kvm(struct host *host, struct error *error) {
    if (!host->kvm)
        host->kvm = kvm_device_open(error);
    return host->kvm;
}

struct coverage *host_coverage(struct host *host, struct error *error) {
    if (host->coverage)
        return host->coverage;
    void *memory = mmap(NULL, sizeof *host->coverage, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    if (memory == MAP_FAILED)
        fail(error, "cannot map memory for coverage: %s", strerror(errno));
    else
        host->coverage = memory;
    return host->coverage;
}

struct engine *host_create_engine(struct host *host, const char *name, bool must_count,
                                  struct error *error) {
    bool wants_kvm = strcmp(name, "kvm") == 0;
    if (wants_kvm && must_count) {
        fail(error, "the kvm engine cannot count instructions, which Linux guests, --exact and "
                    "every clock but `exits` need; use the soft engine");
        return NULL;
    }
    if (wants_kvm)
        return host_kvm(host, error) ? kvm_engine_create(host->kvm, host->store, error) : NULL;
    if (strcmp(name, "interp") == 0)
        return interp_engine_create(host->store, &host->ticks);
    if (!host->translations)
        host->translations = translations_create();
    return soft_engine_create(host->translations, host->store, &host->ticks);
}
