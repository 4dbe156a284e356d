#include "vmm/probes/survey.h"

#include "vmm/base/allocate.h"
#include "vmm/engines/watch.h"
#include "vmm/guests/linux/guest.h"
#include "vmm/guests/program/guest.h"
#include "vmm/machine/access.h"
#include "vmm/memory/index.h"

#include <stdlib.h>
#include <sys/syscall.h>

enum role { ROLE_NONE, ROLE_READS, ROLE_WRITES, ROLE_CALLS, ROLE_FOLLOWS_CALL };

// A spot is one instruction as run by one thread. Of the times that it has run, one is kept, by
// reservoir sampling.
struct spot {
    uint64_t address;
    uint32_t thread; // an index
    uint8_t role;
    uint8_t base, index, scale; // of its memory operand; a register is GPR_COUNT or more if unused
    uint64_t displacement;
    uint64_t visits, position, target;
    uint32_t word; // that this visit used, counted from 1
};

struct word {
    uint64_t place; // physical in Linux, so that processes meet
    uint32_t thread;
    bool is_shared, is_written;
};

struct survey {
    struct watch watch;
    struct machine *machine;
    uint64_t random, steps_left, wanted_target;
    bool awaits_command; // Linux's init has not yet executed it
    bool has_company;    // there is more than one thread or process
    bool follows_call;
    uint32_t thread; // that made the last step
    struct {
        uint64_t *items; // in Linux, a hash of the address space and the thread's own data
        size_t count, capacity;
    } threads;
    struct {
        struct spot *items;
        size_t count, capacity;
    } spots;
    struct {
        struct word *items;
        size_t count, capacity;
    } words;
    struct index spots_by_address, words_by_place;
};

static uint32_t tag_of(uint64_t value) {
    return value * 0x9e3779b97f4a7c15 >> 32;
}

static void find_thread(struct survey *survey, const struct cpu *registers) {
    struct machine *machine = survey->machine;
    uint64_t name = machine_is_linux(machine)
                        ? machine_pc(machine)->system.cr3 * 0x9e3779b97f4a7c15 ^ registers->fs_base
                        : current_thread(machine_process(machine))->number;
    if (survey->threads.count && survey->threads.items[survey->thread] == name)
        return;
    for (survey->thread = 0; survey->thread < survey->threads.count; survey->thread++)
        if (survey->threads.items[survey->thread] == name)
            return;
    APPEND(survey->threads, name);
}

static void classify(struct machine *machine, struct spot *spot) {
    uint8_t bytes[MAX_INSTRUCTION_BYTES];
    struct decoded decoded;
    if (!decode(&decoded, spot->address, bytes, guest_fetch(machine, spot->address, bytes)) ||
        decoded.info.mnemonic == ZYDIS_MNEMONIC_NOP)
        return;
    if (decoded.info.mnemonic == ZYDIS_MNEMONIC_SYSCALL)
        spot->role = ROLE_CALLS;
    for (unsigned i = 0; i < decoded.info.operand_count && !spot->role; i++) {
        const ZydisDecodedOperand *operand = &decoded.operands[i];
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY ||
            operand->mem.type != ZYDIS_MEMOP_TYPE_MEM || operand->mem.base == ZYDIS_REGISTER_RSP ||
            operand->mem.segment == ZYDIS_REGISTER_FS)
            continue;
        spot->role = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? ROLE_WRITES : ROLE_READS;
        spot->base = gpr_index(operand->mem.base);
        spot->index = gpr_index(operand->mem.index);
        spot->scale = operand->mem.scale;
        spot->displacement = operand->mem.disp.value +
                             (operand->mem.base == ZYDIS_REGISTER_RIP ? decoded_end(&decoded) : 0);
    }
}

static struct spot *find_spot(struct survey *survey, uint64_t address) {
    uint32_t tag = tag_of(address + ((uint64_t)survey->thread << 48));
    size_t probes = 0;
    for (uint32_t id; (id = index_next(&survey->spots_by_address, tag, &probes));) {
        struct spot *spot = &survey->spots.items[id - 1];
        if (spot->address == address && spot->thread == survey->thread)
            return spot;
    }
    struct spot spot = {.address = address, .thread = survey->thread};
    classify(survey->machine, &spot);
    APPEND(survey->spots, spot);
    index_insert(&survey->spots_by_address, tag, survey->spots.count);
    return &survey->spots.items[survey->spots.count - 1];
}

static uint32_t find_word(struct survey *survey, uint64_t place) {
    size_t probes = 0;
    for (uint32_t id; (id = index_next(&survey->words_by_place, tag_of(place), &probes));)
        if (survey->words.items[id - 1].place == place)
            return id;
    APPEND(survey->words, (struct word){.place = place, .thread = survey->thread});
    index_insert(&survey->words_by_place, tag_of(place), survey->words.count);
    return survey->words.count;
}

static uint64_t target_of(const struct spot *spot, const struct cpu *registers) {
    uint64_t address = spot->displacement +
                       (spot->base < GPR_COUNT ? registers->gpr[spot->base] : 0) +
                       (spot->index < GPR_COUNT ? registers->gpr[spot->index] * spot->scale : 0);
    return address - address % sizeof(uint64_t);
}

// 0 if the page is absent, in which case the instruction will be seen again.
static uint32_t use_word(struct survey *survey, const struct spot *spot, uint64_t place) {
    struct engine *engine = survey->machine->engine;
    if (engine->board && !engine->operations->translate(engine, place, &place))
        return 0;
    uint32_t id = find_word(survey, place / sizeof(uint64_t));
    struct word *word = &survey->words.items[id - 1];
    word->is_shared |= word->thread != survey->thread;
    word->is_written |= spot->role == ROLE_WRITES;
    return id;
}

static void look(struct survey *survey, const struct cpu *registers) {
    find_thread(survey, registers);
    struct spot *spot = find_spot(survey, registers->rip);
    if (survey->follows_call && !spot->role)
        spot->role = ROLE_FOLLOWS_CALL;
    survey->follows_call = spot->role == ROLE_CALLS;
    bool uses_memory = spot->role == ROLE_READS || spot->role == ROLE_WRITES;
    uint64_t target = uses_memory ? target_of(spot, registers) : 0;
    if (survey->wanted_target && (target != survey->wanted_target || survey->thread == 0))
        return;
    uint32_t word = uses_memory ? use_word(survey, spot, target) : 0;
    if (spot->role && (word || !uses_memory) &&
        random_below(&survey->random, ++spot->visits) == 0) {
        spot->position = survey->machine->progress.instructions;
        spot->word = word;
        spot->target = target;
    }
}

static void see_call(struct survey *survey, uint64_t number) {
    if (survey->awaits_command)
        survey->awaits_command = number != SYS_execve;
    else if (number == SYS_clone || number == SYS_clone3 || number == SYS_fork ||
             number == SYS_vfork)
        survey->has_company = survey->follows_call = true;
}

// While there is only one thread, and inside the kernel, the guest runs at full speed.
static void notice(struct watch *watch, enum watch_event event, const struct cpu *registers) {
    struct survey *survey = (struct survey *)watch;
    if (event == WATCH_SYSCALL)
        see_call(survey, registers->gpr[RAX]);
    if (!machine_is_linux(survey->machine))
        survey->has_company = machine_process(survey->machine)->thread_count > 1;
    watch->wants_look =
        survey->has_company && survey->steps_left &&
        (event == WATCH_ENTERED || (event == WATCH_LOOK && registers->rip < USER_ADDRESS_END));
    if (watch->wants_look && event == WATCH_LOOK) {
        survey->steps_left--;
        look(survey, registers);
    }
}

struct survey *survey_start(struct machine *machine, uint64_t seed, uint64_t steps, uint64_t word) {
    struct survey *survey = allocate(sizeof *survey);
    bool is_new = machine_is_linux(machine) && !pc_has_job(machine_pc(machine));
    *survey = (struct survey){.watch = {.notice = notice},
                              .machine = machine,
                              .random = seed,
                              .steps_left = steps,
                              .wanted_target = word,
                              .awaits_command = is_new,
                              .has_company = !is_new};
    if (word) {
        machine_synchronise(machine);
        find_thread(survey, machine_cpu(machine)); // This gives the current thread the index 0.
    }
    machine->engine->watch = &survey->watch;
    return survey;
}

bool survey_is_full(const struct survey *survey) {
    return !survey->steps_left;
}

static bool is_candidate(const struct survey *survey, const struct spot *spot, bool must_contest) {
    const struct word *word = spot->word ? &survey->words.items[spot->word - 1] : NULL;
    return must_contest ? word && word->is_shared && word->is_written : spot->visits > 0;
}

// In both steps, the nth candidate replaces the one so far with a chance of 1 in n.
static const struct spot *choose(struct survey *survey, uint64_t address, bool must_contest) {
    struct {
        const struct spot *spot;
        uint64_t candidates;
    } *by_thread = allocate((survey->threads.count + 1) * sizeof *by_thread);
    for (size_t i = 0; i < survey->spots.count; i++) {
        const struct spot *spot = &survey->spots.items[i];
        if ((!address || spot->address == address) && is_candidate(survey, spot, must_contest) &&
            random_below(&survey->random, ++by_thread[spot->thread].candidates) == 0)
            by_thread[spot->thread].spot = spot;
    }
    const struct spot *chosen = NULL;
    for (size_t i = 0, candidates = 0; i < survey->threads.count; i++)
        if (by_thread[i].spot && random_below(&survey->random, ++candidates) == 0)
            chosen = by_thread[i].spot;
    free(by_thread);
    return chosen;
}

bool survey_finish(struct survey *survey, uint64_t address, struct survey_choice *choice) {
    enum { ONE_UNCONTESTED_IN = 4 };
    const struct spot *spot =
        choose(survey, address, random_below(&survey->random, ONE_UNCONTESTED_IN) > 0);
    spot = spot ? spot : choose(survey, address, false);
    bool is_found = spot;
    if (is_found)
        *choice = (struct survey_choice){spot->position, survey->threads.items[spot->thread],
                                         spot->address, spot->target};
    survey->machine->engine->watch = NULL;
    free(survey->threads.items);
    free(survey->spots.items);
    free(survey->words.items);
    index_free(&survey->spots_by_address);
    index_free(&survey->words_by_place);
    free(survey);
    return is_found;
}
