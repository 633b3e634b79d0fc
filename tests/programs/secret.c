/* Works for a while with $SECRET all over its stack and in a register, then prints it and its
 * address. */
#include "burn.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    COPIES = 64,
    ROOM = 65 /* odd, so that the copies have every alignment */
};

APART static void hold(const char *secret) {
    uint64_t word = 0;
    memcpy(&word, secret, sizeof word);
    REPEAT_FOR(0.4, ESCAPE(word))
}

int main(void) {
    const char *secret = getenv("SECRET");
    if (!secret)
        return 2;
    char copies[COPIES][ROOM] = {0};
    for (int i = 0; i < COPIES; i++)
        (void)snprintf(copies[i], ROOM, "%s", secret);
    ESCAPE(copies);
    hold(copies[0]);
    return printf("%s %p\n", copies[COPIES - 1], (void *)copies) < 0;
}
