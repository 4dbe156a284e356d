// Opens KVM, and asks once what it can do.
#include "vmm/base/allocate.h"
#include "vmm/engines/kvm/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { MAX_CPUID_ENTRIES = 256, MAX_RING_ENTRIES = 65536, LONGEST_PAUSE_MS = 256 };

int kvm_request(int descriptor, unsigned long request) {
    for (unsigned pause_ms = 1;; pause_ms *= 2) {
        int result = ioctl(descriptor, request, 0);
        if (result >= 0 || (errno != EAGAIN && errno != EBUSY && errno != ENOMEM) ||
            pause_ms > LONGEST_PAUSE_MS)
            return result;
        usleep(pause_ms * 1000);
    }
}

static const char *likely_cause(int number) {
    switch (number) {
    case EAGAIN:
        return "KVM needs a thread for each machine, and `ulimit -u` or a container's limit on "
               "processes may be reached";
    case EBUSY:
        return "Another hypervisor, such as VirtualBox or VMware, may hold the CPU's "
               "virtualisation";
    case ENOMEM:
        return "The host's kernel is short of memory or of threads";
    case EMFILE:
        return "Each machine holds two descriptors; close those that are done with";
    default:
        return "`dejavm doctor` tests this host's KVM";
    }
}

bool kvm_fail(struct error *error, const char *what) {
    return fail(error, "%s: %s. %s. `--engine soft` needs no KVM", what, strerror(errno),
                likely_cause(errno));
}

static int extension(const struct kvm_device *device, int capability) {
    int answer = ioctl(device->descriptor, KVM_CHECK_EXTENSION, capability);
    return answer < 0 ? 0 : answer;
}

static void find_dirty_ring(struct kvm_device *device) {
    const char *choice = getenv("DEJAVM_KVM_DIRTY");
    if (choice && strcmp(choice, "bitmap") == 0)
        return;
    device->ring_entries = min64(
        extension(device, KVM_CAP_DIRTY_LOG_RING) / sizeof(struct kvm_dirty_gfn), MAX_RING_ENTRIES);
}

// The vCPU gets the host's table. It is not what the guest is told (the loader traps CPUID), but it
// decides which registers KVM will save and restore.
static bool read_cpuid(struct kvm_device *device, struct error *error) {
    device->cpuid =
        allocate(sizeof *device->cpuid + MAX_CPUID_ENTRIES * sizeof(struct kvm_cpuid_entry2));
    device->cpuid->nent = MAX_CPUID_ENTRIES;
    if (ioctl(device->descriptor, KVM_GET_SUPPORTED_CPUID, device->cpuid))
        return fail_errno(error, "KVM does not describe its CPU");
    device->physical_bytes = UINT64_C(1) << 36;
    for (uint32_t i = 0; i < device->cpuid->nent; i++) {
        const struct kvm_cpuid_entry2 *entry = &device->cpuid->entries[i];
        if (entry->function == 0x80000008)
            device->physical_bytes = UINT64_C(1) << (entry->eax & 0x3f);
        if (entry->function == 0xd && entry->index >= 2 && entry->index < XSAVE_COMPONENTS)
            device->xsave_offsets[entry->index] = entry->ebx;
    }
    return true;
}

static bool inspect(struct kvm_device *device, const char *path, struct error *error) {
    if (device->descriptor < 0)
        return fail(error, "the kvm engine needs %s, which cannot be opened: %s. %s", path,
                    strerror(errno),
                    errno == EACCES
                        ? "Ask to be added to the group that owns it, usually `kvm`"
                        : "Load the KVM module, or turn on (nested) virtualisation for this host");
    if (ioctl(device->descriptor, KVM_GET_API_VERSION, 0) != KVM_API_VERSION)
        return fail(error, "the kvm engine needs %s, which does not answer as a KVM device", path);
    const int wanted = KVM_SYNC_X86_REGS | KVM_SYNC_X86_SREGS;
    if ((extension(device, KVM_CAP_SYNC_REGS) & wanted) != wanted ||
        !extension(device, KVM_CAP_XSAVE))
        return fail(error, "this host's KVM is too old: the kvm engine needs Linux 4.17 or later");
    device->run_bytes = ioctl(device->descriptor, KVM_GET_VCPU_MMAP_SIZE, 0);
    find_dirty_ring(device);
    return read_cpuid(device, error);
}

struct kvm_device *kvm_device_open(struct error *error) {
    const char *path = getenv("DEJAVM_KVM_DEVICE");
    if (!path || !*path)
        path = "/dev/kvm";
    struct kvm_device *device = allocate(sizeof *device);
    device->descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (inspect(device, path, error))
        return device;
    kvm_device_close(device);
    return NULL;
}

void kvm_device_close(struct kvm_device *device) {
    if (device->descriptor >= 0)
        close(device->descriptor);
    free(device->cpuid);
    free(device);
}

bool kvm_device_has_dirty_ring(const struct kvm_device *device) {
    return device->ring_entries > 0;
}
