/* Spins for a fifth of a second of CPU time in `inner`, inlined into SPIN. Another -DSPIN gives
 * other names at the same addresses, and another -DSTEP other code. */
#include <time.h>

#ifndef SPIN
#define SPIN spin
#endif
#ifndef STEP
#define STEP 3
#endif

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void inner(void) {
    for (int i = 0; i < 1000000; i++)
        sink += STEP;
}

static __attribute__((noinline)) void SPIN(void) {
    inner();
}

int main(void) {
    while (clock() < CLOCKS_PER_SEC / 5)
        SPIN();
    return 0;
}
