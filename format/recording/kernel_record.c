#include "format/recording/kernel_record.h"

#include "format/support/array.h"

#include <linux/perf_event.h>
#include <sys/mman.h>

bool raw_sample_register(const struct raw_sample *raw, unsigned number, uint64_t *value) {
    if (!(raw->register_mask >> number & 1))
        return false;
    size_t before = (size_t)__builtin_popcountll(raw->register_mask & ((1ULL << number) - 1));
    *value = bytes_load(raw->registers.data + 8 * before, raw->is_32_bit ? 4 : 8);
    return true;
}

size_t raw_sample_size(const struct raw_sample *sample) {
    return sample->registers.size + sample->call_chain.size + sample->stack.size +
           sample->runtime_frames.size;
}

void raw_sample_copy(struct raw_sample *sample, uint8_t *storage) {
    struct bytes *parts[] = {&sample->runtime_frames, &sample->registers, &sample->call_chain,
                             &sample->stack};
    for (size_t i = 0, at = 0; i < COUNT_OF(parts); at += parts[i++]->size)
        parts[i]->data =
            parts[i]->size ? memcpy(storage + at, parts[i]->data, parts[i]->size) : NULL;
}

struct bytes raw_sample_chain(const struct raw_sample *sample, uint64_t context) {
    struct bytes chain = sample->call_chain;
    size_t start = 0;
    while (start < chain.size && bytes_load(chain.data + start, 8) != context)
        start += 8;
    if (start == chain.size)
        return (struct bytes){0};
    size_t end = start += 8;
    while (end < chain.size && bytes_load(chain.data + end, 8) < (uint64_t)PERF_CONTEXT_MAX)
        end += 8;
    return (struct bytes){chain.data + start, end - start};
}

static uint64_t read_optional(struct cursor *cursor, const struct record_shape *shape,
                              uint64_t field) {
    return shape->sample_type & field ? cursor_u64(cursor) : 0;
}

static struct bytes read_words(struct cursor *cursor, uint64_t count) {
    return cursor_bytes(cursor, count > cursor_left(cursor) ? UINT64_MAX : count * 8);
}

static void read_thread(struct cursor *cursor, struct kernel_record *record) {
    record->pid = cursor_u32(cursor);
    record->tid = cursor_u32(cursor);
}

static void skip_counts(struct cursor *cursor, uint64_t format) {
    uint64_t times = format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING);
    uint64_t words_per_counter =
        1 + (uint64_t)__builtin_popcountll(format & (PERF_FORMAT_ID | READ_FORMAT_LOST));
    uint64_t count = format & PERF_FORMAT_GROUP ? (uint32_t)cursor_u64(cursor) : 1;
    (void)read_words(cursor, (uint64_t)__builtin_popcountll(times) + count * words_per_counter);
}

static void skip_branches(struct cursor *cursor, uint64_t type) {
    enum {
        BRANCH_INDEX = 1 << 17,
        BRANCH_COUNTERS = 1 << 19
    };
    uint64_t count = (uint32_t)cursor_u64(cursor);
    (void)read_words(cursor,
                     (type & BRANCH_INDEX ? 1 : 0) + count * (type & BRANCH_COUNTERS ? 4 : 3));
}

static void read_user_state(struct cursor *cursor, const struct record_shape *shape,
                            struct raw_sample *sample) {
    uint64_t abi = read_optional(cursor, shape, PERF_SAMPLE_REGS_USER);
    if (abi != PERF_SAMPLE_REGS_ABI_NONE) {
        sample->is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
        sample->register_mask = shape->register_mask;
        sample->registers =
            read_words(cursor, (uint64_t)__builtin_popcountll(shape->register_mask));
    }
    uint64_t window = read_optional(cursor, shape, PERF_SAMPLE_STACK_USER);
    if (window) {
        sample->stack = cursor_bytes(cursor, window);
        uint64_t copied = cursor_u64(cursor);
        sample->window_full = copied >= window;
        if (copied < sample->stack.size)
            sample->stack.size = (size_t)copied;
    }
}

static void read_sample(struct cursor *cursor, const struct record_shape *shape, uint16_t misc,
                        struct kernel_record *record) {
    struct raw_sample *sample = &record->sample;
    record->kind = KERNEL_SAMPLE;
    unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    sample->in_guest = mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER;
    sample->in_kernel = mode == PERF_RECORD_MISC_KERNEL || sample->in_guest;
    record->id = read_optional(cursor, shape, PERF_SAMPLE_IDENTIFIER);
    sample->address = read_optional(cursor, shape, PERF_SAMPLE_IP);
    if (shape->sample_type & PERF_SAMPLE_TID)
        read_thread(cursor, record);
    record->time = read_optional(cursor, shape, PERF_SAMPLE_TIME);
    (void)read_optional(cursor, shape, PERF_SAMPLE_ADDR);
    record->id |= read_optional(cursor, shape, PERF_SAMPLE_ID);
    (void)read_optional(cursor, shape, PERF_SAMPLE_STREAM_ID);
    record->cpu = (uint32_t)read_optional(cursor, shape, PERF_SAMPLE_CPU);
    sample->weight = read_optional(cursor, shape, PERF_SAMPLE_PERIOD);
    if (shape->sample_type & PERF_SAMPLE_READ)
        skip_counts(cursor, shape->read_format);
    sample->call_chain = read_words(cursor, read_optional(cursor, shape, PERF_SAMPLE_CALLCHAIN));
    if (shape->sample_type & PERF_SAMPLE_RAW)
        (void)cursor_bytes(cursor, cursor_u32(cursor));
    if (shape->sample_type & PERF_SAMPLE_BRANCH_STACK)
        skip_branches(cursor, shape->branch_type);
    read_user_state(cursor, shape, sample);
}

/* With sample_id_all, each record that is no sample ends with some of a sample's fields. This reads
 * them, and cuts them off the cursor. */
static void read_trailer(struct cursor *cursor, const struct record_shape *shape,
                         struct kernel_record *record) {
    const uint64_t fields = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                            PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
    size_t size = 8 * (size_t)__builtin_popcountll(shape->sample_type & fields);
    if (!shape->has_trailer || size > cursor_left(cursor))
        return;
    cursor->size -= size;
    struct cursor trailer = cursor_over((struct bytes){cursor->data + cursor->size, size});
    if (shape->sample_type & PERF_SAMPLE_TID)
        read_thread(&trailer, record);
    record->time = read_optional(&trailer, shape, PERF_SAMPLE_TIME);
}

static void read_file_id(struct cursor *cursor, uint16_t misc, struct raw_mapping *mapping) {
    enum {
        MISC_BUILD_ID = 1 << 14
    };
    if (misc & MISC_BUILD_ID) {
        size_t size = cursor_u32(cursor) & 0xff;
        mapping->build_id = cursor_bytes(cursor, BUILD_ID_FIELD_SIZE);
        if (size < mapping->build_id.size)
            mapping->build_id.size = size;
    } else {
        mapping->major = cursor_u32(cursor);
        mapping->minor = cursor_u32(cursor);
        mapping->inode = cursor_u64(cursor);
        mapping->generation = cursor_u64(cursor);
    }
    (void)cursor_u32(cursor); /* the protection */
    mapping->is_shared = cursor_u32(cursor) & MAP_SHARED;
}

static void read_mapping(struct cursor *cursor, uint32_t type, uint16_t misc,
                         struct kernel_record *record) {
    unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (misc & PERF_RECORD_MISC_MMAP_DATA || mode == PERF_RECORD_MISC_GUEST_KERNEL ||
        mode == PERF_RECORD_MISC_GUEST_USER)
        return;
    struct raw_mapping *mapping = &record->mapping;
    record->kind = KERNEL_MAPPING;
    read_thread(cursor, record);
    *mapping = (struct raw_mapping){.of_kernel = mode == PERF_RECORD_MISC_KERNEL};
    mapping->start = cursor_u64(cursor);
    mapping->size = cursor_u64(cursor);
    mapping->offset = cursor_u64(cursor);
    if (type == PERF_RECORD_MMAP2)
        read_file_id(cursor, misc, mapping);
    mapping->path = cursor_string(cursor);
}

static void read_task(struct cursor *cursor, struct kernel_record *record) {
    record->pid = cursor_u32(cursor);
    record->parent_pid = cursor_u32(cursor);
    record->tid = cursor_u32(cursor);
    record->parent_tid = cursor_u32(cursor);
    record->time = cursor_u64(cursor);
}

struct error *kernel_record_decode(const struct record_shape *shape, struct bytes bytes,
                                   struct kernel_record *record) {
    *record = (struct kernel_record){.sample = {0}};
    struct cursor cursor = cursor_over(bytes);
    uint32_t type = cursor_u32(&cursor);
    uint16_t misc = cursor_u16(&cursor);
    (void)cursor_u16(&cursor);
    if (type != PERF_RECORD_SAMPLE)
        read_trailer(&cursor, shape, record);
    switch (type) {
    case PERF_RECORD_SAMPLE:
        read_sample(&cursor, shape, misc, record);
        break;
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        read_mapping(&cursor, type, misc, record);
        break;
    case PERF_RECORD_COMM:
        record->kind = misc & PERF_RECORD_MISC_COMM_EXEC ? KERNEL_EXEC : KERNEL_RENAME;
        read_thread(&cursor, record);
        record->name = cursor_string(&cursor);
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        record->kind = type == PERF_RECORD_FORK ? KERNEL_FORK : KERNEL_EXIT;
        read_task(&cursor, record);
        record->is_synthesized = misc & PERF_RECORD_MISC_FORK_EXEC;
        break;
    case PERF_RECORD_LOST:
        record->kind = KERNEL_LOST;
        (void)cursor_u64(&cursor);
        record->lost = cursor_u64(&cursor);
        break;
    case PERF_RECORD_LOST_SAMPLES:
        record->kind = KERNEL_LOST_SAMPLES;
        record->lost = cursor_u64(&cursor);
        break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        record->kind = !(misc & PERF_RECORD_MISC_SWITCH_OUT)        ? KERNEL_SWITCH_IN
                       : misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? KERNEL_PREEMPTED
                                                                    : KERNEL_BLOCKED;
        break;
    case PERF_RECORD_THROTTLE:
        record->kind = KERNEL_THROTTLE;
        (void)cursor_u64(&cursor); /* the time */
        record->id = cursor_u64(&cursor);
        break;
    default:
        break;
    }
    if (!cursor.problem)
        return NULL;
    return error_context(cursor_check(&cursor), "in a kernel record of type %u", type);
}
