// Usage: rerun RUNS FAILURES PROGRAM [args]
// Runs a program natively until it has run RUNS times or failed FAILURES times, and prints both
// counts. A run that takes a second counts as a failure.
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FIRST_WORD = 3 };

int main(int argc, char **argv) {
    if (argc <= FIRST_WORD || access(argv[FIRST_WORD], X_OK) != 0) {
        fputs("Usage: rerun RUNS FAILURES PROGRAM [args]\n", stderr);
        return EXIT_FAILURE;
    }
    long most_runs = strtol(argv[1], NULL, 10), most_failures = strtol(argv[2], NULL, 10);
    long runs = 0, failures = 0;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    for (; runs < most_runs && failures < most_failures; runs++) {
        pid_t child = fork();
        if (child == 0) {
            close(STDERR_FILENO);
            alarm(1);
            execv(argv[FIRST_WORD], argv + FIRST_WORD);
            _exit(EXIT_FAILURE);
        }
        int status;
        if (child < 0 || waitpid(child, &status, 0) != child) {
            perror("rerun");
            return EXIT_FAILURE;
        }
        failures += status != 0;
    }
    printf("%ld %ld\n", runs, failures);
    return EXIT_SUCCESS;
}
