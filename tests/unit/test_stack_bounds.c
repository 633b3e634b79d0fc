/* Finds the tops of stacks in this process, and signal contexts in built copies of stacks. */
#include "collect/stacks/bounds.h"
#include "collect/stacks/signal_context.h"
#include "collect/stacks/stacks.h"
#include "tests/unit/testing.h"

#include <sys/mman.h>
#include <sys/utsname.h>
#include <ucontext.h>

enum {
    KB = 1024,
    THREAD_LOCAL_BYTES = 200 * KB
};

/* The top of the stack that holds `sp`, for the calling thread, with nothing known before. */
static uint64_t top_of(const void *sp) {
    struct stack_bounds bounds;
    stack_bounds_init(&bounds);
    uint64_t top = stack_bounds_top(
        &bounds, &(struct stack_copy){(uint32_t)getpid(), (uint32_t)gettid(), (uintptr_t)sp});
    stack_bounds_cleanup(&bounds);
    return top;
}

TEST(the_main_stack_ends_below_the_environment) {
    const void *frame = __builtin_frame_address(0);
    assert_in_range(top_of(frame), (uintptr_t)frame, (uintptr_t)environ);
}

static _Thread_local char thread_locals[THREAD_LOCAL_BYTES];

static void *measure_outer_frames(void *size) {
    const void *frame = __builtin_frame_address(0);
    __asm__ volatile("" : : "r"(thread_locals) : "memory");
    *(uint64_t *)size = top_of(frame) - (uintptr_t)frame;
    return NULL;
}

static void *measure_below_cleanup_handler(void *size) {
    pthread_cleanup_push(free, NULL);
    measure_outer_frames(size);
    pthread_cleanup_pop(false);
    return NULL;
}

TEST(a_threads_stack_ends_below_its_thread_local_storage) {
    void *(*const starts[])(void *) = {measure_outer_frames, measure_below_cleanup_handler};
    for (size_t i = 0; i < 2; i++) {
        uint64_t size = 0;
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, starts[i], &size), 0);
        assert_int_equal(pthread_join(thread, NULL), 0);
        assert_in_range(size, 256, 16 << 10);
    }
}

struct trimmed_copy {
    size_t size;
    bool window_full;
};

/* Trims a sample of this thread, whose copy begins at `sp` and has that size. */
static struct trimmed_copy trimmed(uint64_t sp, size_t size) {
    struct utsname host;
    struct stack_reader *reader = NULL;
    assert_int_equal(uname(&host), 0);
    assert_succeeds(stack_reader_create(host.machine, (uint32_t)size, &reader));
    const struct architecture *architecture = architecture_find(host.machine, false);
    struct kernel_record record = {
        .pid = (uint32_t)getpid(),
        .tid = (uint32_t)gettid(),
        .sample = {.registers = {(const uint8_t *)&sp, sizeof sp},
                   .register_mask = UINT64_C(1) << architecture->perf_numbers[architecture->sp],
                   .stack.size = size,
                   .window_full = true}};
    stack_reader_trim(reader, &record);
    stack_reader_destroy(reader);
    return (struct trimmed_copy){record.sample.stack.size, record.sample.window_full};
}

static void *trim_around_top(void *copies) {
    uint64_t top = top_of(__builtin_frame_address(0));
    ((struct trimmed_copy *)copies)[0] = trimmed(top - 256, 4096);
    ((struct trimmed_copy *)copies)[1] = trimmed(top - 8192, 4096);
    ((struct trimmed_copy *)copies)[2] = trimmed(top + 256, 4096);
    return NULL;
}

TEST(a_copy_is_trimmed_only_if_it_passes_the_top_of_the_threads_stack) {
    struct trimmed_copy copies[3];
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, trim_around_top, copies), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(copies[i].size, i ? 4096 : 256);
        assert_int_equal(copies[i].window_full, i > 0);
    }
}

/* The distance from the start of `size` writable bytes to their top, or 0 if none is found. Below
 * them lie `guard` inaccessible bytes, and below those readable ones. */
static uint64_t found_size(size_t guard, size_t size) {
    const size_t margin = 64 << 10;
    size_t total = margin + guard + size + margin;
    char *memory = mmap(NULL, total, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    char *stack = memory + margin + guard;
    assert_int_equal(mprotect(memory + margin, guard, PROT_NONE), 0);
    assert_int_equal(mprotect(stack, size, PROT_READ | PROT_WRITE), 0);
    uint64_t top = top_of(stack + 64);
    assert_int_equal(munmap(memory, total), 0);
    return top ? top - (uintptr_t)stack : 0;
}

TEST(other_memory_is_a_stack_only_if_it_is_small_and_above_a_small_guard) {
    const size_t guard = 64 << 10;
    const size_t size = 1024 << 10;
    assert_int_equal(found_size(guard, size), size);
    assert_int_equal(found_size(0, size), 0);
    assert_int_equal(found_size(2 * guard, size), 0);
    assert_int_equal(found_size(guard, 10 * size), 0);
}

/* ---- Signal contexts */

enum {
    SIGNAL_STACK = 0x100000,
    SIGNAL_STACK_SIZE = 64 * KB,
    SP = SIGNAL_STACK + 32 * KB + 8,
    INNER = KB + 8, /* where contexts lie in the copy */
    OUTER = 8 * KB + 8,
    INTERRUPTED_SP = 0x7000000
};

static uint8_t copy[16 * KB];

/* What the kernel writes for a handler on the signal stack. */
static ucontext_t context_for(uint64_t interrupted_sp) {
    ucontext_t context = {
        .uc_stack = {.ss_sp = map_pointer(SIGNAL_STACK), .ss_size = SIGNAL_STACK_SIZE}};
#if defined(__x86_64__)
    context.uc_mcontext.gregs[REG_RSP] = (greg_t)interrupted_sp;
    context.uc_mcontext.gregs[REG_CSGSFS] = 0x33;
    context.uc_mcontext.fpregs = map_pointer(SP + 12 * KB);
#elif defined(__aarch64__)
    context.uc_mcontext.sp = interrupted_sp;
    memcpy(context.uc_mcontext.__reserved, (uint32_t[]){0x46508001, 528}, 8);
#else
    skip();
#endif
    return context;
}

/* The interrupted sp that is found in the first `size` bytes of a copy with these contexts, or 0.
 */
static uint64_t find(ucontext_t inner, ucontext_t outer, size_t size) {
    memcpy(copy + INNER, &inner, sizeof inner);
    memcpy(copy + OUTER, &outer, sizeof outer);
    struct signal_context found;
    if (!signal_context_find(SP, (struct bytes){copy, size}, &found))
        return 0;
    assert_int_equal(found.stack_start, SIGNAL_STACK);
    assert_int_equal(found.stack_end, SIGNAL_STACK + SIGNAL_STACK_SIZE);
    return found.interrupted_sp;
}

static const ucontext_t none;

TEST(a_context_is_found_only_if_the_copy_holds_it) {
    assert_int_equal(find(none, context_for(INTERRUPTED_SP), sizeof copy), INTERRUPTED_SP);
    assert_int_equal(find(none, context_for(INTERRUPTED_SP), OUTER + 64), 0);
    assert_int_equal(find(none, none, sizeof copy), 0);
}

TEST(the_context_of_a_nested_signal_is_passed_over) {
    ucontext_t nested = context_for(SP + 6 * KB);
    assert_int_equal(find(nested, context_for(INTERRUPTED_SP), sizeof copy), INTERRUPTED_SP);
    assert_int_equal(find(nested, none, sizeof copy), 0);
}

TEST(contexts_that_the_kernel_did_not_push_here_are_passed_over) {
    ucontext_t of_fiber = {.uc_stack = context_for(0).uc_stack};
    ucontext_t linked = context_for(INTERRUPTED_SP);
    linked.uc_link = &of_fiber;
    ucontext_t of_higher_stack = context_for(INTERRUPTED_SP);
    of_higher_stack.uc_stack.ss_sp = map_pointer(SP + 8);
    ucontext_t of_lower_stack = context_for(INTERRUPTED_SP);
    of_lower_stack.uc_stack.ss_size = KB;
    assert_int_equal(find(of_fiber, linked, sizeof copy), 0);
    assert_int_equal(find(of_higher_stack, of_lower_stack, sizeof copy), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_main_stack_ends_below_the_environment),
        cmocka_unit_test(a_threads_stack_ends_below_its_thread_local_storage),
        cmocka_unit_test(a_copy_is_trimmed_only_if_it_passes_the_top_of_the_threads_stack),
        cmocka_unit_test(other_memory_is_a_stack_only_if_it_is_small_and_above_a_small_guard),
        cmocka_unit_test(a_context_is_found_only_if_the_copy_holds_it),
        cmocka_unit_test(the_context_of_a_nested_signal_is_passed_over),
        cmocka_unit_test(contexts_that_the_kernel_did_not_push_here_are_passed_over)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
