#include "collect/system/clock.h"

#include "collect/system/procfs.h"
#include "format/support/file.h"
#include "format/support/values.h"

#include <pthread.h>

static uint64_t namespace_offset;

static uint64_t read_offset(const char *path) {
    static const char name[] = "monotonic";
    char text[128];
    if (!file_read_line(path, text, sizeof text) || !text_starts_with(text, name))
        return namespace_offset;
    char *rest = NULL;
    uint64_t seconds = (uint64_t)strtoll(text + strlen(name), &rest, 10);
    return seconds * NANOSECONDS_PER_SECOND + strtoull(rest, NULL, 10);
}

static void read_namespace_offset(void) {
    namespace_offset = read_offset("/proc/self/timens_offsets");
}

uint64_t clock_offset_of_process(uint32_t pid) {
    return read_offset(proc_path(pid, "timens_offsets").text);
}

static uint64_t read_clock(clockid_t clock) {
    struct timespec time = {0};
    (void)clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * NANOSECONDS_PER_SECOND + (uint64_t)time.tv_nsec;
}

uint64_t clock_now(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_namespace_offset);
    return read_clock(CLOCK_MONOTONIC) - namespace_offset;
}

uint64_t clock_thread_cpu(void) {
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

uint64_t clock_process_cpu(uint32_t pid) {
    clockid_t clock = 0;
    return clock_getcpuclockid((pid_t)pid, &clock) ? 0 : read_clock(clock);
}

uint64_t clock_wall(void) {
    return read_clock(CLOCK_REALTIME);
}

uint64_t clock_tick(void) {
    return NANOSECONDS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
}

uint64_t clock_wall_of_ticks(uint64_t ticks) {
    return clock_wall() - read_clock(CLOCK_BOOTTIME) + ticks * clock_tick();
}

struct timespec clock_timespec(uint64_t nanoseconds) {
    return (struct timespec){(time_t)(nanoseconds / NANOSECONDS_PER_SECOND),
                             (long)(nanoseconds % NANOSECONDS_PER_SECOND)};
}

void clock_poll_until(struct pollfd *descriptors, size_t count, uint64_t deadline) {
    uint64_t now = clock_now();
    struct timespec timeout = clock_timespec(deadline > now ? deadline - now : 0);
    (void)ppoll(descriptors, count, deadline == NO_DEADLINE ? NULL : &timeout, NULL);
}
