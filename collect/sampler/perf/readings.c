#include "collect/sampler/perf/readings.h"

enum {
    MAX_SPARE_BYTES = 4 << 20
};

static size_t size_of(const struct reading *reading) {
    return sizeof *reading + reading->storage.capacity +
           reading->frames.capacity * sizeof *reading->frames.items;
}

static void reading_destroy(struct reading *reading) {
    if (!reading)
        return;
    buffer_cleanup(&reading->storage);
    array_cleanup(&reading->frames);
    free(reading);
}

static struct reading *take_first(struct reading_list *list, size_t *bytes) {
    struct reading *first = STAILQ_FIRST(list);
    if (first) {
        STAILQ_REMOVE_HEAD(list, link);
        *bytes -= size_of(first);
    }
    return first;
}

static void recycle(struct reading_queue *queue, struct reading *reading) {
    if (reading && (queue->spare_bytes > MAX_SPARE_BYTES || reading->storage.failed)) {
        reading_destroy(reading);
    } else if (reading) {
        STAILQ_INSERT_HEAD(&queue->spare, reading, link);
        queue->spare_bytes += size_of(reading);
    }
}

void reading_queue_init(struct reading_queue *queue) {
    *queue = (struct reading_queue){0};
    STAILQ_INIT(&queue->done);
    STAILQ_INIT(&queue->spare);
}

void reading_queue_cleanup(struct reading_queue *queue) {
    STAILQ_CONCAT(&queue->done, &queue->spare);
    for (struct reading *each; (each = take_first(&queue->done, &queue->done_bytes));)
        reading_destroy(each);
    reading_destroy(TAKE(queue->taken));
}

struct reading *reading_queue_new(struct reading_queue *queue, uint64_t time) {
    struct reading *reading = take_first(&queue->spare, &queue->spare_bytes);
    if (!reading && !(reading = calloc(1, sizeof *reading)))
        return NULL;
    *reading = (struct reading){time, time, .storage = reading->storage, .frames = reading->frames};
    reading->storage.size = 0;
    return reading;
}

void reading_queue_push(struct reading_queue *queue, struct reading *reading) {
    STAILQ_INSERT_TAIL(&queue->done, reading, link);
    queue->done_bytes += size_of(reading);
}

const struct reading *reading_queue_take(struct reading_queue *queue, uint64_t time) {
    recycle(queue, TAKE(queue->taken));
    const struct reading *first = NULL;
    while ((first = STAILQ_FIRST(&queue->done)) && first->end_time < time)
        recycle(queue, take_first(&queue->done, &queue->done_bytes));
    if (!first || first->time > time)
        return NULL;
    if (first->end_time == time)
        queue->taken = take_first(&queue->done, &queue->done_bytes);
    return first;
}
