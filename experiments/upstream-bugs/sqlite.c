// An ordinary use of SQLite's WAL mode: one connection commits rows of varied sizes, and another
// makes the checkpoints in the background. At the end every row must be there.
#include <pthread.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROWS = 12, PAUSE_US = 10000 };

static char path[] = "/tmp/rows-XXXXXX";
static atomic_bool is_done;

static void fail(const char *what, const char *why) {
    fprintf(stderr, "%s: %s\n", what, why);
    exit(EXIT_FAILURE);
}

static int compare(void *wanted, int count, char **values, char **names) {
    if (wanted && count && strcmp(values[0], wanted) != 0)
        fail(names[0], "the database is damaged");
    return 0;
}

// The answer is checked unless `wanted` is NULL.
static void ask(sqlite3 *connection, const char *statement, char *wanted) {
    if (sqlite3_exec(connection, statement, compare, wanted, NULL) != SQLITE_OK)
        fail("SQLite", sqlite3_errmsg(connection));
}

static sqlite3 *open_connection(void) {
    sqlite3 *connection;
    if (sqlite3_open(path, &connection) != SQLITE_OK)
        fail(path, sqlite3_errmsg(connection));
    sqlite3_busy_timeout(connection, 10000);
    ask(connection, "PRAGMA journal_mode = WAL", "wal");
    return connection;
}

static void *make_checkpoints(void *connection) {
    while (!is_done) {
        sqlite3_wal_checkpoint(connection, NULL);
        usleep(PAUSE_US / 3);
    }
    return NULL;
}

int main(void) {
    close(mkstemp(path));
    sqlite3 *writer = open_connection();
    ask(writer, "CREATE TABLE rows (content)", NULL);
    sqlite3 *helper = open_connection();
    pthread_t thread;
    pthread_create(&thread, NULL, make_checkpoints, helper);
    for (int i = 0; i < ROWS; i++) {
        ask(writer, "INSERT INTO rows VALUES (zeroblob(abs(random()) % 30000))", NULL);
        usleep(PAUSE_US);
    }
    is_done = true;
    pthread_join(thread, NULL);
    sqlite3_close(helper);
    sqlite3_close(writer);

    char count[16];
    snprintf(count, sizeof count, "%d", ROWS);
    sqlite3 *reader = open_connection();
    ask(reader, "PRAGMA integrity_check", "ok");
    ask(reader, "SELECT count(*) FROM rows", count);
    sqlite3_close(reader);
    return unlink(path);
}
