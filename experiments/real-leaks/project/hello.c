#include <stdio.h>

int main(void) {
#ifdef STAMP
    puts("built at " __TIME__);
#endif
    return puts("hello") < 0;
}
