/* Spends SECONDS of CPU time at the ends of 1024 different chains of calls, each of which has
 * recursion and inlined frames. */
#include "burn.h"

#include <stdlib.h>

enum {
    DEPTH = 10,
    TURNS = 20000
};

static void left(unsigned path, int depth);
static void right(unsigned path, int depth);

__attribute__((always_inline)) static inline void step(unsigned path, int depth) {
    (path & 1 ? right : left)(path >> 1, depth - 1);
    KEEP_FRAME();
}

APART static void left(unsigned path, int depth) {
    if (depth)
        step(path, depth);
    for (int turn = 0; !depth && turn < TURNS; turn++)
        KEEP_FRAME();
}

APART static void right(unsigned path, int depth) {
    if (depth)
        step(path, depth);
    for (int turn = 0; !depth && turn < 3 * TURNS; turn++)
        KEEP_FRAME();
}

int main(int argc, char **argv) {
    double seconds = argc > 1 ? strtod(argv[1], NULL) : 1;
    while (thread_seconds() < seconds)
        for (unsigned path = 0; path < 1U << DEPTH; path++)
            step(path, DEPTH);
    return 0;
}
