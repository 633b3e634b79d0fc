/* Works for SECONDS of CPU time on about 30 KB of stack that is like a real program's: a hundred
 * frames of several functions, which hold numbers, text and pointers to the heap, to code and to
 * each other. The inner fifth of them changes all the time. */
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

enum {
    DEPTH = 100,
    CHANGING = 20,
    SLOTS = 34
};

typedef uint64_t step(int depth, uint64_t seed, const volatile uint64_t *outer);
static step parse, evaluate, visit, reduce;
static step *const steps[] = {parse, evaluate, visit, reduce};
static char *heap;
static clock_t end;

static uint64_t next(uint64_t seed) {
    return seed * UINT64_C(6364136223846793005) + 1;
}

/* As in real frames, the function and the slot decide what kind of value lies there. */
static uint64_t local_value(uint64_t slot, uint64_t seed, const volatile uint64_t *outer) {
    uint64_t kind = next(next(slot) ^ slot << 40) >> 33;
    unsigned percent = (unsigned)(kind % 100);
    if (percent < 3)
        return (uintptr_t)steps[seed >> 62];
    if (percent < 11)
        return (uintptr_t)(outer + kind % SLOTS);
    if (percent < 40)
        return (uintptr_t)heap + (seed >> 48);
    return percent < 60 ? 0 : percent < 85 ? seed >> 54 : seed;
}

__attribute__((always_inline)) static inline uint64_t
work(uint64_t function, int depth, uint64_t seed, const volatile uint64_t *outer) {
    volatile uint64_t locals[SLOTS];
    for (int i = 0; i < SLOTS; i++)
        locals[i] = local_value(function * SLOTS + (uint64_t)i, seed = next(seed), outer);
    if (depth == DEPTH) {
        for (int i = 0; i < 20000; i++)
            seed = next(seed) ^ locals[i % SLOTS];
        return seed;
    }
    do
        for (int i = 0; i < (depth == DEPTH - CHANGING ? 1000 : 1); i++)
            seed = next(steps[seed >> 62](depth + 1, seed, locals));
    while (depth == DEPTH - CHANGING && clock() < end);
    return seed + locals[0];
}

#define STEP(name, number)                                                                         \
    static uint64_t name(int depth, uint64_t seed, const volatile uint64_t *outer) {               \
        return work(number, depth, seed, outer);                                                   \
    }
STEP(parse, 1)
STEP(evaluate, 2)
STEP(visit, 3)
STEP(reduce, 4)

int main(int count, char **arguments) {
    if (count != 2)
        return 2;
    end = (clock_t)(strtod(arguments[1], NULL) * CLOCKS_PER_SEC);
    heap = malloc(1 << 16);
    volatile uint64_t first[SLOTS] = {0};
    first[0] = parse(0, 1, first);
    free(heap);
    return 0;
}
