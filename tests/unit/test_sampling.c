/* The perf sampler: the periods of its timers, which samples of the idle task it keeps, its
 * check of the kernel's switch records, and when its window is small. */
#include "collect/sampler/perf/idle.h"
#include "collect/sampler/perf/off_cpu.h"
#include "collect/sampler/perf/thread_burst.h"
#include "collect/sampler/perf/timers.h"
#include "tests/unit/testing.h"

#include <errno.h>
#include <math.h>

TEST(a_pair_of_timers_keeps_the_rate_and_avoids_the_period) {
    SCOPED(timers) struct timers timers;
    timers_init(&timers, 0);
    const uint64_t period = 10000000;
    double rates[2];
    for (unsigned timer = 0; timer < 2; timer++) {
        rates[timer] = (double)period / (double)timers_period(&timers, period, timer);
        assert_in_range((uintmax_t)(fabs(rates[timer] - 1) * 10000), 199, 801);
    }
    assert_true(fabs(rates[0] + rates[1] - 2) < 1e-6);
    assert_in_range(timers_frequency(&timers, 100), 96, 99);
    assert_int_equal(timers_frequency(&timers, 1), 1);
}

TEST(no_timer_is_faster_than_the_kernel_runs_one) {
    const struct timers timers = {.rate_offset = 0.05};
    assert_int_equal(timers_period(&timers, 10000, 0), 10000);
}

/* Returns which timer is active after a round that follows so many samples. */
static unsigned active_after(struct timers *timers, unsigned samples) {
    while (samples--)
        timers_note_sample(timers, 0);
    timers->next_switch = 1;
    timers_switch(timers);
    return timers->pairs.items[0].active;
}

TEST(timers_switch_after_a_sample_but_seldom_while_threads_exit) {
    SCOPED(timers) struct timers timers;
    timers_init(&timers, 0);
    assert_succeeds(array_push(&timers.pairs, (struct timer_pair){.descriptors = {-1, -1}}));
    assert_int_equal(active_after(&timers, 0), 0);
    assert_int_equal(active_after(&timers, 1), 1);
    assert_int_equal(active_after(&timers, 1), 0);
    timers_note_exit(&timers, UINT64_C(3600000000000));
    assert_int_equal(active_after(&timers, 127), 0);
    assert_int_equal(active_after(&timers, 1), 1);
}

TEST(one_timer_counts_on_either_side_of_a_change_of_window) {
    SCOPED(timers) struct timers timers;
    timers_init(&timers, 2048);
    assert_succeeds(array_push(&timers.pairs, (struct timer_pair){.descriptors = {-1, -2, -3}}));
    for (int is_small = 1; is_small >= 0; is_small--) {
        timers_use_small_window(&timers, is_small);
        uint64_t changed = timers.window_changed;
        timers_use_small_window(&timers, is_small);
        assert_int_equal(timers_active_descriptor(&timers, 0), is_small ? -3 : -1);
        assert_true(timers_is_overlap(&timers, is_small, changed - 1));
        assert_false(timers_is_overlap(&timers, !is_small, changed - 1));
        assert_false(timers_is_overlap(&timers, is_small, changed));
        assert_true(timers_is_overlap(&timers, !is_small, changed));
        assert_int_equal(active_after(&timers, 1), !is_small);
    }
}

static const uint64_t millisecond = 1000000;

static void take_records(struct thread_burst *burst, enum kernel_record_kind kind, unsigned count,
                         uint64_t milliseconds) {
    while (count--)
        thread_burst_take(
            burst, &(struct kernel_record){.kind = kind, .time = milliseconds * millisecond});
}

TEST(the_window_is_small_for_a_moment_unless_the_new_threads_are_busy) {
    struct thread_burst burst;
    thread_burst_init(&burst, 2, 64 * millisecond);
    take_records(&burst, KERNEL_FORK, 200, 1000);
    assert_int_equal(thread_burst_end(&burst), 1050 * millisecond);
    thread_burst_note_load(&burst, 300);
    thread_burst_note_load(&burst, 20);
    assert_int_equal(thread_burst_end(&burst), 2650 * millisecond);
    thread_burst_note_sample(&burst, true);
    assert_int_equal(thread_burst_end(&burst), 1450 * millisecond);
    thread_burst_note_load(&burst, 0);
    assert_int_equal(thread_burst_end(&burst), 1050 * millisecond);
}

TEST(threads_that_are_idle_or_gone_do_not_keep_the_window_small) {
    struct thread_burst burst;
    thread_burst_init(&burst, 2, 64 * millisecond);
    take_records(&burst, KERNEL_FORK, 10000, 1000);
    thread_burst_note_load(&burst, 10);
    assert_int_equal(thread_burst_end(&burst), 1130 * millisecond);
    take_records(&burst, KERNEL_EXIT, 10000, 2000);
    take_records(&burst, KERNEL_LOST, 1, 2000);
    take_records(&burst, KERNEL_FORK, 20, 3000);
    assert_int_equal(thread_burst_latest_end(&burst), 3210 * millisecond);
}

TEST(slow_growth_and_churn_are_no_burst) {
    struct thread_burst burst;
    thread_burst_init(&burst, 2, 64 * millisecond);
    take_records(&burst, KERNEL_LOST, 1, 0);
    for (unsigned time = 1; time < 1000; time++) {
        take_records(&burst, KERNEL_FORK, time % 10 ? 4 : 5, time);
        take_records(&burst, KERNEL_EXIT, 4, time);
    }
    assert_int_equal(thread_burst_latest_end(&burst), 0);
}

TEST(a_repeated_burst_counts_only_after_a_loss) {
    struct thread_burst burst;
    thread_burst_init(&burst, 2, 64 * millisecond);
    for (unsigned time = 1000; time <= 3000; time += 1000) {
        take_records(&burst, KERNEL_LOST, time == 3000, time);
        take_records(&burst, KERNEL_FORK, 100, time);
        take_records(&burst, KERNEL_EXIT, 100, time);
        assert_int_equal(thread_burst_end(&burst), (time == 3000 ? 3050 : 1050) * millisecond);
    }
}

enum {
    IDLE_LOOP = 0x1010,
    SOFTIRQ = 0x2010,
    ELSEWHERE = 0x3010
};

static bool drops(bool pid_zero_is_idle, uint32_t pid, uint64_t caller, uint64_t root) {
    const struct idle_filter filter = {.idle_loop = {0x1000, 0x1100},
                                       .softirq_loop = {0x2000, 0x2100},
                                       .pid_zero_is_idle = pid_zero_is_idle};
    const uint64_t chain[] = {ELSEWHERE, caller, root};
    const struct kernel_record sample = {
        .kind = KERNEL_SAMPLE,
        .pid = pid,
        .sample = {.in_kernel = true, .call_chain = {(const uint8_t *)chain, sizeof chain}}};
    return idle_filter_drops(&filter, &sample);
}

TEST(only_idling_is_dropped) {
    assert_true(drops(true, 0, ELSEWHERE, IDLE_LOOP));
    assert_true(drops(true, 0, ELSEWHERE, ELSEWHERE));
    assert_false(drops(true, 0, SOFTIRQ, IDLE_LOOP));
    assert_false(drops(true, 42, ELSEWHERE, ELSEWHERE));
}

TEST(processes_of_another_namespace_are_not_taken_for_idling) {
    assert_true(drops(false, 0, ELSEWHERE, IDLE_LOOP));
    assert_false(drops(false, 0, ELSEWHERE, ELSEWHERE));
}

TEST(a_kernel_that_looks_too_old_passes_if_it_has_the_preemption_flag) {
    struct error *error = off_cpu_check_kernel("3.10.0-1160.el7.x86_64");
    if (error && (error->number == EACCES || error->number == EPERM)) {
        error_destroy(error);
        skip();
    }
    assert_succeeds(error);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pair_of_timers_keeps_the_rate_and_avoids_the_period),
        cmocka_unit_test(no_timer_is_faster_than_the_kernel_runs_one),
        cmocka_unit_test(timers_switch_after_a_sample_but_seldom_while_threads_exit),
        cmocka_unit_test(one_timer_counts_on_either_side_of_a_change_of_window),
        cmocka_unit_test(the_window_is_small_for_a_moment_unless_the_new_threads_are_busy),
        cmocka_unit_test(threads_that_are_idle_or_gone_do_not_keep_the_window_small),
        cmocka_unit_test(slow_growth_and_churn_are_no_burst),
        cmocka_unit_test(a_repeated_burst_counts_only_after_a_loss),
        cmocka_unit_test(only_idling_is_dropped),
        cmocka_unit_test(processes_of_another_namespace_are_not_taken_for_idling),
        cmocka_unit_test(a_kernel_that_looks_too_old_passes_if_it_has_the_preemption_flag),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
