/* Runs many threads, one after another, each for about a millisecond. */
#include "burn.h"

#include <pthread.h>

static void *run(void *result) {
    BURN(0.001)
    return result;
}

int main(void) {
    for (int i = 0; i < 300; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, run, NULL) || pthread_join(thread, NULL))
            return 1;
    }
    return 0;
}
