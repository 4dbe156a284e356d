// Each kind of property, met and not. It is also built as C++.
#include "dejavm.h"

static int evaluations;

static void never_called(void) {
    dejavm_reachable("in a function that is not called");
}

int main(int count, char **arguments) {
    dejavm_setup_complete();
    for (int i = 0; i < 100000; i++) {
        dejavm_always(i >= 0, "not negative");
        dejavm_always(i < 700, "small", "i is %d, evaluation %d", i, ++evaluations);
        dejavm_sometimes(i == 5, "five", "i is %d", i);
        dejavm_sometimes(i < 0, "negative");
    }
    dejavm_mark("looped");
    for (int i = 0; i < 2; i++)
        dejavm_event(i ? "second" : "first", "number %d", i);
    dejavm_reachable("after the loop");
    if (count > 1) {
        dejavm_unreachable("given an argument", "%s", arguments[1]);
        dejavm_always(count > 2, "behind the argument");
    }
    if (count > 9)
        never_called();
    printf("%d evaluations\n", evaluations);
    return 3;
}
