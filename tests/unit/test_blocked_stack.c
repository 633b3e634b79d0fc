/* Polls a thread of this process while it waits for another. */
#include "collect/threading/blocked_stack.h"
#include "format/events/futex_use.h"
#include "tests/unit/testing.h"

#include <pthread.h>
#include <semaphore.h>

enum {
    MAX_POLLS = 5000
};

static sem_t release;
static _Atomic pid_t joiner_tid;

static void *await_release(void *unused) {
    (void)sem_wait(&release);
    return unused;
}

static void *join_another(void *unused) {
    pthread_t other;
    if (pthread_create(&other, NULL, await_release, NULL))
        abort();
    joiner_tid = gettid();
    (void)pthread_join(other, NULL);
    return unused;
}

TEST(a_join_is_recognized_before_the_tracker_knows_the_thread) {
    static const struct tracker tracker;
    SCOPED(blocked_stack_reader) struct blocked_stack_reader reader;
    blocked_stack_reader_init(&reader, &tracker, NULL, NULL, 0);
    SCOPED(blocked_stack) struct blocked_stack stack = {0};
    pthread_t joiner;
    assert_int_equal(sem_init(&release, 0, 0), 0);
    assert_int_equal(pthread_create(&joiner, NULL, join_another, NULL), 0);
    bool denied = false;
    for (int i = 0; i < MAX_POLLS && !denied && !stack.attributes.object_kind; i++) {
        (void)usleep(1000);
        if (joiner_tid)
            assert_succeeds(blocked_stack_from_proc(&reader, (uint32_t)getpid(),
                                                    (uint32_t)joiner_tid, &stack, &denied));
    }
    assert_int_equal(sem_post(&release), 0);
    assert_int_equal(pthread_join(joiner, NULL), 0);
    assert_int_equal(stack.attributes.object_kind, FUTEX_USE_JOIN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_join_is_recognized_before_the_tracker_knows_the_thread)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
