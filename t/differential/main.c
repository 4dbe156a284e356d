// The differential test: every user-mode instruction form of the model, on the host's CPU and on
// the interpreter and the translator. It prints TAP, a line for each mnemonic.
//
// Each form runs the same number of rounds, and a trial depends only on the seed, the form and the
// round, so one mismatch can be repeated alone.
#include "t/differential/coverage.h"
#include "t/differential/generate.h"
#include "t/differential/interpreted.h"
#include "t/differential/native.h"
#include "t/differential/report.h"
#include "t/differential/undefined.h"
#include "vmm/base/allocate.h"
#include "vmm/base/random.h"
#include "vmm/cpu/leaking.h"
#include "vmm/cpu/model.h"
#include "vmm/engines/interp/instruction.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct test {
    const char *program, *only;
    uint64_t cases, seed, first_round, rounds, shown;
    unsigned points, failed_points;
    uint64_t trials, faults;
    struct interpreter *interpreter, *translator;
    uint8_t background[DATA_BYTES];
    struct trial trial;
    struct snapshot native, interpreted, translated;
};

static _Noreturn void usage(const char *program) {
    fprintf(stderr,
            "usage: %s [--cases N] [--seed N] [--only NAME,...] [--round N] [--show N]\n"
            "  --cases  at least so many trials, spread evenly over the forms (300000)\n"
            "  --only   these mnemonics or ISA sets, as Zydis names them: fadd,SSE2,X87\n"
            "  --round  just this trial of each form\n"
            "  --show   so many mismatches for each mnemonic (1)\n",
            program);
    exit(2);
}

static uint64_t parse_number(const char *program, const char *text) {
    char *end;
    uint64_t number = strtoull(text, &end, 0);
    if (end == text || *end || *text == '-')
        usage(program);
    return number;
}

static void parse_options(struct test *test, int count, char **arguments) {
    static const struct option options[] = {{"cases", true, NULL, 'c'}, {"seed", true, NULL, 's'},
                                            {"only", true, NULL, 'o'},  {"round", true, NULL, 'r'},
                                            {"show", true, NULL, 'w'},  {0}};
    for (int option; (option = getopt_long(count, arguments, "", options, NULL)) != -1;) {
        if (option == 'c')
            test->cases = parse_number(test->program, optarg);
        else if (option == 's')
            test->seed = parse_number(test->program, optarg);
        else if (option == 'o')
            test->only = optarg;
        else if (option == 'w')
            test->shown = parse_number(test->program, optarg);
        else if (option == 'r')
            test->first_round = parse_number(test->program, optarg), test->rounds = 1;
        else
            usage(test->program);
    }
    if (optind != count || !test->cases)
        usage(test->program);
}

static bool is_name_in(const char *name, const char *list) {
    size_t length = strcspn(list, ",");
    if (length == strlen(name) && !strncasecmp(list, name, length))
        return true;
    return list[length] && is_name_in(name, list + length + 1);
}

static const char *name_of(const struct form *form) {
    return ZydisMnemonicGetString(form->shape.mnemonic);
}

static bool is_selected(const struct test *test, const struct form *form) {
    const char *set = ZydisISASetGetString(form->example.info.meta.isa_set);
    return is_expected_in_model(&form->example, true) &&
           (!test->only || is_name_in(name_of(form), test->only) || is_name_in(set, test->only));
}

static void print_point(struct test *test, bool is_good, const char *description) {
    printf("%sok %u - %s\n", is_good ? "" : "not ", ++test->points, description);
    test->failed_points += !is_good;
}

static bool run_trial(struct test *test, const struct form *form, uint64_t round) {
    struct hash start = {test->seed, round};
    uint64_t stream = hash_extend(start, &form->shape, sizeof form->shape).low;
    if (!generate_trial(&test->trial, form, stream, test->background)) {
        report_instruction("cannot make a trial", &form->example);
        printf("Bail out!\n");
        exit(EXIT_FAILURE);
    }
    native_run(&test->trial, &test->native);
    interpreter_run(test->interpreter, &test->trial, &test->interpreted);
    interpreter_run(test->translator, &test->trial, &test->translated);
    // Nothing is undefined between these two.
    if (!snapshots_equal(&test->translated, &test->interpreted)) {
        printf("# the translator, shown as native below, differs from the interpreter\n");
        test->native = test->translated;
        return false;
    }
    forgive_undefined(&test->trial, &test->native, &test->interpreted);
    test->trials++;
    test->faults += test->native.vector != NO_EXCEPTION;
    return snapshots_equal(&test->native, &test->interpreted);
}

static void run_form(struct test *test, const struct form *form, uint64_t *mismatches) {
    for (uint64_t i = 0; i < test->rounds; i++) {
        if (run_trial(test, form, test->first_round + i) || ++*mismatches > test->shown)
            continue;
        report_mismatch(&test->trial, &test->native, &test->interpreted);
        printf("#   again: %s --only %s --seed %" PRIu64 " --round %" PRIu64 "\n", test->program,
               name_of(form), test->seed, test->first_round + i);
    }
}

static void run_mnemonic(struct test *test, const struct form *first, const struct form *end) {
    uint64_t mismatches = 0, forms = 0, exempt = 0;
    const char *reason = NULL;
    char text[200];
    for (const struct form *form = first; form < end; form++) {
        if (!is_selected(test, form))
            continue;
        if (exemption(&form->example))
            reason = exemption(&form->example), exempt++;
        else
            run_form(test, form, &mismatches), forms++;
    }
    snprintf(text, sizeof text, "%s: %" PRIu64 " forms, %" PRIu64 " mismatches", name_of(first),
             forms, mismatches);
    if (forms)
        print_point(test, !mismatches, text);
    if (exempt)
        printf("# exempt: %s, %" PRIu64 " forms: %s\n", name_of(first), exempt, reason);
}

static bool raises_invalid_opcode(struct test *test, struct interpreter *interpreter,
                                  const struct form *form) {
    struct trial *trial = &test->trial;
    memset(trial->bytes, 0, sizeof trial->bytes);
    encoding_write(&form->encodings.items[0], 0, trial->bytes);
    trial->decoded = form->example;
    trial->before = (struct snapshot){.rip = INSTRUCTION_ADDRESS, .flags = FLAG_FIXED | FLAG_IF};
    interpreter_run(interpreter, trial, &test->interpreted);
    return test->interpreted.vector == VECTOR_INVALID_OPCODE &&
           test->interpreted.rip == INSTRUCTION_ADDRESS;
}

// None of these runs natively.
static bool others_are_refused(struct test *test, const struct forms *forms, bool is_v3) {
    struct interpreter *interpreter = interpreter_create(false, is_v3),
                       *translator = interpreter_create(true, is_v3);
    bool is_good = true;
    for (const struct form *form = forms->items; form < forms->items + forms->count; form++)
        if ((!model_has(&form->example, is_v3) || instruction_leaks(&form->example)) &&
            !(raises_invalid_opcode(test, interpreter, form) &&
              raises_invalid_opcode(test, translator, form))) {
            report_instruction("no #UD", &form->example);
            is_good = false;
        }
    interpreter_destroy(interpreter);
    interpreter_destroy(translator);
    return is_good;
}

static void run_forms(struct test *test, const struct forms *forms) {
    const struct form *end = forms->items + forms->count;
    uint64_t selected = 0;
    for (const struct form *form = forms->items; form < end; form++)
        selected += is_selected(test, form) && !exemption(&form->example);
    print_point(test, selected, "there are forms to run");
    if (selected && !test->rounds)
        test->rounds = (test->cases - 1) / selected + 1;
    for (const struct form *first = forms->items, *next = first; first < end; first = next) {
        while (next < end && next->shape.mnemonic == first->shape.mnemonic)
            next++;
        run_mnemonic(test, first, next);
    }
    printf("# %" PRIu64 " forms, %" PRIu64 " cases, of which %" PRIu64 " fault\n", selected,
           test->trials, test->faults);
}

int main(int count, char **arguments) {
    static struct test test = {.cases = 300000, .seed = 1, .shown = 1};
    test.program = arguments[0];
    parse_options(&test, count, arguments);
    setvbuf(stdout, NULL, _IOLBF, 0);
    uint64_t stream = random_stream(test.seed, "background");
    random_fill(&stream, test.background, sizeof test.background);
    test.trial.fs_base = native_prepare();
    test.interpreter = interpreter_create(false, true);
    test.translator = interpreter_create(true, true);
    struct forms forms = forms_enumerate();
    if (!test.only) {
        print_point(&test, every_mnemonic_is_known(&forms), "every mnemonic is accounted for");
        for (int is_v3 = 0; is_v3 < 2; is_v3++) {
            print_point(&test, model_is_as_expected(&forms, is_v3), model_name(is_v3));
            print_point(&test, others_are_refused(&test, &forms, is_v3),
                        "what leaks or is outside that model raises an invalid opcode");
        }
    }
    run_forms(&test, &forms);
    printf("1..%u\n", test.points);
    forms_free(&forms);
    interpreter_destroy(test.interpreter);
    interpreter_destroy(test.translator);
    return test.failed_points ? EXIT_FAILURE : EXIT_SUCCESS;
}
