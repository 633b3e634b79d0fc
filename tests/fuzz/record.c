/* record PID COUNT: stops a runtime's running thread COUNT times, and its first thread once, and
 * writes what the runtime's reader sees to standard output. See recording.h. It is for x86-64.
 *
 * Memory is recorded in whole blocks, so that a reader can come to need a further field. Text in
 * them that could be a path, source code or a variable is zeroed, unless the frames depend on it.
 */
#include "collect/runtimes/files.h"
#include "collect/system/clock.h"
#include "collect/system/procfs.h"
#include "format/support/file.h"
#include "tests/fuzz/recording.h"
#include "tests/fuzz/targets.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

enum {
    STACK_SIZE = 16 << 10,
    MIN_TEXT_LENGTH = 5,
    STATUS_REFUSED = 3,
    PAUSE_MICROSECONDS = 37000,
};

struct span {
    size_t start;
    size_t size;
};

static uint32_t pid;
static struct buffer recording;
static ARRAY(size_t) block_starts; /* in `recording` */
static struct map last_blocks;     /* address -> the start of its last contents in `recording` */
static struct map new_blocks;      /* address -> a copy, for those of the current sample */

/* NULL if it cannot be read. Within a sample, a block is read once. */
static const uint8_t *read_block(uint64_t address) {
    uint8_t *block = map_get_pointer(&new_blocks, address, 0);
    if (block)
        return block;
    SCOPED(memory) uint8_t *copy = malloc(RECORDED_BLOCK_SIZE);
    if (proc_read_memory(pid, address, copy, RECORDED_BLOCK_SIZE) != RECORDED_BLOCK_SIZE)
        return NULL;
    must(map_put_pointer(&new_blocks, address, 0, copy));
    return TAKE(copy);
}

static size_t fetch(__attribute__((unused)) void *context, const struct target_range *ranges,
                    size_t count, void *out) {
    size_t done = 0;
    for (const struct target_range *range = ranges; range < ranges + count; range++) {
        for (uint64_t at = range->address; at < range->address + range->size; at++) {
            const uint8_t *block = read_block(at - at % RECORDED_BLOCK_SIZE);
            if (!block)
                return done;
            ((uint8_t *)out)[done++] = block[at % RECORDED_BLOCK_SIZE];
        }
    }
    return done;
}

static void put_sample(const struct runtime_thread *thread) {
    BUFFER_PUT_VARINTS(&recording, thread->tid, thread->is_main, thread->time, thread->pc,
                       thread->register_mask);
    buffer_put_varints(&recording, thread->registers, MAX_REGISTERS);
    SCOPED(array) ARRAY(struct map_slot) changed = {0};
    size_t position = 0;
    for (const struct map_slot *slot; (slot = map_next(&new_blocks, &position));) {
        uint64_t last = map_get(&last_blocks, slot->key, 0);
        if (!last ||
            memcmp(recording.data + last, map_pointer(slot->value), RECORDED_BLOCK_SIZE) != 0)
            must(array_push(&changed, *slot));
        else
            free(map_pointer(slot->value));
    }
    map_clear(&new_blocks);
    BUFFER_PUT_VARINTS(&recording, thread->stack.size, changed.count);
    for (size_t i = 0; i < changed.count; i++) {
        buffer_put_varint(&recording, changed.items[i].key);
        must(map_put(&last_blocks, changed.items[i].key, 0, recording.size));
        must(array_push(&block_starts, recording.size));
        buffer_put(&recording, map_pointer(changed.items[i].value), RECORDED_BLOCK_SIZE);
        free(map_pointer(changed.items[i].value));
    }
}

/* ---- The process */

static const struct runtime_reader *find_image(struct runtime_image *image) {
    SCOPED(proc_maps) struct proc_maps maps = {0};
    must(proc_read_maps(pid, &maps));
    for (size_t i = 0; i < maps.mappings.count; i++) {
        const struct raw_mapping *mapping = &maps.mappings.items[i];
        SCOPED(descriptor) int descriptor = open(mapping->path, O_RDONLY | O_CLOEXEC);
        SCOPED(elf_reader) struct elf_reader elf = {0};
        SCOPED(error) struct error *error = elf_reader_open_at(&elf, descriptor, 0);
        struct runtime_file *file = NULL;
        must(error ? NULL : runtime_file_find(&elf, &file));
        if (!file || file->code_offset - mapping->offset >= mapping->size)
            continue;
        uint64_t bias = mapping->start + file->code_offset - mapping->offset - file->code_start;
        *image = (struct runtime_image){architecture_find("x86_64", false),
                                        "runtime",
                                        bias,
                                        file->code_start + bias,
                                        file->code_end + bias,
                                        file->symbols.items,
                                        file->symbols.count};
        return file->reader;
    }
    must(error_new("the process has no runtime"));
    abort();
}

static void put_image(const struct runtime_reader *reader, const struct runtime_image *image) {
    buffer_put(&recording, "x86_64", sizeof "x86_64");
    BUFFER_PUT_VARINTS(&recording, reader->id, image->bias, image->code_start, image->code_end,
                       image->symbol_count);
    for (size_t i = 0; i < image->symbol_count; i++) {
        const struct runtime_symbol *symbol = &image->symbols[i];
        buffer_put(&recording, symbol->name, strlen(symbol->name) + 1);
        BUFFER_PUT_VARINTS(&recording, symbol->address, symbol->size);
    }
}

/* The first that runs, which is the program's and not one of the runtime's later helpers. */
static uint32_t find_running_thread(void) {
    SCOPED(text_list) text_list names = {0};
    must(folder_list(proc_path(pid, "task").text, &names));
    uint32_t found = UINT32_MAX;
    for (size_t i = 0; i < names.count; i++) {
        uint32_t tid = (uint32_t)strtoul(names.items[i], NULL, 10);
        struct proc_stat status;
        if (proc_read_stat(tid, &status) && status.state == 'R')
            found = MIN(found, tid);
    }
    return found == UINT32_MAX ? pid : found;
}

static struct runtime_thread stop_thread(uint32_t tid) {
    struct user_regs_struct at;
    if (ptrace(PTRACE_SEIZE, tid, 0, 0) || ptrace(PTRACE_INTERRUPT, tid, 0, 0) ||
        waitpid((pid_t)tid, NULL, __WALL) < 0 || ptrace(PTRACE_GETREGS, tid, 0, &at)) {
        must(error_new("cannot stop thread %u", tid));
        abort();
    }
    struct runtime_thread thread = {tid, tid, tid == pid, .time = clock_now()};
#ifdef __x86_64__
    const uint64_t registers[] = {at.rax, at.rdx, at.rcx, at.rbx, at.rsi, at.rdi, at.rbp, at.rsp,
                                  at.r8,  at.r9,  at.r10, at.r11, at.r12, at.r13, at.r14, at.r15};
    memcpy(thread.registers, registers, sizeof registers);
    thread.register_mask = (1U << COUNT_OF(registers)) - 1;
    thread.pc = at.rip;
    thread.sp = at.rsp;
#endif
    return thread;
}

_Noreturn static void refuse(const char *problem) {
    (void)fprintf(stderr, "the reader does not attach: %s\n", problem);
    exit(STATUS_REFUSED);
}

static void record(unsigned count) {
    struct runtime_image image;
    const struct runtime_reader *reader = find_image(&image);
    put_image(reader, &image);
    struct target_memory *memory = NULL;
    struct runtime_names *names = NULL;
    must(target_memory_create(&memory));
    must(runtime_names_create(&names));
    void *state = NULL;
    for (unsigned step = 0; step <= count + 1; step++) {
        struct runtime_thread thread = stop_thread(step > count ? pid : find_running_thread());
        uint8_t stack[STACK_SIZE];
        thread.stack = (struct bytes){
            stack, fetch(NULL, &(struct target_range){thread.sp, STACK_SIZE}, 1, stack)};
        target_memory_begin(memory, (struct memory_source){fetch}, thread.sp, thread.stack);
        SCOPED(array) runtime_frame_list frames = {0};
        char problem[RUNTIME_PROBLEM_SIZE] = "";
        if (step)
            (void)reader->read(
                state, &(struct runtime_read){&thread, memory, names, &frames, thread.time});
        else if (reader->attach(&image, memory, &state, problem) != ATTACH_DONE)
            refuse(problem);
        if (reader->forget_thread && step % 4 == 3)
            reader->forget_thread(state, thread.tid);
        (void)ptrace(PTRACE_DETACH, thread.tid, 0, 0);
        put_sample(&thread);
        (void)usleep(PAUSE_MICROSECONDS);
    }
}

/* ---- Removing text */

static bool has_frames(const struct buffer *wanted) {
    SCOPED(buffer) struct buffer frames = {0};
    recording_replay(buffer_bytes(&recording), NULL, &frames);
    return bytes_equal(buffer_bytes(&frames), buffer_bytes(wanted));
}

/* Zeroes as many of the spans as the frames allow. It tries ever fewer at once. */
static void zero_spans(const struct span *spans, size_t count, const struct buffer *wanted) {
    SCOPED(memory) uint8_t *original = malloc(recording.size);
    memcpy(original, recording.data, recording.size);
    for (size_t first = 0, tried = count; first < count; tried = MIN(tried, count - first)) {
        for (size_t i = first; i < first + tried; i++)
            memset(recording.data + spans[i].start, 0, spans[i].size);
        bool is_unneeded = has_frames(wanted);
        for (size_t i = first; i < first + tried && !is_unneeded; i++)
            memcpy(recording.data + spans[i].start, original + spans[i].start, spans[i].size);
        first += is_unneeded || tried == 1 ? tried : 0;
        tried = is_unneeded ? 2 * tried : (tried + 1) / 2;
    }
}

/* Names stay. A character may have up to four bytes, and text may go on in another block. */
static void remove_text(size_t width, const struct buffer *wanted) {
    SCOPED(array) ARRAY(struct span) spans = {0};
    for (size_t i = 0; i < block_starts.count; i++) {
        const uint8_t *block = recording.data + block_starts.items[i];
        for (size_t start = 0, end = 0; start < RECORDED_BLOCK_SIZE; start = end += width) {
            bool is_name = true;
            for (; end < RECORDED_BLOCK_SIZE && bytes_load(block + end, width) - ' ' <= '~' - ' ';
                 end += width)
                is_name &= isalnum(block[end]) || strchr("_:*<>", block[end]);
            if (!is_name && end - start >= MIN_TEXT_LENGTH * width)
                must(array_push(&spans, (struct span){block_starts.items[i] + start, end - start}));
        }
    }
    zero_spans(spans.items, spans.count, wanted);
}

int main(int count, char **words) {
    if (count != 3)
        return 2;
    pid = (uint32_t)strtoul(words[1], NULL, 10);
    record((unsigned)strtoul(words[2], NULL, 10));
    must(buffer_check(&recording));
    SCOPED(buffer) struct buffer frames = {0};
    recording_replay(buffer_bytes(&recording), NULL, &frames);
    for (size_t width = 1; width <= 4; width *= 2)
        remove_text(width, &frames);
    (void)fputs(buffer_text(&frames), stderr);
    must(file_write_all(STDOUT_FILENO, "the recording", buffer_bytes(&recording)));
    return 0;
}
