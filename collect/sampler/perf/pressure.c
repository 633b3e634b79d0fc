#include "collect/sampler/perf/pressure.h"

#include "collect/system/clock.h"
#include "collect/system/priority.h"
#include "format/support/file.h"
#include "format/support/values.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/timerfd.h>

enum {
    MANY_THREADS_PER_CPU = 4,
    /* A wakeup costs a spill thread up to 50 microseconds, and each CPU causes up to 130 a second.
     * So the share of one spill thread lasts for about 150 busy threads, on any number of CPUs.
     * This leaves a margin. */
    THREADS_PER_SPILL_THREAD = 50,
    MIN_SPILL_THREADS = 2,
    MAX_RINGS_PER_WAKEUP = 8,

    /* In bytes. A queue's memory is touched only as far as it fills. */
    MIN_QUEUE_SIZE = 2 << 20,
    MAX_QUEUE_SIZE = 16 << 20,
    TOTAL_QUEUE_SIZE = 128 << 20,
    SPILL_STACK_SIZE = 256 << 10,
    /* An ordinary thread that copied more at a time would lose its CPU midway, and the ring would
     * overflow before it got that back. */
    MAX_COPY_SIZE = 256 << 10,

    /* In nanoseconds. A drain that has lasted this long thins the rest of its samples, with a
     * stride that grows by one at each step. Until it ends, nothing is written and no command is
     * served. */
    LONG_DRAIN = 500000000,
    STRIDE_STEP = 100000000,
    /* The draining thread's other work, such as reading /proc, can outlast a shorter ring. */
    SHORT_RING_SPAN = 40000000,
    SPILL_SLICE = 300000, /* well below the usual slice, and enough to empty a ring */
};

/* What woke a spill thread: one of these, or the position of a sample ring. */
enum {
    WAKEUP_STOP = -1,
    WAKEUP_ANY_RING = -2
};

static int watch(const struct pressure *pressure, int descriptor, uint32_t events, int cause) {
    return epoll_ctl(pressure->wakeups, EPOLL_CTL_ADD, descriptor,
                     &(struct epoll_event){events, {.fd = cause}});
}

static void unwatch(const struct pressure *pressure, int descriptor) {
    (void)epoll_ctl(pressure->wakeups, EPOLL_CTL_DEL, descriptor, NULL);
}

struct error *pressure_open(struct pressure *pressure, struct ring_set *rings, uint64_t cpus,
                            uint64_t ring_span) {
    *pressure =
        (struct pressure){.rings = rings,
                          .cpus = cpus,
                          .drain_request = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                          .stop_request = eventfd(0, EFD_CLOEXEC),
                          .wakeups = epoll_create1(EPOLL_CLOEXEC),
                          .timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
                          .instead = -1,
                          .ring_span = ring_span};
    thinning_init(&pressure->thinning, clock_wall());
    if (pressure->drain_request < 0 || pressure->stop_request < 0 || pressure->wakeups < 0 ||
        pressure->timer < 0 || watch(pressure, pressure->stop_request, EPOLLIN, WAKEUP_STOP) ||
        watch(pressure, pressure->timer, EPOLLIN | EPOLLET, WAKEUP_ANY_RING))
        return error_advise(error_system(errno, "cannot prepare to poll the kernel's buffers"),
                            "raise the limit on open files (ulimit -n)");
    return NULL;
}

void pressure_cleanup(struct pressure *pressure) {
    if (!pressure->rings)
        return;
    (void)eventfd_write(pressure->stop_request, 1);
    for (size_t i = 0; i < pressure->thread_count; i++)
        (void)pthread_join(pressure->threads[i], NULL);
    descriptor_cleanup(&pressure->drain_request);
    descriptor_cleanup(&pressure->stop_request);
    descriptor_cleanup(&pressure->wakeups);
    descriptor_cleanup(&pressure->timer);
}

/* ---- Spilling */

static void spill(const struct pressure *pressure, int cause, size_t max_copy_size) {
    const struct cpu_ring *rings = ring_set_sample_rings(pressure->rings);
    if (cause != WAKEUP_ANY_RING) {
        spill_queue_fill(rings[cause].spill, clock_now(), max_copy_size);
        return;
    }
    /* The timer runs on only once it has been read. */
    (void)eventfd_read(pressure->timer, &(eventfd_t){0});
    for (size_t i = 0; i < pressure->rings->cpu_count; i++)
        if (rings[i].spill)
            spill_queue_fill(rings[i].spill, clock_now(), max_copy_size);
}

/* Of the threads that poll a ring, only the first to run is told of a wakeup. So the draining
 * thread has to be woken from here. */
static void *run_spill_thread(void *context) {
    const struct pressure *pressure = context;
    (void)pthread_setname_np(pthread_self(), "prof-spill");
    priority_preempt_target();
    priority_shorten_slice(SPILL_SLICE);
    size_t max_copy_size = sched_getscheduler(0) == SCHED_FIFO ? SIZE_MAX : MAX_COPY_SIZE;
    for (;;) {
        struct epoll_event ready[MAX_RINGS_PER_WAKEUP];
        int count = epoll_wait(pressure->wakeups, ready, MAX_RINGS_PER_WAKEUP, -1);
        for (int i = 0; i < count; i++) {
            if (ready[i].data.fd == WAKEUP_STOP)
                return NULL;
            spill(pressure, ready[i].data.fd, max_copy_size);
        }
        (void)eventfd_write(pressure->drain_request, 1);
    }
}

static void watch_rings(const struct pressure *pressure, bool is_watched) {
    const struct cpu_ring *rings = ring_set_sample_rings(pressure->rings);
    for (size_t i = 0; i < pressure->rings->cpu_count; i++)
        if (!is_watched)
            unwatch(pressure, rings[i].buffer.descriptor);
        else if (rings[i].spill)
            (void)watch(pressure, rings[i].buffer.descriptor, EPOLLIN | EPOLLET, (int)i);
}

/* A ring that gets no queue, for lack of memory, is left to the draining thread. */
static void start_spilling(struct pressure *pressure) {
    struct ring_set *set = pressure->rings;
    size_t size = MAX_QUEUE_SIZE;
    while (size > MIN_QUEUE_SIZE && size * set->cpu_count > TOTAL_QUEUE_SIZE)
        size /= 2;
    pressure->is_spilling = true;
    for (size_t i = 0; i < set->cpu_count; i++) {
        struct cpu_ring *ring = &ring_set_sample_rings(set)[i];
        ring->spill = spill_queue_create(&ring->buffer, &set->kinds[RING_SAMPLES].format, size);
    }
    watch_rings(pressure, true);
}

void pressure_replace_wakeups(struct pressure *pressure, int instead) {
    if (!pressure->is_spilling || instead == pressure->instead)
        return;
    if (instead < 0)
        unwatch(pressure, pressure->instead);
    else
        (void)watch(pressure, instead, EPOLLIN | EPOLLET, WAKEUP_ANY_RING);
    pressure->instead = instead;
    struct timespec tick = clock_timespec(instead < 0 ? 0 : pressure->ring_span / 4);
    (void)timerfd_settime(pressure->timer, 0, &(struct itimerspec){tick, tick}, NULL);
    watch_rings(pressure, instead < 0);
}

static void add_spill_threads(struct pressure *pressure, size_t target_threads) {
    size_t wanted = MIN(MIN_SPILL_THREADS + target_threads / THREADS_PER_SPILL_THREAD,
                        (size_t)MAX_SPILL_THREADS);
    pthread_attr_t attributes;
    if (pressure->thread_count >= wanted || pthread_attr_init(&attributes))
        return;
    (void)pthread_attr_setstacksize(&attributes, SPILL_STACK_SIZE);
    for (; pressure->thread_count < wanted; pressure->thread_count++) {
        pthread_t *thread = &pressure->threads[pressure->thread_count];
        if (pthread_create(thread, &attributes, run_spill_thread, pressure))
            break;
        priority_pass_on(*thread);
    }
    (void)pthread_attr_destroy(&attributes);
}

static bool has_half_full_ring(const struct ring_set *set) {
    struct cpu_ring *rings = ring_set_sample_rings(set);
    for (size_t i = 0; i < set->cpu_count; i++) {
        struct ring_buffer *ring = &rings[i].buffer;
        ring_buffer_refresh(ring);
        if (ring->head - ring_buffer_tail(ring) > ring->size / 2)
            return true;
    }
    return false;
}

void pressure_begin_drain(struct pressure *pressure, size_t target_threads) {
    if (pressure->is_spilling)
        (void)eventfd_read(pressure->drain_request, &(eventfd_t){0});
    else if (pressure->ring_span < SHORT_RING_SPAN ||
             target_threads > MANY_THREADS_PER_CPU * pressure->cpus ||
             has_half_full_ring(pressure->rings))
        start_spilling(pressure);
    if (pressure->is_spilling)
        add_spill_threads(pressure, target_threads);
    pressure->drain_began = clock_now();
}

/* The fourth field of /proc/loadavg begins with the number of threads that are runnable. */
uint64_t pressure_competing_threads(const struct pressure *pressure) {
    char line[128];
    char *slash = pressure->is_spilling && file_read_line("/proc/loadavg", line, sizeof line)
                      ? strchr(line, '/')
                      : NULL;
    const char *field = slash ? memrchr(line, ' ', (size_t)(slash - line)) : NULL;
    uint64_t runnable = field ? strtoull(field, NULL, 10) : 0;
    return runnable > MANY_THREADS_PER_CPU * pressure->cpus ? runnable : 0;
}

/* ---- Thinning */

unsigned pressure_thin(struct pressure *pressure, const struct cpu_ring *ring) {
    unsigned count = 1;
    uint64_t stride = 1;
    if (ring->spill) {
        uint64_t elapsed = clock_now() - pressure->drain_began;
        count = spill_queue_sample_count(ring->spill);
        stride += elapsed > LONG_DRAIN ? (elapsed - LONG_DRAIN) / STRIDE_STEP : 0;
    }
    unsigned factor = thinning_next(&pressure->thinning, count, (unsigned)MIN(stride, MAX_STRIDE));
    if (factor != 1)
        pressure->thinning_until = clock_now() + NANOSECONDS_PER_SECOND;
    pressure->taken += count;
    pressure->kept += factor > 0;
    return factor;
}

struct error *pressure_warn(const struct pressure *pressure, warning_list *warnings) {
    if (pressure->taken - pressure->kept <= pressure->taken / 100 &&
        !warning_is_listed(warnings, "thinned-samples"))
        return NULL;
    return warning_update(
        warnings, "thinned-samples",
        "the collector got too little CPU time for all samples, so it kept %" PRIu64 " of %" PRIu64
        " at random and weighted them to stand for the rest; shares "
        "are unbiased but less precise; lower the rate with -F, or collect as root",
        pressure->kept, pressure->taken);
}
