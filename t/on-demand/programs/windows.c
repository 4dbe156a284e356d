// A Windows program whose four threads take turns at a lock. The order of their turns is a race.
#include <stdio.h>
#include <windows.h>

enum { THREADS = 4, TURNS = 5 };

static CRITICAL_SECTION lock;
static char order[THREADS * TURNS + 1];
static int count;

static DWORD WINAPI take_turns(void *letter) {
    for (int turn = 0; turn < TURNS; turn++) {
        EnterCriticalSection(&lock);
        order[count++] = *(char *)letter;
        LeaveCriticalSection(&lock);
        Sleep(1);
    }
    return 0;
}

int main(void) {
    static char letters[] = "abcd";
    HANDLE threads[THREADS];
    InitializeCriticalSection(&lock);
    for (int i = 0; i < THREADS; i++)
        threads[i] = CreateThread(NULL, 0, take_turns, &letters[i], 0, NULL);
    WaitForMultipleObjects(THREADS, threads, TRUE, INFINITE);
    printf("%d turns: %s\n", count, order);
    return 0;
}
