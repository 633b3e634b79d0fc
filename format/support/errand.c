#include "format/support/errand.h"

void errand_start(struct errand *errand, void *(*run)(void *argument), void *argument) {
    errand->is_running = !pthread_create(&errand->thread, NULL, run, argument);
    if (!errand->is_running)
        (void)run(argument);
}

void errand_wait(struct errand *errand) {
    if (errand->is_running)
        (void)pthread_join(errand->thread, NULL);
    errand->is_running = false;
}
