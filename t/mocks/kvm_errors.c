// A library for LD_PRELOAD that makes one request to KVM fail, without asking the kernel.
// MOCK_KVM is "REQUEST ERRNO FIRST LAST": the calls from FIRST to LAST fail, counted from 1.
// With REQUEST "signal", a machine whose first KVM_RUN could have met a signal fails for good.
#include <errno.h>
#include <linux/kvm.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool admits_signals(void) {
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    return !sigismember(&blocked, SIGALRM) || !sigismember(&blocked, SIGINT);
}

static int mocked_errno(unsigned long request) {
    static long calls;
    static bool is_broken;
    const char *name = request == KVM_RUN           ? "run"
                       : request == KVM_CREATE_VM   ? "vm"
                       : request == KVM_CREATE_VCPU ? "vcpu"
                                                    : NULL;
    char *setting = getenv("MOCK_KVM"), *rest = setting ? strchr(setting, ' ') : NULL;
    if (!name || !rest)
        return 0;
    long number = strtol(rest, &rest, 10), first = strtol(rest, &rest, 10),
         last = strtol(rest, &rest, 10);
    if (strncmp(setting, "signal", strlen("signal")) == 0 && request == KVM_RUN) {
        is_broken |= ++calls == 1 && admits_signals();
        return is_broken ? (int)number : 0;
    }
    if (strncmp(setting, name, strlen(name)) != 0)
        return 0;
    calls++;
    return calls >= first && calls <= last ? (int)number : 0;
}

int ioctl(int descriptor, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    int number = mocked_errno(request);
    if (!number)
        return (int)syscall(SYS_ioctl, descriptor, request, argument);
    errno = number;
    return -1;
}
