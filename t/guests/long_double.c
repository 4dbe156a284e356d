// Compilers compare long doubles with FCOMI and FUCOMI, as in coreutils' seq.
#include <math.h>
#include <stdio.h>

int main(void) {
    volatile long double step = 0.25L, last = 1;
    for (int i = 1; i * step <= last; i++)
        printf("%.2Lf ", i * step);
    puts(isunordered(step, last) ? "unordered" : "ordered");
    return 0;
}
