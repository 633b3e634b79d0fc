#include "format/trace/history.h"

struct error *history_of_thread(struct sample_history *history, uint64_t thread,
                                struct thread_history **found) {
    *found = map_get_pointer(&history->threads, thread, 0);
    if (*found)
        return NULL;
    SCOPED(memory) struct thread_history *fresh = NULL;
    TRY_ALLOCATE(fresh, 1);
    TRY(map_put_pointer(&history->threads, thread, 0, fresh));
    *found = TAKE(fresh);
    return NULL;
}

uint64_t history_weight(const struct sample_history *history, uint64_t event) {
    uint64_t stored = map_get(&history->weights, event, 0);
    return stored ? stored - 1 : 0;
}

struct error *history_set_weight(struct sample_history *history, uint64_t event, uint64_t weight) {
    if (weight == UINT64_MAX)
        return error_new("a sample's weight is out of range");
    return map_put(&history->weights, event, 0, weight + 1);
}

uint64_t history_expected_copy(const struct thread_history *last, uint64_t sp, bool window_full) {
    return window_full ? last->copied : last->sp + last->copied - sp;
}

void sample_history_cleanup(struct sample_history *history) {
    size_t position = 0;
    for (struct thread_history *last; (last = map_next_pointer(&history->threads, &position));) {
        array_cleanup(&last->kernel);
        array_cleanup(&last->chain);
        array_cleanup(&last->words);
        free(last);
    }
    map_cleanup(&history->threads);
    map_cleanup(&history->weights);
    history->time = 0;
}
