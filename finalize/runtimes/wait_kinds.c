/* A runtime builds sleeping, joining and its locks from condition variables and semaphores, so the
 * C library's names do not tell what the program waits for. These functions do. */
#include "finalize/runtimes/runtimes.h"

static const struct wait_function {
    const char *const *names;
    struct runtime_wait wait;
    const char *source_file; /* its base name, where the names alone may be a program's; or NULL */
} wait_functions[] = {
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
    /* CPython. The first row is its global interpreter lock. */
    {NAMES("take_gil", "drop_gil", "PyEval_RestoreThread", "PyEval_SaveThread",
           "PyEval_AcquireThread"),
     {WAIT_MUTEX, .is_final = true}},
    {NAMES("lock_PyThread_acquire_lock", "rlock_acquire"), {WAIT_MUTEX}},
    {NAMES("Thread.join", "join"), {WAIT_JOIN}, "threading.py"},
    {NAMES("Condition.wait", "wait"), {WAIT_CONDITION}, "threading.py"},
    {NAMES("Semaphore.acquire"), {WAIT_SEMAPHORE}, "threading.py"},
    /* HotSpot, in which each thread sleeps on a word of its own, whatever it waits for. */
    {NAMES("java.lang.Thread.sleep*"), {WAIT_SLEEP, .has_no_object = true}},
    {NAMES("java.lang.Thread.join"), {WAIT_JOIN, .has_no_object = true}},
    {NAMES("java.lang.Object.wait*"), {WAIT_CONDITION, .has_no_object = true}},
    {NAMES("ObjectMonitor::enter*"), {WAIT_MUTEX, .is_final = true, .has_no_object = true}},
    {NAMES("java.util.concurrent.locks.ReentrantLock.lock*"), {WAIT_MUTEX, .has_no_object = true}},
    {NAMES("java.util.concurrent.locks.ReentrantReadWriteLock$*"),
     {WAIT_READ_WRITE_LOCK, .has_no_object = true}},
    {NAMES("java.util.concurrent.Semaphore.acquire*"), {WAIT_SEMAPHORE, .has_no_object = true}},
};

struct runtime_wait runtime_wait_in(const char *function, const char *source_file) {
    for (const struct wait_function *row = wait_functions;
         row < wait_functions + COUNT_OF(wait_functions); row++)
        if (name_matches_any(function, row->names) &&
            (!row->source_file || !strcmp(text_base_name(source_file), row->source_file)))
            return row->wait;
    return (struct runtime_wait){WAIT_OTHER};
}
