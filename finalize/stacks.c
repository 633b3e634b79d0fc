/* The second stage. Chunks are unwound side by side, a batch at a time, and merged in their own
 * order, so the rows do not depend on which thread was faster. */
#include "finalize/chunk_stacks.h"
#include "finalize/parallel.h"
#include "format/support/console.h"

#include <sys/param.h>

enum {
    CHUNKS_PER_JOB = 8,
    SAMPLES_PER_BLOCK = 1 << 16
};

struct merger {
    struct finalization *work;
    struct unwind_cache *caches; /* one for each job */
    struct chunk_stacks *batch;
    size_t batch_size;
    size_t first_chunk; /* of the batch in hand */

    struct map frames;           /* (module, address) -> position + 1 */
    struct map stacks;           /* for stack_map_get() */
    struct map totals;           /* (event and thread, stack) -> position + 1 */
    position_list frame_numbers; /* from a chunk's to the result's */
    position_list stack_rows;
    ARRAY(struct profile_sample) block;
};

static void merger_cleanup(struct merger *merger) {
    for (size_t i = 0; merger->caches && i < merger->work->jobs; i++)
        unwind_cache_cleanup(&merger->caches[i]);
    for (size_t i = 0; merger->batch && i < merger->batch_size; i++)
        chunk_stacks_cleanup(&merger->batch[i]);
    free(merger->caches);
    free(merger->batch);
    map_cleanup(&merger->frames);
    map_cleanup(&merger->stacks);
    map_cleanup(&merger->totals);
    array_cleanup(&merger->frame_numbers);
    array_cleanup(&merger->stack_rows);
    array_cleanup(&merger->block);
}

static struct error *unwind_chunk(void *context, size_t task, unsigned thread) {
    struct merger *merger = context;
    return chunk_stacks_make(merger->work,
                             &merger->work->trace.chunks.items[merger->first_chunk + task],
                             &merger->caches[thread], &merger->batch[task]);
}

static struct error *merge_frames(struct merger *merger, const struct chunk_stacks *chunk) {
    merger->frame_numbers.count = 0;
    for (size_t i = 0; i < chunk->frames.count; i++) {
        struct frame frame = chunk->frames.items[i];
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
    struct profile *profile = &merger->work->profile;
    if (profile->stacks.count + chunk->stacks.count > UINT32_MAX)
        return error_new("it has too many distinct stacks; collect for a shorter time");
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
        uint32_t row = stack_map_get(&merger->stacks, node);
        if (!row) {
            row = (uint32_t)profile->stacks.count;
            TRY(array_push(&profile->stacks, node));
            TRY(stack_map_put(&merger->stacks, node, row));
        }
        TRY(array_push(&merger->stack_rows, row));
    }
    return NULL;
}

static struct error *end_block(struct merger *merger) {
    size_t count = merger->block.count;
    merger->block.count = 0;
    return profile_add_samples(&merger->work->profile, merger->block.items, count);
}

static struct error *merge_sample(struct merger *merger, struct profile_sample sample) {
    struct profile *profile = &merger->work->profile;
    sample.stack = merger->stack_rows.items[sample.stack];
    scaling_apply(&merger->work->scaling, &sample);
    uint64_t key = (uint64_t)sample.event << 32 | sample.thread;
    uint64_t found = map_get(&merger->totals, key, sample.stack);
    if (!found) {
        TRY(array_push(&profile->stack_totals,
                       (struct profile_stack_total){sample.event, sample.thread, sample.stack}));
        found = profile->stack_totals.count;
        TRY(map_put(&merger->totals, key, sample.stack, found));
    }
    profile->stack_totals.items[found - 1].samples++;
    profile->stack_totals.items[found - 1].weight += sample.weight;
    profile->stack_totals.items[found - 1].waits += sample.waits;
    TRY(array_push(&merger->block, sample));
    return merger->block.count == SAMPLES_PER_BLOCK ? end_block(merger) : NULL;
}

static struct error *merge_chunk(struct merger *merger, size_t index) {
    struct trace *trace = &merger->work->trace;
    const struct chunk_stacks *chunk = &merger->batch[index];
    size_t missing =
        trace->chunks.items[merger->first_chunk + index].header.sample_count - chunk->samples.count;
    trace->damaged_chunks += missing > 0;
    trace->damaged_samples += missing;
    merger->work->profile.overview.items->estimated_waits += chunk->estimated_waits;
    merger->work->profile.overview.items->unseen_waits += chunk->unseen_waits;
    TRY(merge_frames(merger, chunk));
    TRY(merge_stacks(merger, chunk));
    for (size_t i = 0; i < chunk->samples.count; i++)
        TRY(merge_sample(merger, chunk->samples.items[i]));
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
    TRY_ALLOCATE(merger.batch, merger.batch_size);
    size_t total = work->trace.chunks.count;
    for (; merger.first_chunk < total; merger.first_chunk += merger.batch_size) {
        console_progress("unwinding", "stacks", merger.first_chunk, total);
        size_t count = MIN(total - merger.first_chunk, merger.batch_size);
        TRY(parallel_run(work->jobs, count, unwind_chunk, &merger));
        for (size_t i = 0; i < count; i++)
            TRY(merge_chunk(&merger, i));
    }
    array_sort(&work->profile.stack_totals, compare_totals);
    return end_block(&merger);
}
