#include "vmm/host.h"

void host_start(struct host *host) {
    *host = (struct host){.store = store_create()};
}

void host_finish(struct host *host) {
    if (host->kvm)
        kvm_device_close(host->kvm);
    store_destroy(host->store);
}

const struct kvm_device *host_kvm(struct host *host, struct error *error) {
    if (!host->kvm)
        host->kvm = kvm_device_open(error);
    return host->kvm;
}

struct engine *host_create_engine(struct host *host, const char *name, struct error *error) {
    if (strcmp(name, "auto") != 0 && strcmp(name, "kvm") != 0) {
        fail(error, "this version has no %s engine; use kvm", name);
        return NULL;
    }
    const struct kvm_device *device = host_kvm(host, error);
    return device ? kvm_engine_create(device, host->store, error) : NULL;
}
