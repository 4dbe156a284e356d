// Reads the clock in whole seconds, so that runs in quick succession agree even if it leaks.
#include <stdio.h>
#include <time.h>

int main(void) {
    printf("%ld\n", (long)time(NULL));
    return 0;
}
