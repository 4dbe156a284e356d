// A page with a possible trap site keeps its bytes, but loses the right to be executed. When the
// guest jumps there, it is single-stepped. So data is read unharmed, and a site that execution
// reaches is proved to be code. Stepping is slow, so after STEPS_PER_PAGE steps that have not
// reached them, the page's sites are taken for data and the page is released.
#include "vmm/guests/program/trap_sites.h"

#include "vmm/guests/program/guest.h"
#include "vmm/guests/program/sites.h"
#include "vmm/guests/program/traps.h"

enum { STEPS_PER_PAGE = 20000 };

static struct site *first_site_from(const struct executable *executable, uint64_t address) {
    return executable->sites.items + count_keys_up_to(executable->sites.items,
                                                      executable->sites.count, sizeof(struct site),
                                                      address - 1);
}

static bool is_before_end(const struct executable *executable, const struct site *site) {
    return site < executable->sites.items + executable->sites.count;
}

static bool is_undecided(struct machine *machine, const struct site *site) {
    size_t size;
    uint8_t opcode;
    return !site->is_certain && site->steps_spent < STEPS_PER_PAGE &&
           guest_read(machine, site->address, &opcode, 1, 0) &&
           (opcode == *executable_bytes(program_image(machine->image)->executable, site->address,
                                        &size) ||
            (program_local(machine)->hidden_code && opcode == OPCODE_INT3));
}

static struct site *undecided_site_in(struct machine *machine, uint64_t start, uint64_t size) {
    const struct executable *executable = program_image(machine->image)->executable;
    if (!executable->sites.count || !start)
        return NULL;
    for (struct site *site = first_site_from(executable, start);
         is_before_end(executable, site) && site->address - start < size; site++)
        if (is_undecided(machine, site))
            return site;
    return NULL;
}

bool trap_sites_guard_page(struct machine *machine, uint64_t page) {
    // An engine that counts instructions decodes each one itself, and needs no guard.
    return !machine->engine->operations->counts_instructions &&
           !program_local(machine)->is_stepping_sites &&
           undecided_site_in(machine, page * PAGE_BYTES, PAGE_BYTES);
}

static void remap_page_of(struct machine *machine, uint64_t address) {
    machine->engine->operations->remap(machine->engine, address / PAGE_BYTES,
                                       address / PAGE_BYTES + 1);
}

static void remap_possible_sites(struct machine *machine) {
    const struct executable *executable = program_image(machine->image)->executable;
    for (size_t i = 0; i < executable->sites.count; i++)
        if (!executable->sites.items[i].is_certain)
            remap_page_of(machine, executable->sites.items[i].address);
}

// The counts of steps are in the image, which all branches share, so a restore resets them.
// Otherwise repeated runs would add up to a release, and the hundredth would execute an instruction
// that the first had trapped.
void trap_sites_remap(struct machine *machine) {
    struct executable *executable = program_image(machine->image)->executable;
    if (!machine->engine->operations->counts_instructions)
        sites_find(executable);
    for (size_t i = 0; i < executable->sites.count; i++)
        if (executable->sites.items[i].steps_spent < STEPS_PER_PAGE)
            executable->sites.items[i].steps_spent = 0;
    remap_possible_sites(machine);
}

// This includes sites that have been taken for data, so that an engine that does trap one reaches
// the same state.
static bool is_possible_site(const struct machine *machine, const struct decoded *decoded) {
    struct executable *executable = program_image(machine->image)->executable;
    sites_find(executable);
    if (!executable->sites.count || !instruction_leaks(decoded))
        return false;
    const struct site *site = first_site_from(executable, trap_opcode_address(decoded));
    return is_before_end(executable, site) && site->address == trap_opcode_address(decoded) &&
           !site->is_certain;
}

void trap_sites_confirm(struct machine *machine, const struct decoded *decoded) {
    if (!traps_are_planted(machine) || !is_possible_site(machine, decoded))
        return;
    first_site_from(program_image(machine->image)->executable, trap_opcode_address(decoded))
        ->steps_spent = 0;
    trap_plant(machine, trap_opcode_address(decoded));
    remap_page_of(machine, trap_opcode_address(decoded));
}

static void set_stepping(struct machine *machine, bool stepping) {
    program_local(machine)->is_stepping_sites = stepping;
    remap_possible_sites(machine);
}

// Counts a step against the undecided sites on the pages of the instruction at `rip`. Returns false
// if there are none.
static bool spend_step(struct machine *machine, uint64_t rip) {
    uint64_t start = page_floor(rip), end = page_ceiling(rip + MAX_INSTRUCTION_BYTES);
    bool spent = false;
    for (struct site *site; (site = undecided_site_in(machine, start, end - start));
         start = site->address + 1) {
        site->steps_spent++;
        spent = true;
    }
    return spent;
}

static bool step_while_guarded(struct machine *machine, struct cpu *cpu, bool single_step,
                               struct engine_exit *exit, struct error *error) {
    struct decoded decoded;
    do {
        if (trap_decode(machine, cpu->rip, &decoded) && is_possible_site(machine, &decoded)) {
            *exit = (struct engine_exit){.kind = EXIT_EXCEPTION, .vector = VECTOR_INVALID_OPCODE};
            return true;
        }
        if (!machine->engine->operations->run(machine->engine, cpu, 1, exit, error))
            return false;
    } while (exit->kind == EXIT_STEPPED && !single_step && spend_step(machine, cpu->rip));
    return true;
}

// This includes sites that have been taken for data, because another branch may have released the
// page since this machine mapped it.
static bool holds_possible_site(const struct executable *executable, uint64_t page_address) {
    for (size_t i = 0; i < executable->sites.count; i++)
        if (!executable->sites.items[i].is_certain &&
            page_floor(executable->sites.items[i].address) == page_address)
            return true;
    return false;
}

bool trap_sites_execute(struct machine *machine, uint64_t limit, struct engine_exit *exit,
                        struct error *error) {
    struct cpu *cpu = &current_thread(machine_process(machine))->cpu;
    bool single_step = limit == 1;
    for (;;) {
        if (!machine->engine->operations->run(machine->engine, cpu, limit, exit, error))
            return false;
        bool is_fetch_fault = exit->kind == EXIT_EXCEPTION && exit->vector == VECTOR_PAGE_FAULT &&
                              exit->access == RIGHT_EXECUTE;
        if (!is_fetch_fault || machine->engine->operations->counts_instructions ||
            !holds_possible_site(program_image(machine->image)->executable,
                                 page_floor(exit->address)))
            return true;
        spend_step(machine, cpu->rip);
        set_stepping(machine, true);
        bool ran = step_while_guarded(machine, cpu, single_step, exit, error);
        set_stepping(machine, false);
        if (!ran || exit->kind != EXIT_STEPPED || single_step)
            return ran;
    }
}
