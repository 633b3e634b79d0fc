/* Three threads share SECONDS of CPU time among four functions, under 30 KB of used stack. It
 * prints what each function took by the threads' own clocks: "NAME SECONDS" on each line. */
#include "burn.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    THREADS = 3,
    PARTS = 4,
    ROUNDS = 2,
    LEVELS = 30,
    LEVEL_BYTES = 1024
};

APART static void heavy(double seconds) {
    BURN(seconds * 0.5);
}

APART static void medium(double seconds) {
    BURN(seconds * 0.3);
}

APART static void light(double seconds) {
    BURN(seconds * 0.15);
}

APART static void slight(double seconds) {
    BURN(seconds * 0.05);
}

static const struct {
    const char *name;
    void (*run)(double seconds);
} parts[PARTS] = {{"heavy", heavy}, {"medium", medium}, {"light", light}, {"slight", slight}};

struct worker {
    pthread_t thread;
    double budget;
    double spent[PARTS];
};

APART static void work(struct worker *worker) {
    for (int i = 0; i < ROUNDS * PARTS; i++) {
        double start = thread_seconds();
        parts[i % PARTS].run(worker->budget / ROUNDS);
        worker->spent[i % PARTS] += thread_seconds() - start;
    }
}

APART static void descend(struct worker *worker, int levels) {
    volatile char used[LEVEL_BYTES];
    for (size_t i = 0; i < sizeof used; i++)
        used[i] = 1;
    if (levels > 1)
        descend(worker, levels - 1);
    else
        work(worker);
    ESCAPE(used);
}

static void *run_worker(void *worker) {
    descend(worker, LEVELS);
    KEEP_FRAME();
    return NULL;
}

int main(int argc, char **argv) {
    struct worker workers[THREADS] = {0};
    for (int i = 0; i < THREADS; i++) {
        workers[i].budget = (argc > 1 ? strtod(argv[1], NULL) : 1) / THREADS;
        if (pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]))
            return 1;
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    for (int part = 0; part < PARTS; part++) {
        double seconds = 0;
        for (int i = 0; i < THREADS; i++)
            seconds += workers[i].spent[part];
        printf("%s %f\n", parts[part].name, seconds);
    }
    return 0;
}
