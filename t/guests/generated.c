// RDRAND in code made at run time. Each mode first prints the instruction's address.
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>

#include "modes.h"

enum { ROUNDS = 100000000, PAGE = 4096 };

typedef uint64_t function(uint64_t);

#define CODE(text) (text), sizeof(text) - 1
#define RDRAND "\x48\x0f\xc7\xf0"
#define RET "\xc3"
#define COUNT_DOWN "\x48\xff\xcf\x75\xfb" // 1: dec rdi; jnz 1b

static volatile uint64_t sink;

static uint8_t *map(int rights, int leak_offset) {
    uint8_t *page = mmap(NULL, PAGE, rights, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    printf("at %p\n", (void *)(page + leak_offset));
    return page;
}

static uint8_t *map_open(int leak_offset) {
    return map(PROT_READ | PROT_WRITE | PROT_EXEC, leak_offset);
}

static function *emit(uint8_t *page, const char *code, size_t size) {
    memcpy(page, code, size);
    __asm__ volatile("" : : "r"(page) : "memory");
    return (function *)page;
}

static void compute(void) {
    uint64_t state = sink;
    for (long round = 0; round < ROUNDS; round++)
        state = state * 6364136223846793005 + round;
    sink = state;
}

static void loop_inside(void) {
    sink = emit(map_open(5), CODE(COUNT_DOWN RDRAND RET))(500000000);
}

static void rewritten(void) {
    uint8_t *page = map_open(5);
    emit(page, CODE(COUNT_DOWN "\x90\x90\x90\x90" RET))(ROUNDS);
    sink = emit(page, CODE(COUNT_DOWN RDRAND RET))(ROUNDS);
}

static void write_xor_execute(void) {
    uint8_t *page = map(PROT_READ | PROT_WRITE, 0);
    function *leak = emit(page, CODE(RDRAND RET));
    mprotect(page, PAGE, PROT_READ | PROT_EXEC);
    compute();
    sink = leak(0);
}

static void compute_after(void) {
    function *leak = emit(map_open(0), CODE(RDRAND RET));
    compute();
    sink = leak(0);
    compute();
}

static void *leak_in_thread(void *unused) {
    compute_after();
    return unused;
}

static void in_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, leak_in_thread, NULL);
    pthread_join(thread, NULL);
}

// The value is gone before the next system call.
static void heals(void) {
    sink = emit(map_open(0), CODE(RDRAND "\x31\xc0" RET))(0);
}

static void clean(void) {
    sink = emit(map_open(0), CODE(COUNT_DOWN "\x48\x89\xf8" RET))(ROUNDS);
}

int main(int argc, char **argv) {
    static const struct mode modes[] = {MODE(loop_inside),
                                        MODE(rewritten),
                                        MODE(write_xor_execute),
                                        MODE(compute_after),
                                        MODE(in_thread),
                                        MODE(heals),
                                        MODE(clean),
                                        {0}};
    return run_mode(modes, argc, argv);
}
