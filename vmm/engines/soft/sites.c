#include "vmm/engines/soft/sites.h"

#include "vmm/engines/interp/chunks.h"
#include "vmm/engines/interp/window.h"
#include "vmm/engines/soft/translator.h"

#include <ucontext.h>

// A fault that brings a few pages is a strike against its site, and one that brings none is worse.
enum { FEW_PAGES = 4, STRIKES_FOR_NOTHING = 4, MOST_STRIKES = 32 };

static struct translations *watched;
static const int signals[] = {SIGSEGV, SIGBUS};
static struct sigaction earlier_actions[2];

// Sites are in the order of their code.
static struct site *site_at(const uint8_t *code) {
    if (!watched || code < watched->first_translation || code >= watched->hot.at)
        return NULL;
    size_t low = 0;
    for (size_t high = watched->sites.count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (watched->sites.items[middle].code <= code)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &watched->sites.items[low - 1] : NULL;
}

static void catch_fault(int number, siginfo_t *information, void *context) {
    greg_t *rip = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    const struct site *site = information->si_code > 0 ? site_at(window_bytes(*rip)) : NULL;
    if (!site) {
        sigaction(number, &earlier_actions[number == SIGBUS], NULL);
        if (information->si_code <= 0) // It was sent, and so would not come again by itself.
            raise(number);
        return;
    }
    watched->faulted_site = site - watched->sites.items + 1;
    watched->fault_address = chunks_faulting_address((uintptr_t)information->si_addr);
    *rip = (greg_t)site->way_out;
}

void sites_catch_faults(struct translations *translations) {
    watched = translations;
    for (size_t i = 0; i < 2; i++) {
        sigset_t wanted;
        sigemptyset(&wanted);
        sigaddset(&wanted, signals[i]);
        sigprocmask(SIG_UNBLOCK, &wanted, NULL);
        struct sigaction earlier;
        sigaction(
            signals[i],
            &(struct sigaction){.sa_sigaction = catch_fault, .sa_flags = SA_SIGINFO | SA_NODEFER},
            &earlier);
        if (earlier.sa_sigaction != catch_fault)
            earlier_actions[i] = earlier;
    }
}

void sites_forget(const struct translations *translations) {
    if (watched == translations)
        watched = NULL;
}

void sites_follow_up(struct translations *translations, struct interp *cpu) {
    size_t admitted = cpu->claim.wanted ? window_admit(cpu, cpu->claim.wanted) : 0;
    cpu->claim.wanted = 0;
    if (!translations->faulted_site)
        return;
    struct site *site = &translations->sites.items[translations->faulted_site - 1];
    translations->faulted_site = 0;
    window_count_fault();
    if (window_serves(cpu)) {
        chunks_reserve(translations->fault_address);
        admitted += window_admit(cpu, translations->fault_address);
    }
    site->strikes += !admitted ? STRIKES_FOR_NOTHING : admitted < FEW_PAGES;
    if (site->strikes < MOST_STRIKES)
        return;
    site->page->uses_tlb[site->offset / 8] |= 1 << site->offset % 8;
    translation_withdraw(translations, site->page, site->start);
    site->strikes = 0;
}
