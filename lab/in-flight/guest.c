// Has only to be read from its file.
#include <stdio.h>

int main(void) {
    puts("loaded");
    return 0;
}
