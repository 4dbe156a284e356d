// Gives a command its user, as the guest's own /etc/passwd and /etc/group describe it.
#include "init.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_CANNOT_RUN = 126 };

static _Noreturn void refuse(const char *what, const char *name) {
    dprintf(STDERR_FILENO, "dejavm: the guest has no %s '%s'\n", what, name);
    _exit(EXIT_CANNOT_RUN);
}

static bool is_number(const char *text) {
    return !text[strspn(text, "0123456789")];
}

static gid_t find_group(const char *name) {
    const struct group *group = is_number(name) ? NULL : getgrnam(name);
    if (!group && !is_number(name))
        refuse("group", name);
    return group ? group->gr_gid : strtoul(name, NULL, 10);
}

void user_become(char *text) {
    if (!*text) {
        setenv("HOME", "/root", false);
        return;
    }
    const char *name = strsep(&text, ":");
    const uid_t number = strtoul(name, NULL, 10);
    const struct passwd *account = is_number(name) ? getpwuid(number) : getpwnam(name);
    if (!account && !is_number(name))
        refuse("user", name);
    const uid_t user = account ? account->pw_uid : number;
    const gid_t group = text ? find_group(text) : account ? account->pw_gid : user;
    setenv("HOME", account ? account->pw_dir : "/", false);
    if (account) {
        setenv("USER", account->pw_name, false);
        initgroups(account->pw_name, group);
    }
    for (int descriptor = 0; descriptor < 3; descriptor++) { // So that /dev/stdout can be opened.
        struct stat status;
        if (fstat(descriptor, &status) == 0 && (S_ISFIFO(status.st_mode) || isatty(descriptor)))
            fchown(descriptor, user, group);
    }
    if (setgid(group) < 0 || setuid(user) < 0)
        refuse("user", name);
}
