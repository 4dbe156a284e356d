// Asks the host a question, if a leak lets it, and forgets the answer at once.

__attribute__((noinline)) static void forget_random(void) {
    __asm__ volatile("rdrand %%rax; xor %%eax, %%eax" : : : "rax", "cc");
}

int main(void) {
    forget_random();
    return 0;
}
