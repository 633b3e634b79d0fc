/* A runtime builds sleeping, joining and its locks from condition variables and semaphores, so the
 * C library's names do not tell what the program waits for. These functions do. */
#include "finalize/runtimes/runtimes.h"

static const struct runtime_wait {
    const char *const *names;
    enum wait_kind kind;
    const char *source_file; /* its base name, where the names alone may be a program's; or NULL */
} runtime_waits[] = {
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
    /* CPython. The first three take the global interpreter lock. */
    {NAMES("take_gil", "PyEval_RestoreThread", "PyEval_AcquireThread", "lock_PyThread_acquire_lock",
           "rlock_acquire"),
     WAIT_MUTEX},
    {NAMES("Thread.join", "join"), WAIT_JOIN, "threading.py"},
    {NAMES("Condition.wait", "wait"), WAIT_CONDITION, "threading.py"},
    {NAMES("Semaphore.acquire"), WAIT_SEMAPHORE, "threading.py"},
    /* HotSpot */
    {NAMES("java.lang.Thread.sleep*"), WAIT_SLEEP},
    {NAMES("java.lang.Thread.join"), WAIT_JOIN},
    {NAMES("java.lang.Object.wait*"), WAIT_CONDITION},
    {NAMES("ObjectMonitor::enter*", "java.util.concurrent.locks.ReentrantLock.lock*"), WAIT_MUTEX},
    {NAMES("java.util.concurrent.locks.ReentrantReadWriteLock$*"), WAIT_READ_WRITE_LOCK},
    {NAMES("java.util.concurrent.Semaphore.acquire*"), WAIT_SEMAPHORE},
};

enum wait_kind runtime_wait_kind(const char *function, const char *source_file) {
    for (const struct runtime_wait *wait = runtime_waits;
         wait < runtime_waits + COUNT_OF(runtime_waits); wait++)
        if (name_matches_any(function, wait->names) &&
            (!wait->source_file || !strcmp(text_base_name(source_file), wait->source_file)))
            return wait->kind;
    return WAIT_OTHER;
}
