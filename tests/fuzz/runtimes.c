/* Fuzzes the readers of runtimes. The input's first byte picks one of the runtime's recordings in
 * $FUZZ_RECORDINGS, and the rest is a list of changes to what the reader sees during its replay.
 *
 * A change names a read by its number, so each hits memory that matters. For that, the linker sends
 * the readers' calls of target_read() and the like here. */
#include "format/support/file.h"
#include "tests/fuzz/recording.h"
#include "tests/fuzz/targets.h"

#include <sys/param.h>

enum {
    MAX_CHANGES = 64,
    MAX_STEPS = 32,
    HISTORY_SIZE = 256,
};

enum place {
    PLACE_MEMORY,   /* what a read finds, and all later reads there */
    PLACE_ONE_READ, /* what a read finds, as if the target had changed it for a moment */
    PLACE_STACK,
    PLACE_REGISTER, /* or the pc */
    PLACE_SYMBOL,
    PLACE_COUNT
};

/* As it lies in the input. */
struct change {
    uint8_t place;
    uint8_t step;
    uint16_t index;  /* of the read, the stack's word, the register or the symbol */
    uint16_t offset; /* within the read */
    uint8_t width;
    uint8_t operation;
    uint64_t operand;
};

struct stored_recording {
    struct buffer bytes;
    size_t step_count;
    size_t reads[MAX_STEPS]; /* how many each step makes if nothing is changed */
};

static struct {
    struct stored_recording *recording;
    bool is_counting;
    struct change changes[MAX_CHANGES];
    size_t change_count;
    size_t step;
    size_t reads;                   /* in this step */
    uint64_t history[HISTORY_SIZE]; /* the last addresses that were read, and the values there */
    uint8_t history_end;
    struct patch {
        uint64_t address;
        size_t size;
        uint8_t bytes[8];
    } patches[MAX_CHANGES];
    size_t patch_count;
} run;

/* An earlier address or value makes cycles, and objects of the wrong type. */
static uint64_t changed(const struct change *change, uint64_t old) {
    switch (change->operation % 5) {
    case 0:
        return change->operand;
    case 1:
        return old + (uint64_t)(int8_t)change->operand;
    case 2:
        return old ^ UINT64_C(1) << change->operand % 64;
    case 3:
        return (uint64_t)(int8_t)change->operand;
    default:
        return run.history[(uint8_t)(run.history_end - change->operand)] +
               (change->operand >> 8 & 1);
    }
}

static bool is_due(const struct change *change, enum place place) {
    return change->place == place && (place == PLACE_SYMBOL || change->step == run.step);
}

static void before_attach(struct runtime_symbol *symbols, size_t count) {
    for (const struct change *change = run.changes; change < run.changes + run.change_count;
         change++) {
        struct runtime_symbol *symbol = &symbols[change->index % count];
        uint64_t *field = change->offset % 2 ? &symbol->size : &symbol->address;
        if (is_due(change, PLACE_SYMBOL))
            *field = changed(change, *field);
    }
}

static void before_step(size_t step, struct runtime_thread *thread, uint8_t *stack) {
    run.step = step % MAX_STEPS;
    run.reads = 0;
    if (run.is_counting)
        run.recording->step_count = run.step + 1;
    for (const struct change *change = run.changes; change < run.changes + run.change_count;
         change++) {
        uint8_t *word = stack + change->index % MAX(thread->stack.size / 8, 1) * 8;
        if (is_due(change, PLACE_STACK))
            bytes_store(word, 8, changed(change, bytes_load(word, 8)));
        if (!is_due(change, PLACE_REGISTER))
            continue;
        uint64_t *values[] = {&thread->pc, &thread->sp, &thread->time,
                              &thread->registers[change->offset % 16]};
        uint64_t *value = values[change->index % COUNT_OF(values)];
        *value = changed(change, *value);
        thread->in_kernel = change->width & 1;
        thread->register_mask &= change->width & 2 ? 1U << 7 : UINT32_MAX;
        thread->stack.size -= change->width & 4 ? thread->stack.size / 16 * 15 : 0;
    }
}

static void change_read(uint64_t address, uint8_t *out, size_t size) {
    if (!run.recording || !size)
        return;
    run.recording->reads[run.step] += run.is_counting;
    for (const struct patch *patch = run.patches; patch < run.patches + run.patch_count; patch++)
        for (size_t i = 0; i < patch->size; i++)
            if (patch->address + i - address < size)
                out[patch->address + i - address] = patch->bytes[i];
    for (const struct change *change = run.changes; change < run.changes + run.change_count;
         change++) {
        if (change->place > PLACE_ONE_READ || change->step != run.step ||
            change->index != run.reads)
            continue;
        size_t width = (size_t)8 >> change->width % 4;
        size_t offset = change->offset * width % size;
        struct patch patch = {address + offset, MIN(width, size - offset)};
        bytes_store(patch.bytes, 8, changed(change, bytes_load(out + offset, patch.size)));
        memcpy(out + offset, patch.bytes, patch.size);
        if (change->place == PLACE_MEMORY)
            run.patches[run.patch_count++] = patch;
    }
    run.reads++;
    run.history[++run.history_end] = address;
    run.history[++run.history_end] = bytes_load(out, MIN(size, 8));
}

__typeof__(target_read) real_read __asm__("__real_target_read");
__typeof__(target_read) wrap_read __asm__("__wrap_target_read");
__typeof__(target_number) wrap_number __asm__("__wrap_target_number");
__typeof__(target_string) real_string __asm__("__real_target_string");
__typeof__(target_string) wrap_string __asm__("__wrap_target_string");

bool wrap_read(struct target_memory *memory, uint64_t address, void *out, size_t size) {
    bool is_read = real_read(memory, address, out, size);
    change_read(address, out, is_read ? size : 0);
    return is_read;
}

uint64_t wrap_number(struct target_memory *memory, uint64_t address, size_t size) {
    uint8_t bytes[8] = {0};
    (void)wrap_read(memory, address, bytes, MIN(size, sizeof bytes));
    return bytes_load(bytes, sizeof bytes);
}

bool wrap_string(struct target_memory *memory, uint64_t address, char *out, size_t capacity) {
    bool is_read = real_string(memory, address, out, capacity);
    change_read(address, (uint8_t *)out, is_read ? strlen(out) : 0);
    return is_read;
}

static const struct replay_hooks hooks = {before_attach, before_step};

typedef ARRAY(struct stored_recording) recording_list;

static void load_recordings(const char *package, recording_list *recordings) {
    const char *folder = getenv("FUZZ_RECORDINGS");
    SCOPED(text_list) text_list names = {0};
    must(folder_list(folder ? folder : "$FUZZ_RECORDINGS", &names));
    for (size_t i = 0; i < names.count; i++) {
        if (!text_starts_with(names.items[i], package) || !text_ends_with(names.items[i], ".gz"))
            continue;
        SCOPED(memory) char *path = NULL;
        must(text_format(&path, "%s/%s", folder, names.items[i]));
        must(array_push(recordings, (struct stored_recording){0}));
        run = (__typeof__(run)){&recordings->items[recordings->count - 1], .is_counting = true};
        recording_load(path, &run.recording->bytes);
        recording_replay(buffer_bytes(&run.recording->bytes), &hooks, NULL);
    }
}

static void fuzz_reader(const char *package, recording_list *recordings, struct bytes input) {
    if (!recordings->count)
        load_recordings(package, recordings);
    if (!recordings->count)
        abort();
    struct cursor cursor = cursor_over(input);
    struct stored_recording *recording = &recordings->items[cursor_u8(&cursor) % recordings->count];
    run = (__typeof__(run)){recording};
    while (run.change_count < MAX_CHANGES && cursor_left(&cursor) >= sizeof(struct change)) {
        struct change *change = &run.changes[run.change_count++];
        memcpy(change, cursor.data + cursor.at, sizeof *change);
        cursor.at += sizeof *change;
        change->place %= PLACE_COUNT;
        change->step = (uint8_t)(change->step % recording->step_count);
        if (change->place <= PLACE_ONE_READ)
            change->index = (uint16_t)(change->index % MAX(recording->reads[change->step], 1));
    }
    recording_replay(buffer_bytes(&recording->bytes), &hooks, NULL);
    run.recording = NULL;
}

void fuzz_python(struct bytes input) {
    static recording_list recordings;
    fuzz_reader("python", &recordings, input);
}

void fuzz_hotspot(struct bytes input) {
    static recording_list recordings;
    fuzz_reader("openjdk", &recordings, input);
}

void fuzz_v8(struct bytes input) {
    static recording_list recordings;
    fuzz_reader("nodejs", &recordings, input);
}
