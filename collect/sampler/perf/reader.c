#include "collect/sampler/perf/reader.h"

#include "collect/sampler/perf/carried_weights.h"
#include "collect/system/clock.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/param.h>

enum {
    /* The threads run for so many samples at first, and so many after each that needs them. */
    FIRST_SAMPLES = 64,
    FOLLOWING_SAMPLES = 1000,
    DEPTH_STEP = 1024,  /* a stack counts as deeper only by more than so many bytes */
    THOROUGH_EVERY = 8, /* while they do not run, one sample in so many is checked thoroughly */
    /* Once reads have been late for so many samples in a row, and for so many nanoseconds' worth,
     * their samples are kept. A reader that has lost its CPU waits for a few time slices. */
    MIN_MISSES = 16,
    MAX_MISS_TIME = 16000000,
    /* The user is told once so many samples, and one in a hundred, have been dropped. */
    NOTABLE_DROPS = 5,

    /* In nanoseconds. */
    MAX_DRAIN_INTERVAL = 30000000,
    /* The threads count as busy for so long after they start, and after a read. Otherwise a
     * sample wakes the draining thread as well, which under CFS makes an unprivileged read late. */
    BUSY_AFTER_START = 100000000,
    BUSY_AFTER_READ = 1000000000,
};

enum process_state {
    PROCESS_NEW, /* no sample of it has needed a read */
    PROCESS_READ,
    PROCESS_DENIED, /* its memory may not be read */
};

struct reader {
    struct reader_inputs inputs;
    bool may_read_switches;
    warning_list *warnings;
    uint64_t last_runtime;          /* runtimes_last_need() at the last update */
    int wakeup;                     /* an eventfd */
    struct reader_threads *threads; /* NULL while they do not run */
    bool is_stuck;                  /* a thread could not be stopped, so no more are started */
    struct carried_weights carried;
    struct map processes;  /* pid -> enum process_state */
    struct map max_depths; /* pid -> about the size of its deepest stack that was nearly cut */
    bool has_seen_cut;

    uint64_t samples; /* taken so far */
    uint64_t dropped; /* of those */
    uint64_t misses;  /* as in a class, but of all samples that needed a read */
    uint64_t max_misses;
    uint64_t wanted_until;   /* the threads run until `samples` reaches this */
    uint64_t updated_at;     /* `samples` at the last update */
    uint64_t drain_interval; /* in which a busy CPU fills at most a quarter of its ring */
    uint64_t busy_until;     /* on clock_now() */
    uint64_t next_drain;     /* on clock_now(); 0 while the sample rings are to be polled */
};

struct error *reader_create(struct reader_inputs inputs, bool may_read_switches,
                            warning_list *warnings, struct reader **reader) {
    const struct evlist *evlist = inputs.evlist;
    uint32_t window = evlist->attributes[RING_SAMPLES].sample_stack_user;
    uint64_t interval = counter_set_interval(&evlist->set);
    uint64_t ring_span = evlist->rings.kinds[RING_SAMPLES].size / window * interval;
    TRY_ALLOCATE(*reader, 1);
    **reader = (struct reader){.inputs = inputs,
                               .warnings = warnings,
                               .may_read_switches = may_read_switches,
                               .max_misses = MAX(MAX_MISS_TIME / interval, (uint64_t)MIN_MISSES),
                               .wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                               .wanted_until = FIRST_SAMPLES,
                               .drain_interval = MIN(ring_span / 4, (uint64_t)MAX_DRAIN_INTERVAL)};
    return (*reader)->wakeup < 0 ? error_system(errno, "cannot create an eventfd") : NULL;
}

bool reader_destroy(struct reader *reader) {
    if (!reader)
        return true;
    if (reader->is_stuck || !reader_threads_stop(reader->threads))
        return false;
    carried_weights_cleanup(&reader->carried);
    map_cleanup(&reader->processes);
    map_cleanup(&reader->max_depths);
    descriptor_cleanup(&reader->wakeup);
    free(reader);
    return true;
}

/* ---- Samples */

static void forget(struct reader *reader, uint32_t pid, uint32_t tid) {
    if (reader->inputs.stacks)
        stack_reader_forget(reader->inputs.stacks, pid, tid);
    if (reader->threads)
        reader_threads_forget(reader->threads, pid, tid);
    if (pid != tid)
        return;
    map_remove(&reader->processes, pid, 0);
    map_remove(&reader->max_depths, pid, 0);
    carried_weights_forget(&reader->carried, pid);
}

static void keep_threads_running(struct reader *reader, uint32_t pid) {
    if (map_get(&reader->processes, pid, 0) != PROCESS_DENIED)
        reader->wanted_until = reader->samples + FOLLOWING_SAMPLES;
}

/* Such a stack may soon be cut. But a target that merely stays this deep must not pay for the
 * threads, so until some copy is cut, only a process's deepest stack so far counts. */
static struct error *take_nearly_cut(struct reader *reader, uint32_t pid, uint64_t size) {
    bool is_deepest = size > map_get(&reader->max_depths, pid, 0) + DEPTH_STEP;
    if (is_deepest || reader->has_seen_cut)
        keep_threads_running(reader, pid);
    return is_deepest ? map_put(&reader->max_depths, pid, 0, size) : NULL;
}

static struct error *note_drop(struct reader *reader) {
    reader->dropped++;
    if (reader->dropped < MAX(reader->samples / 100, (uint64_t)NOTABLE_DROPS) ||
        warning_is_listed(reader->warnings, "thinned-stacks"))
        return NULL;
    return warning_add(
        reader->warnings, "thinned-stacks", 0,
        "reading every deep stack or runtime's frames would have slowed the target, so "
        "fewer samples were kept, with the weight of the others; the times "
        "rest on fewer samples, and a longer run gives more");
}

/* For a sample that needed a read. `size` is about that of its whole stack if the copy is cut. */
static struct error *take_read_sample(struct reader *reader, struct kernel_record *record,
                                      enum read_outcome outcome, uint64_t size, bool *is_dropped) {
    struct raw_sample *sample = &record->sample;
    struct sample_class *class = NULL;
    TRY(carried_weights_find(&reader->carried, record, size, &class));
    uint64_t state = map_get(&reader->processes, record->pid, 0);
    bool is_denied = state == PROCESS_DENIED || sample->unread == UNREAD_DENIED;
    TRY(map_put(&reader->processes, record->pid, 0, is_denied ? PROCESS_DENIED : PROCESS_READ));
    if (outcome != READ_DONE && is_denied)
        sample->unread = UNREAD_DENIED;
    else if (outcome == READ_UNSEEN)
        sample->unread = UNREAD_LATE;
    keep_threads_running(reader, record->pid);
    if (!is_denied)
        reader->busy_until = record->time + BUSY_AFTER_READ;

    bool is_miss = sample->unread == UNREAD_LATE && reader->threads;
    class->misses = outcome == READ_DONE ? 0 : class->misses + is_miss;
    reader->misses = outcome == READ_DONE ? 0 : reader->misses + is_miss;
    bool is_retried = is_miss && MAX(class->misses, reader->misses) <= reader->max_misses;
    class->weight += sample->weight;
    /* A process's first such sample is kept, since a short process may have no other. */
    *is_dropped =
        state == PROCESS_READ && (is_retried || (outcome == READ_OVER_BUDGET && !sample->unread));
    if (*is_dropped)
        return note_drop(reader);
    if (outcome == READ_OVER_BUDGET && !sample->unread)
        sample->unread = UNREAD_LATE;
    sample->weight = class->weight;
    class->weight = 0;
    return NULL;
}

static uint64_t find_runtime_since(const struct reader *reader,
                                   const struct kernel_record *record) {
    SCOPED(runtime_process)
    struct runtime_process *process = runtimes_hold(reader->inputs.runtimes, record);
    return runtime_process_since(process);
}

struct error *reader_take(struct reader *reader, struct kernel_record *record, bool *is_dropped) {
    *is_dropped = false;
    if (reader && (record->kind == KERNEL_EXIT || record->kind == KERNEL_EXEC))
        forget(reader, record->pid, record->tid);
    if (!reader || record->kind != KERNEL_SAMPLE)
        return NULL;
    uint64_t size = 0;
    bool thorough = reader->threads || reader->samples % THOROUGH_EVERY == 0;
    enum copy_state state = reader->inputs.stacks
                                ? stack_reader_check(reader->inputs.stacks, record, thorough, &size)
                                : COPY_WHOLE;
    reader->samples++;
    uint64_t since = find_runtime_since(reader, record);
    if (since)
        keep_threads_running(reader, record->pid);
    /* Until a runtime is recognized it is mostly starting up, and no later sample is like those. */
    struct sample_needs needs = {.is_cut = state == COPY_CUT,
                                 .has_runtime = since && record->time >= since};
    enum read_outcome outcome =
        reader->threads ? reader_threads_apply(reader->threads, record, needs) : READ_UNSEEN;
    if (needs.is_cut || needs.has_runtime || outcome != READ_UNSEEN)
        TRY(take_read_sample(reader, record, outcome, needs.is_cut ? size : 0, is_dropped));
    if (!needs.is_cut && record->sample.unread != UNREAD_DENIED)
        record->sample.unread = UNREAD_NONE;
    if (state == COPY_UNCHECKABLE)
        record->sample.unread = UNREAD_DENIED;
    reader->has_seen_cut |= needs.is_cut;
    TRY(state == COPY_NEARLY_CUT ? take_nearly_cut(reader, record->pid, size) : NULL);
    if (reader->inputs.stacks && state != COPY_CUT)
        stack_reader_trim(reader->inputs.stacks, record);
    return NULL;
}

void reader_take_switch(struct reader *reader, struct kernel_record *record) {
    uint64_t since =
        reader && record->kind == KERNEL_SAMPLE ? find_runtime_since(reader, record) : 0;
    if (!since || !reader->may_read_switches)
        return;
    keep_threads_running(reader, record->pid);
    struct sample_needs needs = {.is_at_switch = true, .has_runtime = true};
    if (reader->threads && reader_threads_apply(reader->threads, record, needs) != READ_DONE)
        record->sample.unread = UNREAD_LATE;
}

/* ---- The threads */

struct error *reader_update(struct reader *reader, bool may_run) {
    if (!reader)
        return NULL;
    uint64_t last_runtime = runtimes_last_need(reader->inputs.runtimes);
    if (last_runtime != reader->last_runtime)
        reader->wanted_until = MAX(reader->wanted_until, reader->samples + FIRST_SAMPLES);
    reader->last_runtime = last_runtime;
    bool is_wanted = may_run && reader->samples < reader->wanted_until && !reader->is_stuck;
    if (reader->threads) {
        eventfd_t wakeups = 0;
        (void)eventfd_read(reader->wakeup, &wakeups);
    }
    if (is_wanted && !reader->threads) {
        TRY(reader_threads_start(reader->inputs, reader->wakeup, &reader->threads));
        reader->busy_until = MAX(reader->busy_until, clock_now() + BUSY_AFTER_START);
    } else if (!is_wanted && reader->threads) {
        reader->is_stuck = !reader_threads_stop(TAKE(reader->threads));
    }
    if (reader->threads && last_runtime && reader->may_read_switches)
        reader_threads_add_switches(reader->threads);

    /* An idle target must not cost the collector a drain at each interval. */
    uint64_t now = clock_now();
    if (reader->threads && (reader->samples != reader->updated_at || now < reader->busy_until))
        reader->next_drain = now + reader->drain_interval;
    else if (!reader->threads || now >= reader->next_drain)
        reader->next_drain = 0;
    reader->updated_at = reader->samples;
    return NULL;
}

int reader_descriptor(const struct reader *reader, uint64_t *next_drain) {
    *next_drain = reader ? reader->next_drain : 0;
    return *next_drain ? reader->wakeup : -1;
}
