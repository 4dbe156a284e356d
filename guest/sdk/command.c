// `dejavm` inside a Linux guest: the SDK for shell scripts.
#include "dejavm.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, DETAILS_BYTES = 1024 };

static const char usage[] = "usage: dejavm always|sometimes NAME COMMAND...\n"
                            "       dejavm reachable|unreachable|event NAME [DETAILS...]\n"
                            "       dejavm declare always|sometimes|reachable|unreachable NAME\n"
                            "       dejavm setup-complete [DETAILS...]\n"
                            "       dejavm mark NAME\n"
                            "       dejavm random [LIMIT]\n";

static _Noreturn void refuse(const char *subject, const char *problem) {
    fprintf(stderr, "dejavm: '%s' %s\n%s", subject, problem, usage);
    exit(EXIT_USAGE);
}

static bool is(const char *word, const char *other) {
    return strcmp(word, other) == 0;
}

static const char *joined(char **words) {
    static char text[DETAILS_BYTES];
    for (size_t size = 0; *words && size < sizeof text; words++)
        size += snprintf(text + size, sizeof text - size, "%s%s", size ? " " : "", *words);
    return text;
}

static const char *name_in(char **words) {
    if (!words[1] || !words[1][0])
        refuse(words[0], "needs a name");
    return words[1];
}

// A command that cannot be run has not succeeded.
static void check(char **words) {
    const char *name = name_in(words);
    char **command = words + 2;
    if (!command[0])
        refuse(words[0], "needs a command after the name");
    pid_t child;
    int status = 0;
    signal(SIGCHLD, SIG_DFL); // if it came ignored, there would be no status to wait for
    int cause = posix_spawnp(&child, command[0], NULL, NULL, command, environ);
    if (cause || waitpid(child, &status, 0) < 0) {
        const char *why = strerror(cause ? cause : errno);
        fprintf(stderr, "dejavm: cannot run '%s': %s\n", command[0], why);
        dejavm_report(words[0], "false", name, "", 0, " cannot run '%s': %s", command[0], why);
    } else if (status) {
        dejavm_report(words[0], "false", name, "", 0, " %s: status %d", joined(command),
                      WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    } else {
        dejavm_report(words[0], "true", name, "", 0, " %s", joined(command));
    }
}

static void tell(char **words, const char *outcome) {
    const char *name = name_in(words);
    dejavm_report(words[0], outcome, name, "", 0, " %s", joined(words + 2));
}

static void declare(char **words) {
    const char *kind = words[1] ? words[1] : "";
    if (!is(kind, "always") && !is(kind, "sometimes") && !is(kind, "reachable") &&
        !is(kind, "unreachable"))
        refuse(words[0], "needs a kind of property");
    tell(words + 1, "declared");
}

// A shell's arithmetic has 63 bits. Draws from the uneven end of the range are made again.
static void print_random(const char *text) {
    char *end = NULL;
    errno = 0;
    long long given = text ? strtoll(text, &end, 10) : 1;
    if (text && (errno || *end || given < 1))
        refuse(text, "is not a limit, which is a whole number from 1 to 2^63 - 1");
    uint64_t limit = text ? (uint64_t)given : UINT64_C(1) << 63, value;
    while ((value = dejavm_random()) < -limit % limit)
        continue;
    printf("%" PRIu64 "\n", value % limit);
}

int main(int count, char **arguments) {
    char **words = arguments + 1;
    const char *verb = count > 1 ? words[0] : "";
    if ((is(verb, "mark") || is(verb, "random")) && count > 3)
        refuse(verb, "takes one argument");
    if (is(verb, "always") || is(verb, "sometimes"))
        check(words);
    else if (is(verb, "reachable"))
        tell(words, "true");
    else if (is(verb, "unreachable"))
        tell(words, "false");
    else if (is(verb, "event"))
        tell(words, "");
    else if (is(verb, "declare"))
        declare(words);
    else if (is(verb, "setup-complete"))
        dejavm_report("setup", "", verb, "", 0, " %s", joined(words + 1));
    else if (is(verb, "mark"))
        dejavm_mark(name_in(words));
    else if (is(verb, "random"))
        print_random(words[1]);
    else if (is(verb, "--help"))
        fputs(usage, stdout);
    else
        refuse(verb, "is not a command inside a guest");
    return EXIT_SUCCESS;
}
