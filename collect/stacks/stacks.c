#include "collect/stacks/stacks.h"

#include "collect/stacks/bounds.h"
#include "collect/stacks/signal_context.h"

#include <elf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/param.h>

/* In bytes. */
enum {
    MAX_READ = 64 << 20,
    MOVE_ALIGNMENT = 256, /* moved frames keep their alignment up to this */
    /* So many of the innermost bytes must be the same in memory as in the kernel's copy. */
    COMPARED_BYTES = 512,
    REGISTERS_SIZE = 64 * 8, /* the room for a sample's registers */
};

enum {
    /* Go's frame pointers complete a stack unless the kernel's chain is cut, as a rule at 127
     * entries. */
    LONG_CHAIN_ENTRIES = 100,
    /* The registers that hold Go's current goroutine, by their DWARF numbers. */
    GOROUTINE_X86_64 = 14,
    GOROUTINE_AARCH64 = 28,
};

struct stack_reader {
    const struct architecture *architectures[2]; /* by raw_sample.is_32_bit; may be NULL */
    uint32_t window;
    struct stack_bounds bounds;
};

struct error *stack_reader_create(const char *machine, uint32_t window,
                                  struct stack_reader **reader) {
    TRY_ALLOCATE(*reader, 1);
    (*reader)->architectures[false] = architecture_find(machine, false);
    (*reader)->architectures[true] = architecture_find(machine, true);
    (*reader)->window = window;
    stack_bounds_init(&(*reader)->bounds);
    return NULL;
}

void stack_reader_destroy(struct stack_reader *reader) {
    if (reader)
        stack_bounds_cleanup(&reader->bounds);
    free(reader);
}

void stack_reader_forget(struct stack_reader *reader, uint32_t pid, uint32_t tid) {
    stack_bounds_forget(&reader->bounds, pid, tid);
}

/* ---- What a copy lacks */

/* False for a sample that has no user-mode stack. */
static bool copy_of(const struct stack_reader *reader, const struct kernel_record *record,
                    struct stack_copy *copy) {
    const struct architecture *architecture = reader->architectures[record->sample.is_32_bit];
    *copy = (struct stack_copy){record->pid, record->tid, .bytes = record->sample.stack};
    return record->pid && architecture &&
           raw_sample_register(&record->sample, architecture->perf_numbers[architecture->sp],
                               &copy->sp);
}

static bool find_signal_context(const struct kernel_record *record, const struct stack_copy *copy,
                                struct signal_context *found) {
    return !record->sample.is_32_bit && signal_context_find(copy->sp, copy->bytes, found);
}

/* A goroutine's descriptor begins with the bounds of its stack, whose size is a power of two.
 * Returns the top, or 0 if the thread is not deep in a goroutine. */
static uint64_t find_goroutine_top(const struct stack_reader *reader,
                                   const struct kernel_record *record, uint64_t sp) {
    const struct raw_sample *sample = &record->sample;
    const struct architecture *architecture = reader->architectures[sample->is_32_bit];
    unsigned number = architecture->elf_machine == EM_X86_64 ? GOROUTINE_X86_64 : GOROUTINE_AARCH64;
    uint64_t goroutine = 0;
    uint64_t bounds[2];
    if (architecture->word_size != 8 || !sample->window_full ||
        raw_sample_chain(sample, PERF_CONTEXT_USER).size / 8 < LONG_CHAIN_ENTRIES ||
        !raw_sample_register(sample, architecture->perf_numbers[number], &goroutine) ||
        proc_read_memory(record->tid, goroutine, bounds, sizeof bounds) != sizeof bounds)
        return 0;
    uint64_t size = bounds[1] - bounds[0];
    return sp - bounds[0] < size && powerof2(size) && size <= INT32_MAX ? bounds[1] : 0;
}

static uint64_t find_top(struct stack_reader *reader, const struct kernel_record *record,
                         const struct stack_copy *copy) {
    uint64_t top = stack_bounds_top(&reader->bounds, copy);
    return top ? top : find_goroutine_top(reader, record, copy->sp);
}

enum copy_state stack_reader_check(struct stack_reader *reader, const struct kernel_record *record,
                                   bool thorough, uint64_t *size) {
    struct stack_copy copy;
    if (!copy_of(reader, record, &copy))
        return COPY_WHOLE;
    bool denied = false;
    uint64_t top = stack_bounds_own_top(&reader->bounds, &copy, &denied);
    if (denied)
        return COPY_UNCHECKABLE;
    bool holds_own_top = top - copy.sp <= copy.bytes.size;
    struct signal_context context;
    *size = reader->window;
    if ((thorough || !holds_own_top) && find_signal_context(record, &copy, &context))
        return COPY_CUT;
    top = holds_own_top ? top : find_top(reader, record, &copy);
    if (!top)
        return COPY_WHOLE;
    *size = MIN(top - copy.sp, (uint64_t)MAX_READ);
    if (*size > copy.bytes.size)
        return COPY_CUT;
    return *size > reader->window / 2 ? COPY_NEARLY_CUT : COPY_WHOLE;
}

void stack_reader_trim(struct stack_reader *reader, struct kernel_record *record) {
    struct stack_copy copy;
    if (record->tid == record->pid || !copy_of(reader, record, &copy))
        return;
    uint64_t top = stack_bounds_own_top(&reader->bounds, &copy, &(bool){false});
    if (top <= copy.sp || top - copy.sp >= copy.bytes.size)
        return;
    record->sample.stack.size = (size_t)(top - copy.sp);
    record->sample.window_full = false;
}

/* ---- Reading */

/* Appends `size` bytes of the target's memory to `storage`, or as many as can be read. */
static enum unread_cause read_range(uint32_t tid, uint64_t address, size_t size,
                                    struct buffer *storage) {
    uint8_t *room = buffer_extend(storage, size);
    errno = 0;
    size_t done = room ? proc_read_memory(tid, address, room, size) : 0;
    storage->size -= room ? size - done : 0;
    if (done == size)
        return UNREAD_NONE;
    return errno == EPERM || errno == EACCES || errno == ENOSYS ? UNREAD_DENIED : UNREAD_FAILED;
}

static struct bytes stack_in(const struct buffer *storage) {
    return (struct bytes){storage->data + REGISTERS_SIZE, storage->size - REGISTERS_SIZE};
}

/* Adds `distance` to each aligned word that points into the signal stack. */
static void move_pointers(uint8_t *words, size_t size, const struct signal_context *context,
                          uint64_t distance) {
    for (size_t at = 0; at + 8 <= size; at += 8) {
        uint64_t word = bytes_load(words + at, 8);
        if (word >= context->stack_start && word <= context->stack_end)
            bytes_store(words + at, 8, word + distance);
    }
}

/* `storage` has the registers and the signal stack. This moves both, and appends the interrupted
 * stack. `*is_cut` tells whether that may go on beyond what was read. */
static enum unread_cause append_interrupted_stack(struct stack_reader *reader,
                                                  const struct stack_copy *copy,
                                                  const struct signal_context *context,
                                                  struct buffer *storage, bool *is_cut) {
    size_t size = (size_t)MIN(stack_in(storage).size, context->stack_end - copy->sp);
    uint64_t distance = (context->interrupted_sp - copy->sp - size) & -(uint64_t)MOVE_ALIGNMENT;
    size_t misalignment = -copy->sp % 8;
    move_pointers(storage->data, REGISTERS_SIZE, context, distance);
    move_pointers(storage->data + REGISTERS_SIZE + misalignment, size - misalignment, context,
                  distance);
    storage->size = REGISTERS_SIZE + size;
    static const uint8_t zeros[MOVE_ALIGNMENT];
    buffer_put(storage, zeros, (size_t)(context->interrupted_sp - (copy->sp + distance + size)));

    struct stack_copy interrupted = {copy->pid, copy->tid, context->interrupted_sp};
    uint64_t top = stack_bounds_top(&reader->bounds, &interrupted);
    *is_cut = !top || top - interrupted.sp > MAX_READ;
    size_t before = storage->size;
    enum unread_cause cause = read_range(
        copy->tid, interrupted.sp,
        top ? (size_t)MIN(top - interrupted.sp, (uint64_t)MAX_READ) : reader->window, storage);
    return !top && storage->size > before ? UNREAD_NONE : cause;
}

/* This cannot show that the thread stood still, but often shows that it did not. A system call may
 * write to the stack while the thread's own code stands still. */
static enum unread_cause compare_innermost_bytes(const struct kernel_record *record,
                                                 const struct stack_copy *copy,
                                                 struct buffer *scratch) {
    size_t size = record->sample.in_kernel ? 0 : MIN(copy->bytes.size, (size_t)COMPARED_BYTES);
    scratch->size = 0;
    enum unread_cause cause = size ? read_range(copy->tid, copy->sp, size, scratch) : UNREAD_NONE;
    if (!cause && !bytes_equal(buffer_bytes(scratch), (struct bytes){copy->bytes.data, size}))
        return UNREAD_LATE;
    return cause;
}

/* Fills `storage` with the registers, the kernel's copy, and the rest of the stack up to `top`. */
static enum unread_cause read_up_to(const struct raw_sample *sample, const struct stack_copy *copy,
                                    uint64_t top, struct buffer *storage) {
    static const uint8_t zeros[REGISTERS_SIZE];
    storage->size = 0;
    buffer_put(storage, sample->registers.data, sample->registers.size);
    buffer_put(storage, zeros, REGISTERS_SIZE - sample->registers.size);
    buffer_put(storage, copy->bytes.data, copy->bytes.size);
    uint64_t end = copy->sp + copy->bytes.size;
    if (storage->failed || !top)
        return UNREAD_FAILED;
    return top > end ? read_range(copy->tid, end, (size_t)(top - end), storage) : UNREAD_NONE;
}

enum unread_cause stack_reader_read(struct stack_reader *reader, struct kernel_record *record,
                                    struct buffer *storage) {
    struct raw_sample *sample = &record->sample;
    struct stack_copy copy;
    if (!copy_of(reader, record, &copy))
        return UNREAD_FAILED;
    struct signal_context context;
    bool on_signal_stack = find_signal_context(record, &copy, &context);
    uint64_t top = on_signal_stack ? copy.sp : find_top(reader, record, &copy);
    bool is_cut = top > copy.sp + MAX_READ;
    enum unread_cause cause = compare_innermost_bytes(record, &copy, storage);
    if (cause || (cause = read_up_to(sample, &copy, is_cut ? copy.sp + MAX_READ : top, storage)))
        return cause;
    copy.bytes = stack_in(storage);

    bool denied = false;
    if (!on_signal_stack && top != stack_bounds_own_top(&reader->bounds, &copy, &denied)) {
        /* The longer copy may show that this is a signal stack, or where a musl thread's ends. */
        on_signal_stack = find_signal_context(record, &copy, &context);
        (void)stack_bounds_top(&reader->bounds, &copy);
    }
    if (on_signal_stack &&
        (cause = append_interrupted_stack(reader, &copy, &context, storage, &is_cut)))
        return cause;
    sample->registers.data = storage->data;
    sample->stack = stack_in(storage);
    sample->window_full = is_cut;
    return UNREAD_NONE;
}
