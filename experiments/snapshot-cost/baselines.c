// baselines PAGES STRIDE SECONDS [METHOD SCATTERED COUNT]...: other ways to snapshot the workload.
//
// Each triple is a case. It is repeated for about SECONDS after a warm-up, and each round prints
//     case snapshot_s restore_s cycle_s bytes_held
// with -1 for what the method does not have. All methods except fork are told at no cost which
// pages changed, and keep their copies in huge pages that the warm-up has already touched.
#include "experiments/snapshot-cost/workload.h"
#include "vmm/base/allocate.h"
#include "vmm/base/bytes.h"
#include "vmm/base/error.h"

#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MIN_ROUNDS = 5, MAX_ROUNDS = 1001, MAX_CHANGES = 65536 };

struct sample {
    double snapshot_s, restore_s, bytes;
};

struct bench {
    struct workload workload;
    struct page *copies; // page n of the base snapshot is copy n + 1; copy 0 is zeros
    uint32_t *references, *unused, unused_count;
    uint32_t *base, *current, *snapshot; // for each page, the copy that holds it
    struct hash *hashes;
};

static double now_s(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static uint64_t written_pages(const struct bench *bench) {
    return bench->workload.pages / bench->workload.stride;
}

static void make_room(struct bench *bench) {
    const uint64_t copies = 1 + written_pages(bench) + MAX_CHANGES;
    bench->copies = map_pages(copies, MADV_HUGEPAGE);
    madvise(bench->copies, copies * sizeof(struct page), MADV_DONTFORK);
    bench->hashes = allocate(MAX_CHANGES * sizeof(struct hash));
}

// This doubles the memory in use, so it waits for the first method that needs it.
static void take_base(struct bench *bench) {
    const struct workload *workload = &bench->workload;
    uint64_t copies = 1 + written_pages(bench) + MAX_CHANGES;
    bench->references = allocate(copies * sizeof(uint32_t));
    bench->unused = allocate(MAX_CHANGES * sizeof(uint32_t));
    bench->base = allocate(workload->pages * sizeof(uint32_t));
    bench->snapshot = allocate(workload->pages * sizeof(uint32_t));
    for (uint64_t i = 0; i < written_pages(bench); i++) {
        bench->copies[i + 1] = workload->memory[i * workload->stride];
        bench->references[i + 1] = 1;
        bench->base[i * workload->stride] = i + 1;
    }
    bench->current = duplicate(bench->base, workload->pages * sizeof(uint32_t));
    while (bench->unused_count < MAX_CHANGES)
        bench->unused[bench->unused_count++] = --copies;
}

// This is the least that any hashed snapshot must do: it copies and hashes each changed page.
static struct sample copy_and_hash(struct bench *bench, struct order order) {
    struct page *spare = bench->copies + 1 + written_pages(bench);
    workload_dirty(&bench->workload, order);
    double began = now_s();
    for (uint64_t i = 0; i < order.count; i++) {
        spare[i] = bench->workload.memory[changed_page(&bench->workload, order, i)];
        bench->hashes[i] = hash_bytes(&spare[i], sizeof *spare);
    }
    return (struct sample){now_s() - began, -1, (double)(order.count * sizeof *spare)};
}

// To need less memory, this overwrites the base with the snapshot and restores from that copy. It
// moves as many bytes as it would with a separate copy.
static struct sample copy_everything(struct bench *bench, struct order order) {
    if (bench->workload.stride != 1) {
        fputs("baselines: a full copy needs a stride of 1\n", stderr);
        exit(2);
    }
    size_t size = bench->workload.pages * sizeof(struct page);
    workload_dirty(&bench->workload, order);
    double began = now_s();
    memcpy(bench->copies + 1, bench->workload.memory, size);
    double saved = now_s();
    memcpy(bench->workload.memory, bench->copies + 1, size);
    return (struct sample){saved - began, now_s() - saved, (double)size};
}

static void save_table(struct bench *bench, struct order order) {
    for (uint64_t i = 0; i < order.count; i++) {
        uint64_t page = changed_page(&bench->workload, order, i);
        bench->current[page] = bench->unused[--bench->unused_count];
        bench->copies[bench->current[page]] = bench->workload.memory[page];
    }
    memcpy(bench->snapshot, bench->current, bench->workload.pages * sizeof(uint32_t));
    for (uint64_t page = 0; page < bench->workload.pages; page++)
        if (bench->snapshot[page])
            bench->references[bench->snapshot[page]]++;
}

static void restore_table(struct bench *bench) {
    for (uint64_t page = 0; page < bench->workload.pages; page++)
        if (bench->current[page] != bench->base[page]) {
            bench->current[page] = bench->base[page];
            bench->workload.memory[page] = bench->copies[bench->base[page]];
        }
}

static void delete_table(struct bench *bench) {
    for (uint64_t page = bench->workload.pages; page--;)
        if (bench->snapshot[page] && --bench->references[bench->snapshot[page]] == 0)
            bench->unused[bench->unused_count++] = bench->snapshot[page];
}

// A snapshot is a flat table of pages, each shared by a reference count.
static struct sample count_references(struct bench *bench, struct order order) {
    workload_dirty(&bench->workload, order);
    double began = now_s();
    save_table(bench, order);
    double saved = now_s();
    restore_table(bench);
    double restored = now_s();
    delete_table(bench);
    uint64_t bytes = bench->workload.pages * sizeof(uint32_t) + order.count * sizeof(struct page);
    return (struct sample){saved - began, restored - saved, (double)bytes};
}

// The parent process serves as the snapshot, and ending the child restores it.
static struct sample fork_and_exit(struct bench *bench, struct order order) {
    static double *finished; // when the child finished starting, and writing
    if (!finished)
        finished = mmap(NULL, 2 * sizeof *finished, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (finished == MAP_FAILED)
        fatal_errno("cannot map a shared page");
    double began = now_s();
    pid_t child = fork();
    if (child == 0) {
        finished[0] = now_s();
        workload_dirty(&bench->workload, order);
        finished[1] = now_s();
        _exit(0);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
        fatal_errno("the fork baseline failed");
    return (struct sample){finished[0] - began, now_s() - finished[1], -1};
}

typedef struct sample method(struct bench *bench, struct order order);

static method *find_method(const char *name) {
    static const struct {
        const char *name;
        method *run;
    } methods[] = {{"floor", copy_and_hash},
                   {"copy", copy_everything},
                   {"counts", count_references},
                   {"fork", fork_and_exit}};
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (strcmp(methods[i].name, name) == 0)
            return methods[i].run;
    return NULL;
}

static void measure(struct bench *bench, int number, method *run, struct order order,
                    double seconds) {
    run(bench, order);
    double end = now_s() + seconds;
    for (int round = 0; round < MIN_ROUNDS || (round < MAX_ROUNDS && now_s() < end); round++) {
        order.stamp++;
        double began = now_s();
        struct sample sample = run(bench, order);
        printf("%d %.9f %.9f %.9f %.0f\n", number, sample.snapshot_s, sample.restore_s,
               now_s() - began, sample.bytes);
    }
}

static int usage(void) {
    fputs("usage: baselines PAGES STRIDE SECONDS [floor|copy|counts|fork 0|1 COUNT]...\n", stderr);
    return 2;
}

int main(int argc, char **argv) {
    if (argc < 4 || argc % 3 != 1)
        return usage();
    static struct bench bench;
    bench.workload = workload_create(argv[1], argv[2]);
    make_room(&bench);
    for (int i = 4; i < argc; i += 3) {
        struct order order = {.count = strtoull(argv[i + 2], NULL, 10),
                              .scattered = argv[i + 1][0] == '1',
                              .stamp = (uint64_t)i * MAX_ROUNDS};
        method *run = find_method(argv[i]);
        if (!run || order.count > min64(MAX_CHANGES, bench.workload.pages))
            return usage();
        if (run == count_references && !bench.base)
            take_base(&bench);
        measure(&bench, i / 3, run, order, strtod(argv[3], NULL));
    }
    return 0;
}
