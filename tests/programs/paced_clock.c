/* Linked into a workload that asks clock() after each round, it makes that do a fixed amount of
 * work for each line of input. At the end of the input, time is up. */
#include <limits.h>
#include <stdio.h>
#include <time.h>

enum {
    ROUNDS_PER_LINE = 100
};

clock_t clock(void) {
    static unsigned rounds;
    if (rounds++ % ROUNDS_PER_LINE)
        return 0;
    return getchar() == EOF ? LONG_MAX : 0;
}
