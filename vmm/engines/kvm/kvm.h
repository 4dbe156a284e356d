// The `kvm` engine runs a program guest on the host's CPU, in ring 3 of a KVM virtual machine. It
// cannot count instructions, and does not run Linux guests.
#pragma once

#include "vmm/engines/engine.h"

// The open /dev/kvm and its capabilities, which all machines share. The environment variable
// DEJAVM_KVM_DEVICE names another device, and DEJAVM_KVM_DIRTY=bitmap tracks dirty pages with KVM's
// bitmap even if it offers a ring.
struct kvm_device;

// NULL, with `error` filled, if this host has no usable KVM.
struct kvm_device *kvm_device_open(struct error *error);
void kvm_device_close(struct kvm_device *device);
bool kvm_device_has_dirty_ring(const struct kvm_device *device);

struct engine *kvm_engine_create(const struct kvm_device *device, struct store *store,
                                 struct error *error);
