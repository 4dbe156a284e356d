// Prints data that lies among code and looks like leaking instructions. It must print the same
// natively.
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { PATTERN_BYTES = 16 };

// shapes.S: each gives the address of a copy of the pattern.
typedef const uint8_t *shape(void);
shape jumped_over, jumped_over_unsized, called_over, typed_table, labelled_table, unnamed_table,
    after_noreturn, from_middle, from_end, through_data, template;

static const uint8_t constant[PATTERN_BYTES] = {0x0f, 0x31, 0xc3, 0x0f, 0xa2, 0xc3, 0x48, 0x0f,
                                                0xc7, 0xf0, 0xc3, 0x0f, 0x01, 0xf9, 0xc3, 0x90};

static void show(const char *name, const volatile uint8_t *bytes) {
    printf("%s ", name);
    for (int i = 0; i < PATTERN_BYTES; i++)
        printf("%02x", bytes[i]);
    puts("");
}

#define SHOW(function) show(#function, (function)())

int main(void) {
    SHOW(jumped_over);
    SHOW(jumped_over_unsized);
    SHOW(called_over);
    SHOW(typed_table);
    SHOW(labelled_table);
    SHOW(unnamed_table);
    SHOW(after_noreturn);
    SHOW(from_middle);
    SHOW(from_end);
    SHOW(through_data);
    show("constant", constant);
    uint64_t words[2];
    __asm__ volatile("movabs $0x0f48c3a20fc3310f, %0; movabs $0x90c3f9010fc3f0c7, %1"
                     : "=r"(words[0]), "=r"(words[1]));
    show("immediates", (const uint8_t *)words);
    uint8_t *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    show("template", memcpy(page, template(), PATTERN_BYTES));
    return 0;
}
