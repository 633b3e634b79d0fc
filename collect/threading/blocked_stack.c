#include "collect/threading/blocked_stack.h"

#include "collect/system/clock.h"
#include "collect/system/procfs.h"
#include "collect/threading/calls.h"
#include "format/support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    MAX_DESCRIPTORS = 1 << 20, /* a larger argument is taken for an address */
    MAX_CACHED_DESCRIPTORS = 1 << 14,
    CALL_ARGUMENTS = 6,
    MAX_RUNTIME_WAIT = 1000000, /* nanoseconds, for a reader thread's read of the same process */
};

void blocked_stack_reader_init(struct blocked_stack_reader *reader, const struct tracker *tracker,
                               struct stack_reader *stacks, struct runtimes *runtimes,
                               size_t stack_bytes) {
    *reader = (struct blocked_stack_reader){
        .tracker = tracker, .stacks = stacks, .runtimes = runtimes, .stack_bytes = stack_bytes};
}

void blocked_stack_reader_cleanup(struct blocked_stack_reader *reader) {
    map_cleanup(&reader->descriptors);
    buffer_cleanup(&reader->stack);
}

/* Unlike stat, statx asks no file server. But it may be missing, or denied by a seccomp filter. */
static bool is_fifo(const char *path) {
    struct statx cached;
    if (!statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &cached))
        return S_ISFIFO(cached.stx_mode);
    struct stat status;
    return !stat(path, &status) && S_ISFIFO(status.st_mode);
}

/* Reads the name of the call's descriptor. If the wait is over by then, the descriptor may have
 * been closed and reused, so the time of the reading is noted. A name that is the same as at the
 * previous reading is trusted in any case. */
static struct error *read_descriptor(struct blocked_stack_reader *reader, uint32_t pid,
                                     uint32_t tid, struct blocked_stack *stack) {
    char name[32];
    char link[PATH_MAX];
    (void)snprintf(name, sizeof name, "fd/%u", (unsigned)stack->attributes.object);
    ssize_t length = readlink(proc_path(tid, name).text, link, sizeof link);
    if (length <= 0)
        return NULL;
    struct bytes text = {(const uint8_t *)link, (size_t)length};
    TRY(text_from_bytes(&stack->object_name, text));
    stack->attributes.object_name = stack->object_name;
    if (*link == '/' && is_fifo(proc_path(tid, name).text))
        stack->attributes.flags |= SAMPLE_OBJECT_IS_FIFO;
    uint64_t hash = bytes_hash(text) | 1;
    if (map_get(&reader->descriptors, pid, stack->attributes.object) == hash)
        return NULL;
    stack->descriptor_time = clock_now();
    if (reader->descriptors.count >= MAX_CACHED_DESCRIPTORS)
        map_clear(&reader->descriptors);
    return map_put(&reader->descriptors, pid, stack->attributes.object, hash);
}

/* An unknown call may take no argument, and its register then holds the target's data, which must
 * not be stored. So for such a call, a large value is kept only if it could be the address of a
 * futex. */
static bool may_be_address(const struct call *call) {
    uint64_t value = call->arguments[0];
    if (!(call->first_argument & ARGUMENT_ADDRESS))
        return false;
    return *call->name ? value < VALUE_CODE / 2
                       : value < UINT64_C(1) << 48 && value % sizeof(uint32_t) == 0;
}

static struct error *describe_call(struct blocked_stack_reader *reader, uint32_t pid, uint32_t tid,
                                   struct call call, uint64_t sp, struct blocked_stack *stack) {
    uint64_t argument = call.arguments[0];
    bool is_descriptor = argument < MAX_DESCRIPTORS;
    stack->attributes = (struct sample_attributes){.operation = call.name, .object_name = ""};
    stack->descriptor_time = 0;
    if (is_descriptor ? !(call.first_argument & ARGUMENT_DESCRIPTOR) : !may_be_address(&call))
        return NULL;
    stack->attributes.flags = SAMPLE_HAS_OBJECT;
    stack->attributes.object = argument;
    if (is_descriptor)
        return read_descriptor(reader, pid, tid, stack);
    stack->attributes.object_kind = futex_use_guess(reader->tracker, pid, tid, &call, sp);
    return NULL;
}

static struct error *copy_sample(const struct blocked_stack_reader *reader,
                                 const struct kernel_record *record, struct blocked_stack *stack) {
    const struct raw_sample *sample = &record->sample;
    stack->bytes.size = 0;
    uint8_t *room = buffer_extend(&stack->bytes, raw_sample_size(sample));
    TRY(buffer_check(&stack->bytes));
    stack->sample = *sample;
    raw_sample_copy(&stack->sample, room);
    stack->present = true;
    stack->rest_time = 0;
    stack->is_cut = reader->stacks &&
                    stack_reader_check(reader->stacks, record, false, &(uint64_t){0}) == COPY_CUT;
    struct kernel_record completed = *record;
    completed.sample = stack->sample;
    completed.sample.unread = stack->is_cut ? UNREAD_LATE : UNREAD_NONE;
    runtimes_complete(reader->runtimes, &completed, &stack->frames);
    stack->sample = completed.sample;
    stack->lacks_frames = stack->sample.runtime_gap == RUNTIME_GAP_LATE;
    return NULL;
}

void blocked_stack_expect_runtime(struct blocked_stack *stack, enum runtime_id expected) {
    if (stack->sample.runtime)
        return;
    stack->sample.runtime = expected;
    stack->sample.runtime_gap = expected ? RUNTIME_GAP_LATE : RUNTIME_GAP_NONE;
    stack->lacks_frames = true;
}

struct error *blocked_stack_from_sample(struct blocked_stack_reader *reader,
                                        const struct kernel_record *record,
                                        struct blocked_stack *stack) {
    const struct architecture *architecture =
        reader->tracker->architectures[record->sample.is_32_bit];
    uint64_t sp = 0;
    if (architecture)
        raw_sample_register(&record->sample, architecture->perf_numbers[architecture->sp], &sp);
    TRY(describe_call(reader, record->pid, record->tid,
                      call_of_sample(architecture, record->tid, &record->sample), sp, stack));
    stack->call_time = stack->stack_time = 0;
    return copy_sample(reader, record, stack);
}

/* /proc/TID/syscall has "NUMBER ARGUMENT... SP PC" in a call, "-1 SP PC" outside one, or just the
 * word "running". */
static bool read_call_file(uint32_t tid, long *number, uint64_t values[CALL_ARGUMENTS + 2],
                           bool *denied) {
    char line[256];
    errno = 0;
    if (!file_read_line(proc_path(tid, "syscall").text, line, sizeof line)) {
        *denied = errno == EACCES || errno == EPERM;
        return false;
    }
    char *rest = NULL;
    *number = strtol(line, &rest, 10);
    for (size_t i = *number < 0 ? CALL_ARGUMENTS : 0; i < CALL_ARGUMENTS + 2; i++)
        values[i] = strtoull(rest, &rest, 16);
    return values[CALL_ARGUMENTS + 1];
}

struct error *blocked_stack_from_proc(struct blocked_stack_reader *reader, uint32_t pid,
                                      uint32_t tid, struct blocked_stack *stack, bool *denied) {
    long number = 0;
    uint64_t values[CALL_ARGUMENTS + 2] = {0};
    stack->call_time = clock_now();
    if (!read_call_file(tid, &number, values, denied))
        return NULL;
    uint64_t sp = values[CALL_ARGUMENTS];
    uint64_t pc = values[CALL_ARGUMENTS + 1];
    struct raw_sample sample = {.address = pc, .is_32_bit = (sp | pc) <= UINT32_MAX};
    const struct architecture *architecture = reader->tracker->architectures[sample.is_32_bit];
    size_t window = architecture ? reader->stack_bytes : 0;
    uint64_t only_register = htole64(sp);
    if (window) {
        reader->stack.size = 0;
        uint8_t *room = buffer_extend(&reader->stack, window);
        TRY(buffer_check(&reader->stack));
        sample.stack = (struct bytes){room, proc_read_memory(tid, sp, room, window)};
        sample.window_full = sample.stack.size == window;
        sample.registers = (struct bytes){(const uint8_t *)&only_register, sizeof only_register};
        sample.register_mask = UINT64_C(1) << architecture->perf_numbers[architecture->sp];
    }
    stack->stack_time = clock_now();
    struct call call = call_by_number(number, sample.is_32_bit);
    memcpy(call.arguments, values, sizeof call.arguments);
    TRY(describe_call(reader, pid, tid, call, sp, stack));
    stack->attributes.flags |= SAMPLE_WAS_POLLED;
    return copy_sample(reader, &(struct kernel_record){.pid = pid, .tid = tid, .sample = sample},
                       stack);
}

void blocked_stack_read_rest(struct blocked_stack_reader *reader, uint32_t pid, uint32_t tid,
                             struct blocked_stack *stack) {
    if (!stack->present || blocked_stack_is_whole(stack))
        return;
    struct kernel_record record = {.pid = pid, .tid = tid, .sample = stack->sample};
    if (stack->is_cut)
        record.sample.unread = stack_reader_read(reader->stacks, &record, &stack->whole_bytes);
    SCOPED(runtime_process)
    struct runtime_process *runtime = runtimes_hold(reader->runtimes, &record);
    if (runtime) {
        (void)runtime_process_read(runtime, &record, MAX_RUNTIME_WAIT, &stack->whole_frames);
    } else {
        raw_sample_drop_runtime(&record.sample);
        runtimes_complete(reader->runtimes, &record, &stack->whole_frames);
    }
    stack->is_cut = stack->lacks_frames = false;
    stack->cut = stack->sample;
    stack->sample = record.sample;
    stack->rest_time = clock_now();
}

bool blocked_stack_trim_to(struct blocked_stack *stack, uint64_t end_time) {
    if (!stack->present || stack->call_time > end_time)
        return false;
    if (stack->rest_time > end_time)
        stack->sample = stack->cut;
    if (stack->stack_time > end_time) {
        stack->sample.stack.size = 0;
        stack->sample.window_full = false;
        stack->sample.runtime_frames.size = 0;
        stack->sample.runtime_gap = stack->sample.runtime ? RUNTIME_GAP_LATE : RUNTIME_GAP_NONE;
    }
    if (stack->descriptor_time > end_time) {
        stack->attributes.object_name = "";
        stack->attributes.flags &= ~(uint64_t)SAMPLE_OBJECT_IS_FIFO;
    }
    return true;
}

void blocked_stack_cleanup(struct blocked_stack *stack) {
    buffer_cleanup(&stack->bytes);
    buffer_cleanup(&stack->whole_bytes);
    array_cleanup(&stack->frames);
    array_cleanup(&stack->whole_frames);
    free(stack->object_name);
}
