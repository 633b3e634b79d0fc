/* One piece of work that is done beside the caller's own. Where no thread can be started it is done
 * on the spot, so it cannot fail to happen. It is no queue: one is waited for before the next. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* A zeroed one is idle. */
struct errand {
    pthread_t thread;
    bool is_running;
};

/* The errand must be idle. What `run` returns is ignored. */
void errand_start(struct errand *errand, void *(*run)(void *argument), void *argument);
/* Makes it idle. What it has written can be read from then on. */
void errand_wait(struct errand *errand);
