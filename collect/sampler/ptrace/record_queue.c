#include "collect/sampler/ptrace/record_queue.h"

#include "collect/system/clock.h"

#include <errno.h>
#include <sys/eventfd.h>

enum {
    MAX_BYTES = 32 << 20 /* in the queue, beyond which samples are lost */
};

struct queued_record {
    STAILQ_ENTRY(queued_record) link;
    struct kernel_record record;
    uint8_t contents[]; /* the sample's bytes, the path or the name that the record points to */
};

struct error *record_queue_open(struct record_queue *queue) {
    *queue = (struct record_queue){.lock = PTHREAD_MUTEX_INITIALIZER,
                                   .eventfd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    STAILQ_INIT(&queue->records);
    if (queue->eventfd < 0)
        return error_advise(error_system(errno, "cannot start the ptrace sampler"),
                            "raise the limit on open files (ulimit -n)");
    return NULL;
}

static void queued_records_cleanup(struct queued_records *records) {
    for (struct queued_record *entry = STAILQ_FIRST(records), *next; entry; entry = next) {
        next = STAILQ_NEXT(entry, link);
        free(entry);
    }
}

void record_queue_cleanup(struct record_queue *queue) {
    queued_records_cleanup(&queue->records);
    descriptor_cleanup(&queue->eventfd);
}

static const char **text_of(struct kernel_record *record) {
    if (record->kind == KERNEL_MAPPING)
        return &record->mapping.path;
    return record->kind == KERNEL_EXEC || record->kind == KERNEL_RENAME ? &record->name : NULL;
}

static size_t size_of_contents(struct kernel_record *record) {
    if (record->kind == KERNEL_SAMPLE)
        return raw_sample_size(&record->sample);
    const char **text = text_of(record);
    return text ? strlen(*text) + 1 : 0;
}

static void copy_contents(struct queued_record *entry, size_t size) {
    const char **text = text_of(&entry->record);
    if (text)
        *text = memcpy(entry->contents, *text, size);
    else if (entry->record.kind == KERNEL_SAMPLE)
        raw_sample_copy(&entry->record.sample, entry->contents);
}

struct error *record_queue_push(struct record_queue *queue, struct kernel_record record) {
    size_t size = size_of_contents(&record);
    SCOPED(memory) struct queued_record *entry = malloc(sizeof *entry + size);
    if (!entry)
        return error_no_memory();
    entry->record = record;
    entry->record.time = clock_now();
    copy_contents(entry, size);

    pthread_mutex_lock(&queue->lock);
    bool was_empty = STAILQ_EMPTY(&queue->records);
    if (record.kind == KERNEL_SAMPLE && queue->bytes > MAX_BYTES) {
        queue->lost++;
    } else {
        struct queued_record *pushed = TAKE(entry);
        STAILQ_INSERT_TAIL(&queue->records, pushed, link);
        queue->bytes += sizeof *pushed + size;
    }
    pthread_mutex_unlock(&queue->lock);
    if (was_empty)
        (void)eventfd_write(queue->eventfd, 1);
    return NULL;
}

struct error *record_queue_drain(struct record_queue *queue, struct recording *recording) {
    eventfd_t count = 0;
    (void)eventfd_read(queue->eventfd, &count);
    SCOPED(queued_records) struct queued_records records = STAILQ_HEAD_INITIALIZER(records);
    pthread_mutex_lock(&queue->lock);
    STAILQ_CONCAT(&records, &queue->records);
    uint64_t lost = queue->lost;
    queue->lost = queue->bytes = 0;
    pthread_mutex_unlock(&queue->lock);

    for (struct queued_record *entry = STAILQ_FIRST(&records); entry;
         entry = STAILQ_NEXT(entry, link)) {
        recording_apply_runtimes(recording, &entry->record);
        TRY(recording_take(recording, &entry->record));
    }
    if (lost)
        recording_lose_samples(recording, clock_now(), lost);
    return NULL;
}
