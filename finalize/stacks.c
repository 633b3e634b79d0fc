/* The stage that unwinds. Chunks are unwound side by side, a batch at a time, while the batch
 * before is merged in its own order, so the rows do not depend on which thread was faster. */
#include "finalize/chunk_stacks.h"
#include "finalize/parallel.h"
#include "format/support/console.h"
#include "format/trace/chunk_samples.h"

#include <sys/param.h>

enum {
    CHUNKS_PER_JOB = 6,
    FRAMES_AHEAD = 12,
    SAMPLES_PER_BLOCK = 1 << 16
};

struct merger {
    struct finalization *work;
    struct unwind_cache *caches;  /* one for each job */
    struct chunk_stacks *batches; /* two, which take turns */
    size_t batch_size;
    size_t first_chunk; /* of the batch that is being unwound */

    struct map frames; /* (module, address) -> position + 1 */
    struct stack_tree tree;
    position_list last_totals; /* by stack: the position + 1 that it last had, or 0 */
    struct map
        totals; /* (event and thread, stack) -> position + 1, unless it is a stack's only one */
    position_list frame_numbers; /* from a chunk's to the result's */
    position_list stack_rows;
    ARRAY(struct profile_sample) block;
};

static void merger_cleanup(struct merger *merger) {
    for (size_t i = 0; merger->caches && i < merger->work->jobs; i++)
        unwind_cache_cleanup(&merger->caches[i]);
    for (size_t i = 0; merger->batches && i < 2 * merger->batch_size; i++)
        chunk_stacks_cleanup(&merger->batches[i]);
    free(merger->caches);
    free(merger->batches);
    map_cleanup(&merger->frames);
    stack_tree_cleanup(&merger->tree);
    array_cleanup(&merger->last_totals);
    map_cleanup(&merger->totals);
    array_cleanup(&merger->frame_numbers);
    array_cleanup(&merger->stack_rows);
    array_cleanup(&merger->block);
}

static struct error *merge_frames(struct merger *merger, const struct chunk_stacks *chunk) {
    merger->frame_numbers.count = 0;
    for (size_t i = 0; i < chunk->frames.count; i++) {
        struct frame frame = chunk->frames.items[i];
        struct frame later = chunk->frames.items[MIN(i + FRAMES_AHEAD, chunk->frames.count - 1)];
        map_prefetch(&merger->frames, later.module, later.address);
        uint64_t found = map_get(&merger->frames, frame.module, frame.address);
        if (!found) {
            TRY(array_push(&merger->work->frames, frame));
            found = merger->work->frames.count;
            TRY(map_put(&merger->frames, frame.module, frame.address, found));
        }
        TRY(array_push(&merger->frame_numbers, (uint32_t)found - 1));
    }
    return NULL;
}

static struct error *merge_stacks(struct merger *merger, const struct chunk_stacks *chunk) {
    merger->stack_rows.count = 0;
    TRY(array_push(&merger->stack_rows, 0));
    for (size_t i = 1; i < chunk->stacks.count; i++) {
        struct profile_stack node = chunk->stacks.items[i];
        node.caller = merger->stack_rows.items[node.caller];
        node.location = merger->frame_numbers.items[node.location];
        if (node.wait) {
            TRY(interner_add(&merger->work->wait_sites,
                             interner_get(&chunk->wait_sites, node.wait - 1), &node.wait));
            node.wait++;
        }
        uint32_t row = 0;
        TRY(stack_tree_add(&merger->tree, node, &row));
        TRY(array_push(&merger->stack_rows, row));
    }
    return NULL;
}

static struct error *end_block(struct merger *merger) {
    size_t count = merger->block.count;
    merger->block.count = 0;
    return profile_add_samples(&merger->work->profile, merger->block.items, count);
}

static uint64_t key_of(uint32_t event, uint32_t thread) {
    return (uint64_t)event << 32 | thread;
}

static struct error *find_total(struct merger *merger, const struct profile_sample *sample,
                                uint32_t *number) {
    __auto_type totals = &merger->work->profile.stack_totals;
    uint64_t key = key_of(sample->event, sample->thread);
    if (*number) {
        uint64_t last_key =
            key_of(totals->items[*number - 1].event, totals->items[*number - 1].thread);
        if (last_key == key)
            return NULL;
        TRY(map_put(&merger->totals, last_key, sample->stack, *number));
        if ((*number = (uint32_t)map_get(&merger->totals, key, sample->stack)))
            return NULL;
    }
    if (totals->count == UINT32_MAX)
        return error_new("it has too many distinct stacks; collect for a shorter time");
    *number = (uint32_t)totals->count + 1;
    return array_push(totals,
                      (struct profile_stack_total){sample->event, sample->thread, sample->stack});
}

static struct error *merge_sample(struct merger *merger, struct profile_sample sample) {
    sample.stack = merger->stack_rows.items[sample.stack];
    scaling_apply(&merger->work->scaling, &sample);
    uint32_t *number = &merger->last_totals.items[sample.stack];
    TRY(find_total(merger, &sample, number));
    struct profile_stack_total *total = &merger->work->profile.stack_totals.items[*number - 1];
    total->samples++;
    total->weight += sample.weight;
    total->waits += sample.waits;
    TRY(array_push(&merger->block, sample));
    return merger->block.count == SAMPLES_PER_BLOCK ? end_block(merger) : NULL;
}

static struct error *merge_chunk(struct merger *merger, size_t index) {
    struct trace *trace = &merger->work->trace;
    const struct chunk_stacks *chunk = &merger->batches[index % (2 * merger->batch_size)];
    chunk_samples_count_missing(trace, &trace->chunks.items[index], chunk->samples.count);
    merger->work->profile.overview.items->estimated_waits += chunk->estimated_waits;
    merger->work->profile.overview.items->unseen_waits += chunk->unseen_waits;
    TRY(merge_frames(merger, chunk));
    TRY(merge_stacks(merger, chunk));
    while (merger->last_totals.count < merger->work->profile.stacks.count)
        TRY(array_push(&merger->last_totals, 0));
    for (size_t i = 0; i < chunk->samples.count; i++)
        TRY(merge_sample(merger, chunk->samples.items[i]));
    return NULL;
}

/* The first task merges the batch before, and each of the others unwinds a chunk. */
static struct error *run_task(void *context, size_t task, unsigned thread) {
    struct merger *merger = context;
    const struct trace *trace = &merger->work->trace;
    size_t first = merger->first_chunk;
    if (task)
        return chunk_stacks_make(merger->work, &trace->chunks.items[first + task - 1],
                                 &merger->caches[thread],
                                 &merger->batches[(first + task - 1) % (2 * merger->batch_size)]);
    for (size_t i = first - MIN(first, merger->batch_size); i < MIN(first, trace->chunks.count);
         i++)
        TRY(merge_chunk(merger, i));
    return NULL;
}

static int compare_totals(const void *left_item, const void *right_item) {
    const struct profile_stack_total *left = left_item;
    const struct profile_stack_total *right = right_item;
    int order = COMPARE(left->event, right->event);
    order = order ? order : COMPARE(left->thread, right->thread);
    return order ? order : COMPARE(left->stack, right->stack);
}

struct error *finalize_stacks(struct finalization *work) {
    SCOPED(merger)
    struct merger merger = {.work = work, .batch_size = (size_t)work->jobs * CHUNKS_PER_JOB};
    TRY_ALLOCATE(merger.caches, work->jobs);
    TRY_ALLOCATE(merger.batches, 2 * merger.batch_size);
    merger.tree.nodes = &work->profile.stacks;
    size_t total = work->trace.chunks.count;
    for (; merger.first_chunk < total + merger.batch_size;
         merger.first_chunk += merger.batch_size) {
        size_t done = MIN(merger.first_chunk, total);
        console_progress("unwinding", "stacks", done, total);
        TRY(parallel_run(work->jobs, 1 + MIN(total - done, merger.batch_size), run_task, &merger));
    }
    array_sort(&work->profile.stack_totals, compare_totals);
    return end_block(&merger);
}
