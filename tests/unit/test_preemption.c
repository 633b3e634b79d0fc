/* Which wakeups count as preemptions, by built schedstat files. */
#include "collect/sampler/perf/preemption.h"
#include "tests/unit/testing.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum {
    SMALL = 3000, /* nanoseconds */
    LONG = 20000
};

/* The outcome of the last of `count` wakeups that each wait for `delay`. */
static enum wakeup_delay wake(struct wakeup_meter *meter, int count, uint64_t delay) {
    struct wakeup wakeup = {0};
    for (int i = 0; i < count; i++) {
        descriptor_cleanup(&meter->descriptor);
        meter->descriptor = memfd_create("schedstat", MFD_CLOEXEC);
        assert_true(dprintf(meter->descriptor, "%" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
                            meter->runtime, meter->run_delay + delay, meter->timeslices + 1) > 0);
        wakeup = wakeup_meter_read(meter);
    }
    return wakeup.delay;
}

TEST(a_small_delay_counts_only_where_nearly_no_wakeup_is_without_one) {
    SCOPED(wakeup_meter) struct wakeup_meter meter;
    wakeup_meter_init(&meter);
    meter.has_normal_priority = true;
    for (int i = 0; i < 100; i++) {
        assert_int_equal(wake(&meter, 4, SMALL), DELAY_LONG);
        assert_int_equal(wake(&meter, 1, 0), DELAY_NONE);
    }
    assert_int_equal(wake(&meter, 100, SMALL), DELAY_SMALL);
    assert_int_equal(wake(&meter, 1, LONG), DELAY_LONG);
    assert_int_equal(wake(&meter, 1, 0), DELAY_NONE);
    assert_int_equal(wake(&meter, 1, SMALL), DELAY_SMALL);
}

TEST(a_wakeup_that_the_kernel_did_not_count_proves_nothing) {
    SCOPED(wakeup_meter) struct wakeup_meter meter;
    wakeup_meter_init(&meter);
    assert_int_equal(wake(&meter, 1, 0), DELAY_NONE);
    assert_int_equal(wakeup_meter_read(&meter).delay, DELAY_LONG);
}

static void *init_at_low_priority(void *meter) {
    if (setpriority(PRIO_PROCESS, 0, 19))
        abort();
    wakeup_meter_init(meter);
    return NULL;
}

/* Such a thread seldom preempts, but soon gets the CPU of a target that yields. */
TEST(a_small_delay_never_counts_at_a_low_priority) {
    SCOPED(wakeup_meter) struct wakeup_meter meter = {-1};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, init_at_low_priority, &meter), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(wake(&meter, 100, SMALL), DELAY_LONG);
    assert_int_equal(wake(&meter, 1, 0), DELAY_NONE);
}

TEST(a_real_time_reader_may_wait_for_a_thread_that_is_in_the_kernel) {
    struct kernel_record sample = {.tid = (uint32_t)gettid(), .sample.in_kernel = true};
    struct wakeup wakeup = {DELAY_LONG, .is_brief_real_time = true};
    assert_int_equal(wakeup_delay_at(wakeup, &sample), DELAY_NONE);
    assert_int_equal(wakeup_delay_at((struct wakeup){DELAY_LONG}, &sample), DELAY_LONG);
    sample.sample.in_kernel = false;
    assert_int_equal(wakeup_delay_at(wakeup, &sample), DELAY_LONG);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_delay_counts_only_where_nearly_no_wakeup_is_without_one),
        cmocka_unit_test(a_wakeup_that_the_kernel_did_not_count_proves_nothing),
        cmocka_unit_test(a_real_time_reader_may_wait_for_a_thread_that_is_in_the_kernel),
        cmocka_unit_test(a_small_delay_never_counts_at_a_low_priority)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
