#include "format/recording/runtime_words.h"

#include "format/support/text.h"

#include <sys/param.h>

/* Only 64-bit processes have runtime frames. */
enum {
    WORD = 8,
    RECORD = 2 * WORD,
    /* The base of a CFA lies at most so far below the return address, or one word above it. The
     * farthest is an sp that assembly code saves after pushing six registers. */
    MAX_BASE_DISTANCE = 7 * WORD,
    MAX_EDGES = 64,
};

/* A frame that the unwinder may enter from native code, or leave for it. */
struct edge {
    struct runtime_frame frame;
    uint64_t callees_start; /* the unlisted frames that it has called lie above this address */
};

struct word_filter {
    const struct runtime_stack *stack;
    size_t certain; /* the frames from this index on may be stale */
    struct edge edges[MAX_EDGES];
    size_t edge_count; /* above MAX_EDGES if the words that point into generated code all stay */
    kept_word_list *scratch;
    kept_word_list *kept;
};

/* 0 outside the copy. */
static uint64_t word_at(const struct runtime_stack *stack, uint64_t address) {
    uint64_t at = address - stack->filter->sp;
    return at < stack->bytes.size && stack->bytes.size - at >= WORD
               ? bytes_load(stack->bytes.data + at, WORD)
               : 0;
}

static bool has_listed_caller(const struct word_filter *filter, size_t index) {
    const struct runtime_frame *frames = filter->stack->frames;
    return index && index < filter->certain &&
           runtime_frame_calls(&frames[index - 1], &frames[index]);
}

static void list_edges(struct word_filter *filter) {
    const struct runtime_frame *frames = filter->stack->frames;
    filter->edge_count = filter->stack->lists_all_code ? 0 : MAX_EDGES + 1;
    for (size_t i = 0; i < filter->stack->frame_count && filter->edge_count <= MAX_EDGES; i++) {
        if (has_listed_caller(filter, i) && has_listed_caller(filter, i + 1))
            continue;
        if (filter->edge_count < MAX_EDGES)
            filter->edges[filter->edge_count] =
                (struct edge){frames[i], i + 1 < filter->certain ? frames[i + 1].cfa : 0};
        filter->edge_count++;
    }
}

/* For a word that points into generated code. A signal's context has the pc just above the sp. */
static bool may_return_to_frame(const struct word_filter *filter, uint64_t address) {
    if (filter->edge_count > MAX_EDGES)
        return true;
    uint64_t below = word_at(filter->stack, address - WORD);
    for (const struct edge *edge = filter->edges; edge < filter->edges + filter->edge_count;
         edge++) {
        const struct runtime_frame *frame = &edge->frame;
        if (address + WORD == frame->cfa ||
            (frame->sp ? address + WORD == frame->sp || below == frame->sp
                       : address >= edge->callees_start && address < frame->cfa))
            return true;
    }
    return false;
}

/* For a word that points into the stack. All words above it have been decided. It is of use as the
 * sp beside a signal's pc, or as the base of a caller's CFA. */
static bool may_lead_to_return(const struct word_filter *filter, struct kept_word word) {
    const struct kept_word *kept = filter->kept->items;
    size_t count = filter->kept->count;
    if (count && kept[count - 1].mapping && kept[count - 1].address == word.address + WORD)
        return true;
    uint64_t highest = word.value + MAX_BASE_DISTANCE;
    if (highest >= filter->stack->filter->sp + filter->stack->bytes.size)
        return true;
    size_t at = 0;
    for (size_t end = count; at < end;) {
        size_t middle = at + (end - at) / 2;
        if (kept[middle].address > highest)
            at = middle + 1;
        else
            end = middle;
    }
    for (; at < count && kept[at].address + WORD >= word.value; at++)
        if (kept[at].mapping)
            return true;
    return false;
}

/* The build systems of HotSpot and Node always ask for frame pointers. */
static bool keeps_frame_pointers(const struct mapping *mapping) {
    const char *name = text_base_name(mapping->module->record.path);
    return !strcmp(name, "libjvm.so") || !strcmp(name, "node") ||
           text_starts_with(name, "libnode.so");
}

/* Follows frame records from `record` up to `end`. Where one returns into code that keeps frame
 * pointers, no word up to the next record is of use, and its address is set to 0. */
static void mark_words_within_frames(const struct word_filter *filter, uint64_t record,
                                     uint64_t end) {
    struct kept_word *word = filter->scratch->items + filter->scratch->count;
    for (uint64_t next; (next = word_at(filter->stack, record)) > record && next < end;
         record = next) {
        uint64_t returns_to = word_at(filter->stack, record + WORD);
        const struct mapping *mapping = stack_filter_code(filter->stack->filter, &returns_to);
        if (!mapping || mapping->module->record.kind != MODULE_FILE)
            return;
        bool is_useless = keeps_frame_pointers(mapping);
        for (; word > filter->scratch->items && word[-1].address < next; word--)
            if (is_useless && word[-1].address > record + WORD)
                word[-1].address = 0;
    }
}

/* Appends the words to keep of the bytes [from, to) of the copy. `record` is the lowest frame
 * record that is known there, or 0. */
static struct error *filter_part(struct word_filter *filter, size_t from, size_t to,
                                 uint64_t record) {
    const struct runtime_stack *stack = filter->stack;
    if (from == to)
        return NULL;
    TRY(stack_filter_words(stack->filter, (struct bytes){stack->bytes.data + from, to - from},
                           stack->filter->sp + from, filter->scratch, &(bool){false}));
    mark_words_within_frames(filter, record, stack->filter->sp + to);
    TRY(array_reserve(filter->kept, filter->scratch->count));
    for (size_t i = 0; i < filter->scratch->count; i++) {
        struct kept_word word = filter->scratch->items[i];
        if (!word.address)
            continue;
        if (word.mapping ? word.mapping->module->record.kind != MODULE_JIT ||
                               may_return_to_frame(filter, word.address)
                         : may_lead_to_return(filter, word))
            filter->kept->items[filter->kept->count++] = word;
    }
    return NULL;
}

/* How many bytes at the top of a frame the unwinder needs. Within a run that is none, except for a
 * return into a file's code that no location names, such as one of V8's builtins. */
static uint64_t needed_bytes(const struct word_filter *filter, size_t index) {
    const struct runtime_frame *frames = filter->stack->frames;
    if (!has_listed_caller(filter, index))
        return RECORD;
    if (frames[index - 1].location || frames[index].kind != RUNTIME_FRAME_MACHINE)
        return 0;
    uint64_t returns_to = word_at(filter->stack, frames[index].cfa - WORD);
    const struct mapping *mapping = stack_filter_code(filter->stack->filter, &returns_to);
    return mapping && mapping->module->record.kind == MODULE_FILE ? WORD : 0;
}

struct error *runtime_words_filter(const struct runtime_stack *stack, kept_word_list *scratch,
                                   kept_word_list *kept) {
    const struct runtime_frame *frames = stack->frames;
    uint64_t sp = stack->filter->sp;
    struct word_filter filter = {stack, stack->frame_count, .scratch = scratch, .kept = kept};
    if (filter.certain && frames[filter.certain - 1].sp != sp)
        filter.certain -= MIN(filter.certain, (size_t)MAX_STALE_FRAMES);
    list_edges(&filter);
    kept->count = 0;
    size_t left = stack->bytes.size;
    for (size_t i = 0; i < filter.certain; i++) {
        if (frames[i].kind == RUNTIME_FRAME_HEAP || frames[i].sp - sp >= left)
            continue;
        uint64_t end = frames[i].cfa - MIN(needed_bytes(&filter, i), frames[i].cfa - frames[i].sp);
        TRY(filter_part(&filter, (size_t)MIN(end - sp, (uint64_t)left), left,
                        frames[i].kind == RUNTIME_FRAME_MACHINE ? frames[i].cfa - RECORD : 0));
        left = (size_t)(frames[i].sp - sp);
    }
    return filter_part(&filter, 0, left, stack->fp);
}
