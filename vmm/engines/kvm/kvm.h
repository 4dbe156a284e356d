// The `kvm` engine: a program guest runs in ring 3 on the host CPU.
#pragma once

#include "vmm/engines/engine.h"

// /dev/kvm and what it can do; shared by all machines. DEJAVM_KVM_DEVICE names another device, and
// DEJAVM_KVM_DIRTY=bitmap declines the dirty ring.
struct kvm_device;

// NULL, with `error` filled, if this host has no usable KVM.
struct kvm_device *kvm_device_open(struct error *error);
void kvm_device_close(struct kvm_device *device);
bool kvm_device_has_dirty_ring(const struct kvm_device *device);

struct engine *kvm_engine_create(const struct kvm_device *device, struct store *store,
                                 struct error *error);
